"""The formulas against the replay, on the public logs. `pytest -s` prints the median errors."""

import pandas as pd
import pytest

import sweep
from sweep.compute.points import read_rows, row_results

LOGS = ["azure_2023_conv.csv", "azure_2023_code.csv", "mooncake_conversation.jsonl"]
DEPLOYMENTS = [
    ("Llama-3.1-8B-Instruct", "a100-sxm-80gb", "tp1", "bf16"),
    ("Llama-3.3-70B-Instruct", "b200", "tp2", "fp8"),
    ("Llama-3.3-70B-Instruct", "h100-sxm", "tp8", "bf16"),
    ("Qwen3-30B-A3B-Instruct-2507", "mi300x", "tp1", "bf16"),
    ("gpt-oss-120b", "h200-sxm", "tp2", "native"),
    ("DeepSeek-R1", "mi355x", "tp8", "fp8"),
]
LOADS = [0.2, 0.4, 0.6, 0.8]
TARGETS = pd.Series({"tpot": 0.1, "ttft_p99": 0.3})
SHOWN = ["tpot", "tpot_p95", "ttft", "ttft_p99", "cache_hit"]


def errors(settings):
    """The load is a share of the capacity that the formulas give at the log's own hit rate."""
    rows, _ = read_rows({"request_rate": [1.0]}, None, settings)
    capacity = 1 / row_results(rows, ["load"], masked=False)["load"].item()
    settings = settings | {"request_rate": [load * capacity for load in LOADS]}
    predicted, replayed = sweep.run(**settings), sweep.replay(**settings)
    assert (predicted.status == 0).all() and (replayed.status == 0).all()
    found = {name: (predicted[name] + 1e-9) / (replayed[name] + 1e-9) - 1 for name in SHOWN}
    return pd.DataFrame(
        {name: error.broadcast_like(replayed.ttft).values for name, error in found.items()}, LOADS
    )


@pytest.mark.slow
def test_the_formulas_agree_with_the_replay_of_the_public_logs(shared):
    names = ("model", "hardware", "shard", "precision")
    found = {
        (log, deployment, cap): errors(
            dict(
                zip(names, deployment, strict=True),
                batch=cap,
                workload=shared / "traces" / log,
            )
        )
        for log in LOGS
        for deployment in DEPLOYMENTS
        for cap in (64, 256)
    }
    absolute = pd.concat(found).abs()
    by_log = absolute.groupby(level=0).median()
    for title, table in {
        "median": by_log,
        "90th percentile": absolute.groupby(level=0).quantile(0.9),
    }.items():
        print(f"\n{title}\n{table.map('{:.0%}'.format)}")
    print(absolute.median().map("{:.1%}".format))
    assert (absolute.median()[TARGETS.index] <= TARGETS).all()
    assert (by_log.ttft_p99 <= TARGETS.ttft_p99).all()
