"""Refit the shipped constants and their error model, then print the figures of docs/accuracy.md.

    python -m tools.refit [servers] [desktops] [--no-figures]

With no name it refits both collections. Each writes only its own file. Nothing is random.
"""

import argparse
import json

import numpy as np

from sweep.calibration import error_fit
from sweep.calibration.cross_validation import left_out_errors
from sweep.calibration.published import COLLECTIONS, Collection, read_published
from sweep.calibration.study import Study
from sweep.catalog.fits import Fit, shipped_fits
from sweep.io import files


def refit(collection: Collection) -> None:
    published = read_published(collection)
    study = Study(published)
    errors = left_out_errors(study, "source", ("tpot", "ttft"))
    fitted = error_fit.fit_errors(published, errors["tpot"], errors["ttft"])
    write(collection, fitted.model_copy(update={"offsets": study.offsets(study.fit())}))
    print(f"Wrote {collection.fit_file}. With the source left out, the median errors are", end="")
    print(*(f" {name} {np.nanmedian(abs(np.expm1(own))):.1%}" for name, own in errors.items()))


def write(collection: Collection, fitted: Fit) -> None:
    files.write_text(collection.fit_file, json.dumps(fitted.model_dump(), indent=1) + "\n")
    shipped_fits.cache_clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names
    for collection in COLLECTIONS:
        if not names or collection.name in names:
            refit(collection)


if __name__ == "__main__":
    main()
