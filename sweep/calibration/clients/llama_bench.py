"""llama.cpp's `llama-bench` and `llama-batched-bench`, which time the engine without a server."""

import re
from collections.abc import Iterator

from pydantic import AliasChoices, Field

from sweep.calibration.clients.fields import Fields, Number, Text
from sweep.catalog.precisions import OTHER_SPELLINGS, PRECISIONS
from sweep.errors import SweepError, quoted
from sweep.io.tables.cells import clean

OFFLOAD_FLAG = "offload"
LAYER_COUNT = "layer_count"  # of --n-cpu-moe, or of -ngl
TABLE_HEADER = re.compile(r"(?i)\|\s*(?:S_TG )?t/s\s*\||\bavg_ts\b")

_ALL_LAYERS = 99  # the default of -ngl
_TEST = re.compile(r"(?:pp ?(\d+))?\+?(?:tg ?(\d+))?(?: *@ *d(\d+))?")
_SIZE_LETTERS = {" - Small": "_S", " - Medium": "_M", " - Large": "_L"}
_ONE_BATCH = {"engine": "llama.cpp", "batching": "static-full", "lengths": "fixed"}


def markdown_records(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row of the tables among a tool's output, by its headers, after its line's number."""
    headers: list[str] = []
    for number, line in enumerate(map(clean, text.split("\n")), start=1):
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if TABLE_HEADER.search(line):
            headers = [cell.lower() for cell in cells]
        elif headers and line.startswith("|") and line.strip("|-: \t"):
            yield number, {key: cell for key, cell in zip(headers, cells, strict=False) if cell}


class LlamaBench(Fields):
    """One test. Markdown has shorter names, and only the columns that differ from the default."""

    model_filename: Text = ""
    model_type: Text = Field("", validation_alias=AliasChoices("model_type", "model"))
    backends: Text = Field("", validation_alias=AliasChoices("backends", "backend"))
    cpu_info: Text = ""
    gpu_info: Text = ""
    split_mode: Text = Field("layer", validation_alias=AliasChoices("split_mode", "sm"))
    type_k: Text = "f16"
    n_ubatch: Number = 0
    gpu_layers: float = Field(_ALL_LAYERS, validation_alias=AliasChoices("n_gpu_layers", "ngl"))
    n_cpu_moe: Number = Field(0, validation_alias=AliasChoices("n_cpu_moe", "ncmoe"))
    overrides: Text = Field("none", validation_alias=AliasChoices("tensor_buft_overrides", "ot"))
    no_kv_offload: bool = Field(False, validation_alias=AliasChoices("no_kv_offload", "nkvo"))
    n_prompt: Number = 0
    n_gen: Number = 0
    n_depth: Number = 0
    test: Text = ""
    avg_ts: Number = 0
    printed_speed: Text = Field("", validation_alias="t/s")

    def row(self) -> dict[str, object]:
        prompt, generated, depth = self._lengths()
        speed = self.avg_ts or _Speed.read({"t/s": self.printed_speed.partition("±")[0]}).speed
        if not (speed and prompt + generated):
            raise SweepError("the test has no tokens or no speed. Run it again, or remove it.")
        if prompt and generated:
            measured = {"latency": (prompt + generated) / speed}
        else:
            measured = {"ttft": prompt / speed} if prompt else {"tpot": 1 / speed}
        described = {
            **self._checkpoint(),
            **self._machine(),
            "kv_precision": self.type_k,
            "engine_prefill_chunk": self.n_ubatch,
            "cached_tokens": depth,
        }
        load = {"batch": 1, "input_tokens": depth + prompt, "output_tokens": generated}
        return _ONE_BATCH | {key: v for key, v in described.items() if v} | load | measured

    def _lengths(self) -> tuple[float, ...]:
        if not self.test:
            return self.n_prompt, self.n_gen, self.n_depth
        if not (parts := _TEST.fullmatch(self.test)):
            raise SweepError(f"{quoted(self.test)} is not a test such as pp512 or tg128. Mend it.")
        return tuple(map(float, parts.groups("0")))

    def _checkpoint(self) -> dict[str, object]:
        """A file's name knows the model and Unsloth's recipes; `model_type` only the family."""
        stem = re.sub(r".*[/\\]|(-\d{5}-of-\d{5})?\.gguf$", "", self.model_filename, flags=re.I)
        described = self.model_type
        for word, letter in _SIZE_LETTERS.items():
            described = described.replace(word, letter)
        model, precision = _split_off_precision(stem or described)
        return {"model": model, "precision": precision or _split_off_precision(described)[1]}

    def _machine(self) -> dict[str, object]:
        if not self.gpu_layers or self.backends in ("CPU", "BLAS"):
            return {"hardware": self.cpu_info, "shard": "tp1"}
        gpus = self.gpu_info.split(", ") if self.gpu_info else []
        degree = {"layer": "pp", "row": "tp", "tensor": "tp"}.get(self.split_mode)
        shard = f"{degree}{len(gpus)}" if degree and len(gpus) > 1 else "tp1"
        return {
            "hardware": gpus[0] if len(set(gpus)) == 1 else self.gpu_info,
            "shard": gpus and shard,
            **self._offload(),
        }

    def _offload(self) -> dict[str, object]:
        """A count of layers becomes a share once the model is known. A pattern needs the user."""
        some_layers = 0 <= self.gpu_layers < _ALL_LAYERS  # -1 stands for all of them
        patterns = self.overrides != "none"
        if not (some_layers or self.n_cpu_moe or patterns or self.no_kv_offload):
            return {}
        kind = "experts" if self.n_cpu_moe or patterns else "layers"
        counted = not (patterns or self.no_kv_offload or (some_layers and self.n_cpu_moe))
        count = {LAYER_COUNT: self.n_cpu_moe or self.gpu_layers} if counted else {}
        return {"flag": OFFLOAD_FLAG, "offload_kind": kind, **count}


class _Speed(Fields):
    speed: Number = Field(validation_alias="t/s")


def _split_off_precision(name: str) -> tuple[str, str]:
    """Qwen3-8B-UD-Q4_K_XL is the model Qwen3-8B in ud-q4_k_xl."""
    spellings = sorted([*PRECISIONS, *OTHER_SPELLINGS], key=len, reverse=True)
    pattern = rf"(?i)[ ._-](?:all )?({'|'.join(map(re.escape, spellings))})(?!\w)"
    if not (found := re.search(pattern, name)):
        return name, ""
    precision = found[1].lower()
    return name[: found.start()], OTHER_SPELLINGS.get(precision, precision)


class LlamaBatchedBench(Fields):
    """One batch: its prompts are prefilled together, and then its answers are decoded."""

    pp: Number
    tg: Number
    batch: Number = Field(validation_alias=AliasChoices("pl", "b"))
    n_kv: Number = 0
    speed_pp: Number = Field(validation_alias=AliasChoices("speed_pp", "s_pp t/s"))
    speed_tg: Number = Field(validation_alias=AliasChoices("speed_tg", "s_tg t/s"))
    n_ubatch: Number = 0

    def row(self) -> dict[str, object]:
        if not (self.batch and (self.speed_pp or self.speed_tg)):
            raise SweepError("the row has no batch or no speed. Run it again, or remove it.")
        is_shared = self.batch > 1 and self.n_kv == self.pp + self.batch * self.tg  # under -pps
        has_ttft = self.speed_pp and not is_shared
        optional = {
            "engine_prefill_chunk": self.n_ubatch,
            "shared_tokens": is_shared * self.pp,
            "ttft": has_ttft and self.batch * self.pp / self.speed_pp,
            "tpot": self.speed_tg and self.batch / self.speed_tg,
        }
        load = {"batch": self.batch, "input_tokens": self.pp, "output_tokens": self.tg}
        return _ONE_BATCH | load | {key: value for key, value in optional.items() if value}
