"""Refit the shipped constants and their error model, then print the figures of docs/accuracy.md.

    python -m tools.refit [servers] [desktops] [--no-figures]

With no name it refits both collections. Each writes only its own file. Nothing is random.
"""

import argparse
import json

import numpy as np

from sweep.calibration import error_fit
from sweep.calibration.cross_validation import left_out_errors, study_of
from sweep.calibration.published import COLLECTIONS, Collection
from sweep.catalog.fits import Fit, shipped_fits
from sweep.io import files
from tools import accuracy_figures


def refit(collection: Collection) -> None:
    study = study_of(collection)
    errors = left_out_errors(collection, "source", ("tpot", "ttft"))
    fitted = error_fit.fit_errors(study.published, errors["tpot"], errors["ttft"])
    write(collection, fitted.model_copy(update={"offsets": study.offsets(study.fit())}))
    print(f"Wrote {collection.fit_file}. With the source left out, the median errors are", end="")
    print(*(f" {name} {np.nanmedian(abs(np.expm1(own))):.1%}" for name, own in errors.items()))


def write(collection: Collection, fitted: Fit) -> None:
    files.write_text(collection.fit_file, json.dumps(fitted.model_dump(), indent=1) + "\n")
    shipped_fits.cache_clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--no-figures", action="store_true")
    arguments = parser.parse_args()
    for collection in COLLECTIONS:
        if not arguments.names or collection.name in arguments.names:
            refit(collection)
    if not arguments.no_figures:
        accuracy_figures.main()


if __name__ == "__main__":
    main()
