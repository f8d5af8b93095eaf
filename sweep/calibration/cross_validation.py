"""Errors on rows that the fit did not see: a refit from the priors for each group left out."""

from collections.abc import Sequence

import numpy as np

from sweep.calibration.residuals import Residuals
from sweep.calibration.study import Study
from sweep.compute.progress import progress

WIDE_SOURCES = ("inferencex", "aiconfigurator")
"""They ran several models on several chips in one way, so leaving out either changes only that."""

LEFT_OUT = {"source": "source", "model": "shape", "chip": "chip"}
"""What can be left out, and its column of `published.row_labels`."""


def left_out_errors(study: Study, what: str, metrics: Sequence[str]) -> dict[str, np.ndarray]:
    """`log(predicted / measured)` of each row, from a fit without the row's `what`.

    A model or chip is left out of every source, and scored on `WIDE_SOURCES`. Rows that are not
    scored get NaN.
    """
    groups = study.labels[LEFT_OUT[what]]
    scored = (study.labels.use == "scored").to_numpy()
    if what != "source":
        scored = scored & study.labels.source.isin(WIDE_SOURCES).to_numpy()
    z = study.hierarchy.start[study.hierarchy.setup_of_row]
    folds = groups[scored].unique()
    for name in progress(folds, len(folds), f"Leaving out each {what}"):
        left_out = (groups == name).to_numpy()
        z[left_out] = study.hierarchy.by_row(study.fit(left_out))[left_out]
    residuals = Residuals(study.published.measurements, metrics)
    return dict(zip(residuals.metrics, np.where(scored, residuals(z), np.nan), strict=True))
