"""Errors on rows that the fit did not see: a refit from the priors for each group left out."""

import functools
from collections.abc import Sequence

import numpy as np

from sweep.calibration.published import Collection, read_published
from sweep.calibration.residuals import Residuals
from sweep.calibration.study import Study
from sweep.compute.progress import progress

WIDE_SOURCES = ("inferencex", "aiconfigurator")
"""They ran several models on several chips in one way, so leaving out either changes only that."""

LEFT_OUT = {"source": "source", "model": "shape", "chip": "chip"}
"""What can be left out, and its column of `published.row_labels`."""


@functools.cache
def study_of(collection: Collection) -> Study:
    return Study(read_published(collection))


@functools.cache
def left_out_constants(collection: Collection, what: str) -> np.ndarray:
    """Each row's z, from a fit without the row's `what`; NaN for a row that is not scored.

    A model or a chip is left out of every source, and scored on `WIDE_SOURCES`.
    """
    study = study_of(collection)
    groups, scored = study.labels[LEFT_OUT[what]], study.labels.use == "scored"
    if what != "source":
        scored &= study.labels.source.isin(WIDE_SOURCES)
    z = np.full((len(groups), study.hierarchy.start.shape[1]), np.nan)
    folds = groups[scored].unique()
    for name in progress(folds, len(folds), f"Leaving out each {what}"):
        left_out = (groups == name).to_numpy()
        z[left_out & scored] = study.hierarchy.by_row(study.fit(left_out))[left_out & scored]
    return z


def left_out_errors(
    collection: Collection, what: str, metrics: Sequence[str]
) -> dict[str, np.ndarray]:
    """`log(predicted / measured)` of each row, under `left_out_constants`."""
    z = left_out_constants(collection, what)
    residuals = Residuals(study_of(collection).published.measurements, metrics)
    errors = np.where(np.isnan(z[:, 0]), np.nan, residuals(np.nan_to_num(z)))
    return dict(zip(residuals.metrics, errors, strict=True))
