"""Our errors beside aiconfigurator's, on the rows of the shipped table that it answers."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import sweep
from benchmarks.figures import Figure, main
from benchmarks.peer_env import run_peer
from sweep.calibration.cross_validation import WIDE_SOURCES
from sweep.calibration.measurements import SHIPPED_TABLE
from sweep.calibration.scoring import statistics
from sweep.catalog.models import find_model


def current_plain(table):
    current = table.source.isin(WIDE_SOURCES) & (table.batching == "continuous")
    return table[current & (table.decoding == "plain")].reset_index(drop=True)


def peer_predictions(rows):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        ids = {label: find_model(label, Path()).id for label in set(rows.model)}
        rows.assign(model=rows.model.map(ids)).to_csv(path, index=False)
        return pd.DataFrame(run_peer("accuracy.py", path))


def spread(errors):
    summed = statistics(np.asarray(errors, float))
    return f"{summed['median']:.1%} / {summed['p90']:.0%}"


def measure():
    rows = current_plain(pd.read_csv(SHIPPED_TABLE))
    ours = current_plain(sweep.validate().to_dataframe())
    peer = peer_predictions(rows)
    answered = peer.tpot.notna()
    yield Figure(
        f"Share of {len(rows):,} rows answered",
        f"aiconfigurator {answered.mean():.0%}; sweep {(ours.status == 0).mean():.0%}",
    )
    for metric, where, chosen in (
        ("tpot", "rows that it answers", answered),
        ("ttft", "InferenceX rows that it answers", answered & (rows.source == "inferencex")),
    ):
        error = f"{metric}_error"
        yield Figure(
            f"{metric.upper()} error, median / 90th percentile, on the {chosen.sum():,} {where}",
            f"aiconfigurator {spread((peer[metric] / rows[metric] - 1)[chosen])}; "
            f"sweep fitted {spread(ours[error][chosen])}, "
            f"model left out {spread(ours[f'{error}_model_left_out'][chosen])}, "
            f"chip left out {spread(ours[f'{error}_chip_left_out'][chosen])}",
        )


if __name__ == "__main__":
    main(measure)
