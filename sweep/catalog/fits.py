"""The shipped fits: the offsets of the constants, and how wrong they proved on left-out rows."""

import functools
from collections import Counter
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from sweep.catalog import priors
from sweep.catalog.chips import Hardware
from sweep.catalog.engines import ENGINES
from sweep.physics.records.constants import Constants, Errors

FIT_FILES = {
    "servers": Path(__file__).parent / "data" / "constants.json",
    "desktops": Path(__file__).parent / "data" / "desktop_constants.json",
}
"""The server engines share no kernels with the desktop ones, and are fitted apart from them."""

NOVELTIES = ("new_chip", "new_setup", "new_vendor")
"""Terms of the error for want of measurements: of the chip, of the engine on the chip's family,
and of any chip of that vendor. Together they are `Errors.unmeasured`."""


class Coverage(BaseModel):
    """What current software was timed on."""

    chips: list[str] = []
    setups: dict[str, int] = {}  # the number of sources, by "engine on family"
    vendors: list[str] = []
    rank_requests: float = 0.0  # on one dp rank; these two are what 99% of the rows stay within
    tokens: float = 0.0  # of one request

    @classmethod
    def of(cls, engines: list[str], chips: list[Hardware], sources: list[str]) -> "Coverage":
        timed = sorted(set(zip(map(priors.setup_name, engines, chips), sources, strict=True)))
        return cls(
            chips=sorted({chip.id for chip in chips}),
            setups=Counter(setup for setup, _ in timed),
            vendors=sorted({chip.vendor for chip in chips}),
        )

    def novelties(self, engine: str, chip: Hardware) -> tuple[float, float, float]:
        """How much of each of `NOVELTIES` applies. A setup grows familiar source by source."""
        return (
            chip.id not in self.chips,
            (1 + self.setups.get(priors.setup_name(engine, chip), 0)) ** -0.5,
            chip.vendor not in self.vendors,
        )


class Correlation(BaseModel):
    """How errors are shared between points: see `calibration/error_model.py`."""

    steady: dict[str, float] = {}  # shares of the variance, by level
    varying: dict[str, float] = {}  # the same, for parts that change with the batch and the lengths


class FirstTokenError(BaseModel):
    """How the error in `ttft` follows from that in `tpot`."""

    floor: float = 0.4
    factor: float = 1.5
    correlation: float = 0.0  # with the error in `tpot`

    def uncertainty(self, of_tpot: np.ndarray) -> np.ndarray:
        return np.hypot(self.floor, self.factor * of_tpot)


class Fit(BaseModel):
    offsets: dict[str, dict[str, float]] = {}  # of z, by group and constant
    coverage: Coverage = Coverage()
    error_sizes: dict[str, float] = {}  # by field of `Errors`, and by each of `NOVELTIES`
    first_token: FirstTokenError = FirstTokenError()
    correlation: Correlation = Correlation()

    def constants(self, engine: str, chip: Hardware) -> Constants:
        rows = [self.offsets.get(group, {}) for group in priors.groups(engine, chip)]
        offsets = [sum(row.get(name, 0) for row in rows) for name in priors.PRIORS]
        values = priors.to_constants(priors.centre(engine) + offsets)
        return Constants(**dict(zip(priors.PRIORS, values.tolist(), strict=True)))

    def errors(self, engine: str, chip: Hardware) -> Errors:
        sizes = dict(self.error_sizes)
        novel = np.multiply(
            [sizes.pop(one) for one in NOVELTIES], self.coverage.novelties(engine, chip)
        )
        return Errors(**sizes, unmeasured=float(np.linalg.norm(novel)))


@functools.cache
def shipped_fits() -> dict[str, Fit]:
    return {name: Fit.model_validate_json(path.read_bytes()) for name, path in FIT_FILES.items()}


def shipped_fit(engine: str) -> Fit:
    return shipped_fits()["desktops" if ENGINES[engine].own_kernels else "servers"]
