"""Refit the shipped constants and their errors: `python -m tools.refit`."""

import json
from pathlib import Path

import numpy as np

from sweep import catalog
from sweep.calibration.measurements import read_measurements
from sweep.calibration.study import Study
from sweep.catalog.calibrations import Fit
from sweep.io import files

SHIPPED_FIT = Path(catalog.__file__).parent / "data" / "constants.json"
COVERAGE = 0.8


def offsets(study: Study, parameters: np.ndarray) -> dict[str, dict[str, float]]:
    by_group: dict[str, dict[str, float]] = {}
    for (group, constant, size), value in zip(study.hierarchy.names, parameters, strict=True):
        if offset := round(size * value, 3):
            by_group.setdefault(group, {})[constant] = offset
    return by_group


def _within(errors: np.ndarray) -> float:
    return float(np.nanquantile(np.abs(errors), COVERAGE))


def _beyond(wider: float, narrower: float) -> float:
    """What must be added to `narrower`, in quadrature, to make `wider`."""
    return max(wider**2 - narrower**2, 0.0) ** 0.5


def refit(study: Study) -> Fit:
    frame, rows = study.frame, study.measurements.rows
    parameters = study.fit()
    tpot = study.residuals.metrics.index("tpot")
    fitted = study.errors(parameters)[tpot]
    new_model, new_chip = study.held_out("model")[tpot], study.held_out("chip")[tpot]

    current = frame.current.to_numpy()
    plain = (
        current
        & (frame.batching == "continuous").to_numpy()
        & (frame.decoding == "plain").to_numpy()
    )
    sparse = frame["sparse"].to_numpy()
    on_rank = np.divide(rows.values("batch"), [layout.dp for layout in rows.values("shard")])
    lengths = np.add(rows.values("input_tokens"), rows.values("output_tokens"))
    errors = {
        "dense": _within(new_model[plain & ~sparse]),
        "experts": _within(new_model[plain & sparse]),
        "batch_covered": np.quantile(on_rank[plain], 0.99),
        "context_covered": np.quantile(lengths[plain], 0.99),
    }

    # A chip or an engine counts as measured only where current software was timed on it.
    timed = frame[current | (frame.source == "llama.cpp")]
    servers = {
        setup.chip.vendor for setup in study.setups if setup.chip.id in set(frame.chip[current])
    }
    return Fit(
        offsets=offsets(study, parameters),
        measured={str(chip): sorted(set(own.engine)) for chip, own in timed.groupby("chip")},
        vendors=sorted(servers),
        errors={name: round(float(value), 3) for name, value in errors.items()},
        unmeasured_chip_error=round(_beyond(_within(new_chip[plain]), _within(fitted[plain])), 3),
    )


def main() -> None:
    fitted = refit(Study(read_measurements(None, {})))
    files.write_text(SHIPPED_FIT, json.dumps(fitted.model_dump(), indent=1) + "\n")
    print(f"Wrote {SHIPPED_FIT}. `sweep validate` prints its errors.")


if __name__ == "__main__":
    main()
