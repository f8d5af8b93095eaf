"""Our errors, with each source left out, beside aisimulate's on a seeded sample of the rows."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.figures import Figure, main
from benchmarks.peer_env import AISIMULATE, peer_version, run_peer
from sweep.calibration.cross_validation import left_out_errors, study_of
from sweep.calibration.published import KINDS, SERVERS
from sweep.calibration.scoring import statistics
from sweep.compute.points import row_results

ROWS_A_SOURCE = 4
METRICS = ("tpot", "ttft")


def scored_rows():
    """The servers' plain runs, with our errors. A row that we refuse is a miss."""
    published = study_of(SERVERS).published
    rows, labels = published.measurements.rows, published.labels
    runs = row_results(rows, ["status"])["status"] == 0
    errors = {
        f"our_{name}": np.where(runs, np.expm1(errors), np.inf)
        for name, errors in left_out_errors(SERVERS, "source", METRICS).items()
    }
    table = published.table.assign(
        **errors,
        kind=labels.kind,
        model=[model.id for model in rows.values("model")],
        vendor=[chip.vendor for chip in rows.values("hardware")],
    )
    plain = (labels.batching == "continuous") & (labels.decoding == "plain")
    return table[plain & (labels.use == "scored")]


def peer_predictions(rows):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        rows.to_csv(path, index=False)
        found = run_peer("accuracy.py", path, peer=AISIMULATE)
    return pd.DataFrame(found, index=rows.index, columns=METRICS)


def spread(summed):
    return f"{summed['median']:.1%} / {summed['p90']:.0%}"


def measure():
    rows = scored_rows()
    # It knows only NVIDIA's chips. Each source gives as many rows, or all that it has.
    shuffled = rows[rows.vendor == "nvidia"].sample(frac=1, random_state=0)
    rows = shuffled.groupby(["source", "kind"]).head(ROWS_A_SOURCE)
    peer = peer_predictions(rows)
    yield Figure(
        f"Share answered, of {len(rows)} rows on NVIDIA's chips",
        f"aisimulate {peer_version(AISIMULATE)}: {peer.ttft.notna().mean():.0%}; "
        f"sweep {(rows.our_tpot != np.inf).mean():.0%}",
    )
    for kind in KINDS:
        for metric in METRICS:
            chosen = (rows.kind == kind) & rows[metric].notna() & peer[metric].notna()
            if not chosen.any():
                continue
            theirs = statistics((peer[metric] / rows[metric] - 1)[chosen].to_numpy())
            ours = statistics(rows[f"our_{metric}"][chosen].to_numpy())
            yield Figure(
                f"{metric.upper()} error, median / 90th percentile, {kind}: "
                f"the {chosen.sum()} rows that it answers",
                f"aisimulate {spread(theirs)}; sweep, source left out, {spread(ours)}",
                "The lower median",
                ours["median"] < theirs["median"],
            )


if __name__ == "__main__":
    main(measure)
