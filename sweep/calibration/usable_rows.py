"""Which of a user's measurements a calibration can rest on."""

import numpy as np

from sweep.calibration.measurement_columns import TAILS
from sweep.calibration.measurements import Measurements
from sweep.compute.points import row_results
from sweep.errors import SweepError, warn
from sweep.physics.records.flags import STATUSES

# Beyond these factors a row is a slip, not a slow engine. Queues make TTFT the most erratic.
WILD_FACTOR = {"ttft": 50.0}
USUAL_WILD_FACTOR = 8.0


def usable_rows(table: Measurements) -> Measurements:
    """Name, and leave out, each row that cannot run or that is wildly off.

    A run that sweep thinks overloaded stays: the server kept up, so it is faster than predicted.
    """
    if table.flagged:
        warn(f"{table.flagged} rows are left out, as flagged for queueing or the like.")
    results = row_results(table.rows, ("status", *table.measured), masked=False)
    overloaded = results["status"] == STATUSES.index("overloaded")
    faults = {
        int(row): f"sweep finds that it cannot run ({STATUSES[results['status'][row]]}). "
        "Check shard, precision, kv_precision and engine_memory_utilization."
        for row in np.flatnonzero((results["status"] != 0) & ~overloaded)
    }
    for metric in (name for name in table.measured if name not in TAILS):
        measured = table.measured[metric]
        ratio = measured / results[metric].clip(min=1e-12)
        factor = WILD_FACTOR.get(metric, USUAL_WILD_FACTOR)
        for row in np.flatnonzero((ratio > factor) | ((ratio < 1 / factor) & ~overloaded)).tolist():
            faults[row] = (
                f"{metric} is {measured[row]:g}, {ratio[row]:.3g} times the prediction. Check its "
                f"settings and unit: bare times are seconds, and a header may say {metric} (ms)."
            )
    empty = np.isnan(list(table.measured.values())).all(axis=0)
    kept = np.setdiff1d(np.flatnonzero(~empty), list(faults))
    if len(kept) == 0:
        first = min(faults, default=0)
        cause = faults.get(first, "nothing was measured. Fill in ttft or tpot.")
        raise SweepError(f"no row can be used. {table.place(first)}: {cause}")
    for row, fault in sorted(faults.items()):
        warn(f"{table.place(row)} is left out: {fault}")
    return table.take(kept)
