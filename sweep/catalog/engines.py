"""Serving engines: where each runs, and how it is set up unless told otherwise."""

from sweep.catalog.chips import Hardware
from sweep.physics.records.configuration import Engine

DATAFLOW = "dataflow"
"""The makers' own stacks on chips that compile a whole model in place, and launch no kernels."""

MEMORY_UTILIZATION = 0.9
PREFILL_CHUNK = 8192.0

_DATAFLOW_VENDORS = ("cerebras", "groq", "sambanova")
_VENDORS = {
    "vllm": ("nvidia", "amd", "google", "intel", "aws"),
    "sglang": ("nvidia", "amd", "google"),
    "trtllm": ("nvidia",),
    "atom": ("amd",),
    "llama.cpp": ("nvidia", "amd", "apple"),
}
ENGINES = tuple(_VENDORS)


def _is_dataflow(chip: Hardware) -> bool:
    return chip.memory_kind == "sram" or chip.vendor in _DATAFLOW_VENDORS


def stack(engine: str, chip: Hardware) -> str:
    """The engine, with `auto` resolved."""
    if engine != "auto":
        return engine
    if _is_dataflow(chip):
        return DATAFLOW
    return "llama.cpp" if chip.vendor == "apple" else "vllm"


def reads_gguf(engine: str, chip: Hardware) -> bool:
    return stack(engine, chip) == "llama.cpp"


def runs_on(engine: str, chip: Hardware) -> bool:
    """A chip of a vendor that we do not know gets the benefit of the doubt."""
    if engine not in _VENDORS:
        return True
    known = any(chip.vendor in vendors for vendors in _VENDORS.values())
    return not _is_dataflow(chip) and (chip.vendor in _VENDORS[engine] or not known)


def engine_numbers(engine: str, chip: Hardware) -> Engine:
    return Engine(
        memory_utilization=MEMORY_UTILIZATION,
        prefill_chunk=PREFILL_CHUNK,
        reserve=float(stack(engine, chip) not in ("ideal", "llama.cpp", DATAFLOW)),
        supported=float(runs_on(engine, chip)),
    )
