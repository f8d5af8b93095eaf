"""The catalogue of chips, and chips that users define or change."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sweep.catalog.chip_ranges import CHIP_RANGES, LinkTopology, MemoryKind
from sweep.catalog.workstations import workstation_records
from sweep.errors import SweepError, at, quoted, unknown
from sweep.physics.records.chip import Chip

Figure = Annotated[float, Field(strict=True, allow_inf_nan=False)]  # within CHIP_RANGES
LowerCase = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]

SERVER_HOST = {"host_memory": 2.0 * 2**40, "host_memory_bandwidth": 614e9, "host_flops": 9e12}
"""Two sockets, each with eight channels of DDR5-4800. It is assumed where a record names none."""

USUAL_SERVER_CHIPS = 8


class Hardware(BaseModel):
    """One chip, in bytes, seconds, watts and dollars a chip-hour. Rates are dense and one-way."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    id: str
    vendor: LowerCase = ""
    family: LowerCase = ""
    like: str = ""
    year: int = Field(0, ge=0, strict=True)  # 0 where unknown
    memory_kind: MemoryKind
    link_topology: LinkTopology
    server_chips: int = Field(0, ge=0, strict=True)  # 0 where it is the usual eight, or unknown
    devices: int = Field(1, ge=1, strict=True)  # that software sees in one chip

    memory: Figure
    memory_bandwidth: Figure
    flops_bf16: Figure
    flops_fp8: Figure = 0.0
    flops_int8: Figure = 0.0
    flops_fp4: Figure = 0.0
    domain_chips: Annotated[Figure, Field(multiple_of=1)]
    link_bandwidth: Figure
    link_latency: Figure
    network_bandwidth: Figure
    network_latency: Figure
    host_bandwidth: Figure = 0.0
    host_memory: Figure
    host_memory_bandwidth: Figure
    host_flops: Figure
    layer_latency: Figure = 0.0
    watts: Figure
    wall_watts: Figure
    price: Figure

    price_kind: Literal["rented", "owned", "guess", "given"]
    price_basis: str = ""
    price_date: str = ""
    owned_price: Figure = 0.0  # 0 where unknown
    estimated: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()  # each reads "field, field: source"

    @model_validator(mode="before")
    @classmethod
    def _with_a_host(cls, fields: dict[str, Any]) -> dict[str, Any]:
        assumed = [name for name in SERVER_HOST if name not in fields]
        return SERVER_HOST | fields | {"estimated": (*fields.get("estimated", ()), *assumed)}

    @field_validator(*CHIP_RANGES)
    @classmethod
    def _within_range(cls, value: float, info: ValidationInfo) -> float:
        low, high = CHIP_RANGES[str(info.field_name)]
        if not low <= value <= high:
            raise ValueError(f"It must be from {low:g} to {high:g}")
        return value

    def numbers(self) -> Chip:
        return Chip(
            **{name: getattr(self, name) for name in NUMERIC_FIELDS},
            host_chips=float(self.server_chips or USUAL_SERVER_CHIPS),
            host_assumed=float("host_memory" in self.estimated),
            sram=float(self.memory_kind == "sram"),
            mesh=float(self.link_topology == "mesh"),
            torus=float(self.link_topology == "torus"),
            pcie=float(self.link_topology == "pcie"),
        )


NUMERIC_FIELDS = tuple(name for name in Chip._fields if name in Hardware.model_fields)
REQUIRED_FIELDS = ("memory", "memory_bandwidth", "flops_bf16", "price")

_BOOKKEEPING = ("id", "estimated", "sources")
_TABLE_KEYS = tuple(name for name in Hardware.model_fields if name not in _BOOKKEEPING)
# Other names, most of them as drivers and llama-bench print them.
_ALIASES = {
    "rtx-pro-6000-server": "rtx-pro-6000",
    "rtx-pro-6000-max-q-workstation": "rtx-pro-6000-max-q",
    "h100-80gb-hbm3": "h100-sxm",
    "a100-sxm4-80gb": "a100-sxm-80gb",
    "a100-sxm4-40gb": "a100-sxm-40gb",
    "a100-80gb-pcie": "a100-pcie-80gb",
    "gb10": "dgx-spark",
    "m3-ultra-80core": "m3-ultra",
    "strix-halo": "ryzen-ai-max-395",
    "ryzen-9-7950x-16-core-processor": "cpu-ryzen-7950x",
}
_GIVEN_PRICE = {"price_kind": "given", "price_basis": "given", "price_date": "", "owned_price": 0.0}

# A chip from scratch sits in this chip's server unless its table says otherwise.
_USUAL_SERVER = "h100-sxm"
_SERVER_FIELDS = (
    *("memory_kind", "link_topology", "domain_chips", "link_bandwidth", "link_latency"),
    *("network_bandwidth", "network_latency", "host_bandwidth", "watts", "wall_watts"),
)
_USUAL_SRAM_CHIP = "cerebras-wse3"


@cache
def catalog_chips() -> dict[str, Hardware]:
    text = (files("sweep.catalog") / "data" / "chips.toml").read_text(encoding="utf-8")
    records = tomllib.loads(text) | workstation_records()
    return {name: Hardware(id=name, **entry) for name, entry in records.items()}


def in_catalog(name: str) -> bool:
    return _folded(name) in _spellings()


def find_chip(name: str) -> Hardware:
    """The catalogue's chip, whatever the case and separators, with or without its vendor."""
    folded = _folded(name)
    if folded in _spellings():
        return catalog_chips()[_spellings()[folded]]
    near = dict.fromkeys(chip for text, chip in _spellings().items() if text.startswith(folded))
    if near and len(folded) > 1:
        choices = " or ".join(map(repr, near))
        raise SweepError(f"unknown hardware {quoted(name)}. Did you mean {choices}?")
    hint = "`sweep list` shows the catalogue; a [hardware.NAME] table in the grid adds to it."
    raise unknown("hardware", name, catalog_chips(), hint)


def parent_chip(name: str, table: Mapping[str, Any]) -> Hardware | None:
    """The record that a `[hardware.NAME]` table starts from, if any."""
    if _is_whole_record(table):
        return None
    if "like" not in table:
        return find_chip(name) if in_catalog(name) else None
    with at("like"):
        if not isinstance(table["like"], str):
            raise SweepError(f'{quoted(table["like"])} is not a name. Write like = "b200".')
        return find_chip(table["like"])


def define_chip(name: str, table: Mapping[str, Any]) -> Hardware:
    """The chip that a `[hardware.NAME]` table describes. Its numbers carry no units."""
    if _is_whole_record(table):
        return _validated(table)
    if strays := [key for key in table if key not in _TABLE_KEYS]:
        raise unknown("hardware field", str(strays[0]), _TABLE_KEYS)
    changes = {key: value for key, value in table.items() if key != "like"}
    for key in ("memory_kind", "link_topology", "price_kind", "price_date"):
        if key in changes:
            changes[key] = str(changes[key]).strip().lower()
    parent = parent_chip(name, table)
    if parent is None:
        return _changed(_from_scratch(name, changes), changes)
    label = name if "like" in table else parent.id
    start = {"id": label, "like": parent.id, "sources": (f"fields not given: as {parent.id}",)}
    return _changed(parent.model_copy(update=start), changes)


def _from_scratch(name: str, changes: Mapping[str, Any]) -> Hardware:
    if missing := [key for key in REQUIRED_FIELDS if key not in changes]:
        raise SweepError(
            f"a new chip needs {', '.join(missing)}. "
            'Add what is missing, or start from a known chip, as in like = "b200".'
        )
    defaults = {key: getattr(catalog_chips()[_USUAL_SERVER], key) for key in _SERVER_FIELDS}
    sources = [f"links and power not given: as {_USUAL_SERVER}"]
    if changes.get("memory_kind") == "sram":
        # By bandwidth alone, an SRAM chip would come out hundreds of times too fast.
        defaults["layer_latency"] = catalog_chips()[_USUAL_SRAM_CHIP].layer_latency
        sources.append(f"layer_latency if not given: as {_USUAL_SRAM_CHIP}")
    required = {key: changes[key] for key in REQUIRED_FIELDS}
    notes = {"id": name, "estimated": tuple(defaults), "sources": sources}
    return _validated(defaults | required | _GIVEN_PRICE | notes)


def _changed(start: Hardware, changes: Mapping[str, Any]) -> Hardware:
    given = (_GIVEN_PRICE if "price" in changes else {}) | dict(changes)
    chip = _validated(start.model_dump() | given)
    estimated = [key for key in start.estimated if key not in given]
    wall_watts = chip.wall_watts
    if "watts" in changes and "wall_watts" not in changes:
        wall_watts *= chip.watts / start.watts
        estimated.append("wall_watts")
    if wall_watts < chip.watts:
        raise SweepError(
            f"wall_watts: {wall_watts:g} is below the chip's own {chip.watts:g} watts. "
            "Raise wall_watts, or lower watts."
        )
    credit = [f"{', '.join(changes)}: given"] if changes else []
    notes = {"estimated": tuple(dict.fromkeys(estimated)), "sources": (*credit, *start.sources)}
    return _validated(chip.model_dump() | notes | {"wall_watts": wall_watts})


def _is_whole_record(table: Mapping[str, Any]) -> bool:
    return all(key in table for key in _BOOKKEEPING)


def _validated(fields: Mapping[str, Any]) -> Hardware:
    try:
        return Hardware.model_validate(dict(fields))
    except ValidationError as error:
        problem = error.errors()[0]
    key = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        raise unknown("hardware field", key, Hardware.model_fields)
    if problem["type"] == "missing":
        raise SweepError(f"{key}: missing from the chip's record. Add it.")
    rule = problem["msg"].replace("Input should", "It must")
    rule = rule.replace("a multiple of 1", "a whole number").removeprefix("Value error, ")
    raise SweepError(f"{key}: {quoted(problem['input'])} will not do. {rule}.")


def _folded(name: str) -> str:
    return re.sub(r"[\s_.-]|geforce|radeon|blackwell|edition", "", name.casefold())


@cache
def _spellings() -> dict[str, str]:
    """Catalogue ids by every folded name that stands for them."""
    chips = catalog_chips()
    names = {name: name for name in chips} | _ALIASES
    return {
        _folded(vendor + name): chip
        for name, chip in names.items()
        for vendor in ("", chips[chip].vendor)
    }
