"""Serving engines: what each supports, reserves and refuses. `data/engines.toml` is the table."""

import tomllib
from functools import cached_property
from importlib.resources import files
from typing import Literal

from pydantic import BaseModel, ConfigDict

from sweep.catalog.chips import Hardware
from sweep.catalog.precisions import CACHE_PRECISIONS, Container
from sweep.catalog.refusals import Conditions, Refusal
from sweep.physics.records.configuration import Engine


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ChipDefaults(_Entry):
    """An engine's defaults on some chips. Of the entries that match a chip, the last one wins."""

    names: tuple[str, ...] = ()  # vendors, families or ids; empty for every chip
    least_memory: float = 0.0
    memory_utilization: float | None = None
    prefill_chunk: float | None = None

    def match(self, chip: Hardware) -> bool:
        named = not self.names or not chip_names(chip).isdisjoint(self.names)
        return named and chip.memory >= self.least_memory


class ServingEngine(_Entry):
    """One engine. In the tables of formats and decodings, the values are the engine's own words."""

    name: str
    title: str
    version: str = ""  # whose source the entry was read from; empty where none was read
    spellings: tuple[str, ...] = ()  # other names that the setting takes, without separators
    selectable: bool = True  # it is a word of the setting `engine`
    vendors: tuple[str, ...] = ()  # whose chips it runs on; empty for all
    default_on: tuple[str, ...] = ()  # families or vendors where `auto` means it, or "any"
    default_for: tuple[str, ...] = ()  # containers, caches or kinds of offload that do so anywhere
    commands: str = ""  # the module of `views/launch` that writes its commands

    timing: Literal["fitted", "roofline", "dataflow"] = "fitted"  # where its constants come from
    own_kernels: bool = False  # it shares no kernels, and so no fitted offsets, with the others
    half_sums: bool = False  # it sums in 16 bits, which doubles a GeForce card's rate
    pads_tokens: bool = False  # its kernels for a GPU multiply whole tiles of tokens
    one_stage_busy: bool = False  # a decoding batch crosses a pipeline in one piece
    habits: dict[str, float] = {}  # priors of the constants that its source fixes

    memory_utilization: float = 0.9
    prefill_chunk: float = 8192.0
    on_chips: tuple[ChipDefaults, ...] = ()
    reserves_memory: bool = True  # for the driver, activations and collectives
    state_slots: float = 1.0  # recurrent states that it reserves for each sequence
    state_share: float = 1.0  # of the cache, in a pool of their own, where it reserves several
    loads_towers: bool = False  # no flag keeps every model's vision tower out of memory
    full_windows: tuple[Conditions, ...] = ()  # where windowed layers keep every token

    container: Container = "safetensors"
    loads: tuple[str, ...] = ()  # formats, or whole containers, of the checkpoints that it reads
    offloads: tuple[str, ...] = ("stream",)  # words of `offload_kind` that it has an option for
    converts: dict[str, str] = {}  # formats that it makes from 16-bit weights as it loads them
    caches: dict[str, str] = {}  # it refuses other formats of cache, unless this is empty
    decodings: dict[str, str] = {}  # kinds of speculation
    whole_groups: tuple[str, ...] = ()  # formats whose groups of weights it does not pad for tp
    finest_expert_group: dict[str, int] = {}  # by format, where it subdivides those of experts
    refuses: tuple[Refusal, ...] = ()

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def release(self) -> str:
        return f"{self.title} {self.version}".strip()

    @cached_property
    def refusals(self) -> tuple[Refusal, ...]:
        """`refuses`, and one for each format of cache that it lacks."""
        lacking = [name for name in CACHE_PRECISIONS if self.caches and name not in self.caches]
        caches = (Refusal(reason=f"has no {name} cache", cache=(name,)) for name in lacking)
        return (*caches, *self.refuses)

    def runs_on(self, chip: Hardware) -> bool:
        """A chip of a vendor that no engine lists gets the benefit of the doubt."""
        vendor = platform(chip)
        listed = any(vendor in engine.vendors for engine in ENGINES.values())
        return not self.vendors or vendor in self.vendors or not listed

    def offers_offload(self, kind: str) -> bool:
        return kind in self.offloads

    def default(self, field: str, chip: Hardware) -> float:
        """The default of `memory_utilization` or `prefill_chunk` on a chip."""
        if self.timing == "roofline":
            # It bounds the chip's usual engine only if the two are set up alike.
            return engine_on("auto", chip).default(field, chip)
        values = [getattr(entry, field) for entry in self.on_chips if entry.match(chip)]
        return next((value for value in reversed(values) if value), getattr(self, field))

    def numbers(self, chip: Hardware) -> Engine:
        return Engine(
            memory_utilization=self.default("memory_utilization", chip),
            prefill_chunk=self.default("prefill_chunk", chip),
            reserve=float(self.reserves_memory),
            supported=float(self.runs_on(chip)),
            half_sums=float(self.half_sums),
            pads_tokens=float(self.pads_tokens and platform(chip) != "cpu"),
            one_stage_busy=float(self.one_stage_busy),
            state_slots=self.state_slots,
            state_share=self.state_share,
        )


def _read_table() -> dict[str, ServingEngine]:
    text = (files("sweep.catalog") / "data" / "engines.toml").read_text(encoding="utf-8")
    return {name: ServingEngine(name=name, **entry) for name, entry in tomllib.loads(text).items()}


ENGINES = _read_table()
ENGINE_WORDS = ("auto", *(name for name, engine in ENGINES.items() if engine.selectable))
_DEFAULTS = {vendor: engine for engine in ENGINES.values() for vendor in engine.default_on}
_NEEDED = {word: name for name, engine in ENGINES.items() for word in engine.default_for}

ENGINE_FLAGS = ("half_sums", "pads_tokens", "one_stage_busy")
"""Fields of an entry and of `Engine` alike, which a grid without such an engine leaves out."""


def platform(chip: Hardware) -> str:
    """Whoever makes it, a chip with its weights in SRAM, or a CPU, needs software of its own."""
    return {"sram": "sram", "ddr": "cpu"}.get(chip.memory_kind, chip.vendor)


def engine_needed_for(word: str | None) -> str | None:
    """The engine that `auto` means on any chip, given this container, cache or kind of offload."""
    return _NEEDED.get(word or "")


def chip_names(chip: Hardware) -> frozenset[str]:
    """Every name by which the table can refer to a chip."""
    return frozenset((platform(chip), chip.family, chip.id, chip.like))


def engine_on(word: str, chip: Hardware) -> ServingEngine:
    """The engine that a word of the setting stands for on a chip, with `auto` resolved."""
    if word != "auto":
        return ENGINES[word]
    return _DEFAULTS.get(platform(chip)) or _DEFAULTS.get(chip.family) or _DEFAULTS["any"]
