"""Build the shipped table of llama.cpp and MLX measurements from the published figures.

    python -m tools.collect_desktop_runs ../shared/data

No figure is changed. Like `collect_measurements`, this decides how each run is described in our
settings, and the row's `use`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from sweep.calibration.published import DESKTOPS
from sweep.catalog import chips
from sweep.catalog.precisions import PRECISIONS
from tools.collect_measurements import noted

HOST_FIELDS = ["hardware_host_memory", "hardware_host_memory_bandwidth", "hardware_host_flops"]
COLUMNS = [
    "source", "use", "model", "hardware", *HOST_FIELDS, "engine", "engine_prefill_chunk",
    "precision", "kv_precision", "shard", "offload", "offload_kind", "batching", "decoding",
    "decoding_tokens", "batch", "input_tokens", "output_tokens", "cached_tokens", "lengths", "ttft",
    "tpot",
]  # fmt: skip

AUTHORS = {
    "kyuz0-strix-halo": "kyuz0",
    "kyuz0-r9700": "kyuz0",
    "llama.cpp-15396": "llama.cpp-benches",
}
"""Sources that share an author are left out of a fit together."""

USE_BY_FLAG = {
    "": "scored",
    "old-build": "dated",
    "second-hand": "assumed",
    "self-reported": "assumed",
}

HOSTS = {
    "7950X": (128 * 2**30, 64e9, 2.3e12),
    "EPYC 9355": (768 * 2**30, 576e9, 7.3e12),
    "5975WX": (512 * 2**30, 204.8e9, 3.7e12),
    "7965WX": (256 * 2**30, 307.2e9, 3.2e12),
    "7975WX": (768 * 2**30, 358.4e9, 4.1e12),
}
"""Memory, channels × speed, and cores × clock × operations a cycle. Sizes are mostly estimates."""

SHORT_PROMPT = 64.0
"""For runs that say only that the prompt was short."""


def with_offload(table: pd.DataFrame) -> pd.DataFrame:
    """From words such as "experts of 14/48 layers; Ryzen 7950X"."""
    words = table.offload.fillna("").where(~table.hardware.str.startswith("cpu-"), "")
    some = words.str.extract(r"experts of (\d+)/(\d+) layers").astype(float)
    share = (some[0] / some[1]).mask(words.str.contains("experts of all layers"), 1.0)
    table = table.assign(offload=share, offload_kind=np.where(share > 0, "experts", None))
    for name, host in HOSTS.items():
        table.loc[words.str.contains(name), HOST_FIELDS] = host
    return table


def as_settings(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of `workstation.csv` in our settings. Its `context` is not part of its input."""
    depth = table.context.fillna(0)
    return with_offload(table).assign(
        input_tokens=table.input_tokens.fillna(SHORT_PROMPT) + depth,
        cached_tokens=depth,
        engine_prefill_chunk=noted(table, "ubatch"),
        lengths="fixed",
    )


def workstations(path: Path) -> pd.DataFrame:
    table = as_settings(pd.read_csv(path))
    table["use"] = table.flag.fillna("").map(USE_BY_FLAG)
    # This fork decodes about as fast as llama.cpp, and prefills up to three times as fast.
    fork = table.engine == "ik_llama.cpp"
    table.loc[fork, ["engine", "use", "ttft"]] = "llama.cpp", "assumed", np.nan
    known = table.precision.isin(PRECISIONS) & table.hardware.map(chips.in_catalog)
    return table[known & table.use.notna() & table.engine.isin(["llama.cpp", "mlx"])]


def runs_of_2024(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path)
    table = table[(table.engine == "llama.cpp") & table.flag.isna()]
    return table.assign(use="dated", lengths="fixed")


def collect(data: Path) -> pd.DataFrame:
    parts = [
        workstations(data / "independent" / "workstation.csv"),
        runs_of_2024(data / "measured" / "serving.csv"),
    ]
    table = pd.concat(parts, ignore_index=True).replace({"source": AUTHORS})
    table["model"] = table.model.str.split("/").str[-1]
    return table.loc[table[["ttft", "tpot"]].notna().any(axis=1), COLUMNS]


if __name__ == "__main__":
    collect(Path(sys.argv[1])).to_csv(DESKTOPS.table, index=False, float_format="%.6g")
