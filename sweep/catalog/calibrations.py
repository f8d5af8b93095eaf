"""The constants of each engine on each chip: the shipped fit, and users' calibration files."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
)

from sweep.catalog import priors
from sweep.catalog.chips import Hardware, find_chip, in_catalog
from sweep.catalog.engines import ENGINES, engine_on
from sweep.catalog.fits import shipped_fit, shipped_fits
from sweep.errors import SweepError, at, quoted, unknown
from sweep.io import files
from sweep.physics.records.constants import Constants, Errors

FORMAT = 1
FORMAT_KEY = "sweep_calibration_format"

# No fit is possible from a few advertised speeds. These are judgements; see docs/accuracy.md.
DATAFLOW_CONSTANTS = Constants(
    weight_bandwidth=0.85,
    dense_compute=0.6,
    expert_bandwidth=0.8,
    expert_compute=0.6,
    cache_bandwidth=0.8,
    attention_compute=0.5,
    prompt_attention_compute=0.5,
    link_efficiency=0.8,
    network_efficiency=0.8,
    request_time=0.015,
    idle_power=0.3,
    waiting_power=0.5,
)
DATAFLOW_ERROR = 0.6

_CALIBRATED = [name for name, engine in ENGINES.items() if engine.timing != "roofline"]
_FOLDED = BeforeValidator(lambda text: str(text).strip().lower())


class Setup(BaseModel):
    """One engine on one chip, as a user measured it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    engine: Annotated[Literal[*_CALIBRATED], _FOLDED]  # type: ignore[valid-type]
    hardware: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    rows: Annotated[int, Field(ge=1)]
    constants: dict[str, Annotated[float, Field(ge=0)]]

    @property
    def chip(self) -> str:
        """The chip's id in lower case, however the file spells it."""
        return (find_chip(self.hardware).id if in_catalog(self.hardware) else self.hardware).lower()


class Calibration(BaseModel):
    """With no setups, this is the shipped calibration."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    setups: tuple[Setup, ...] = ()
    source: str = ""
    sweep_version: str = ""
    error_before: float | None = None  # median, on held-out rows
    error_after: float | None = None

    def _setup(self, engine: str, chip: Hardware) -> Setup | None:
        """A chip that is `like` a calibrated one inherits from it."""
        own = {setup.chip: setup for setup in self.setups if setup.engine == engine}
        return own.get(chip.id.lower()) or own.get(chip.like)

    def constants(self, engine: str, chip: Hardware) -> Constants:
        software = engine_on(engine, chip)
        if software.timing == "roofline":
            return Constants()
        constants = DATAFLOW_CONSTANTS
        if software.timing == "fitted":
            constants = shipped_fit(software.name).constants(software.name, chip)
        setup = self._setup(software.name, chip)
        return constants if setup is None else constants._replace(**setup.constants)

    def errors(self, engine: str, chip: Hardware) -> Errors:
        """Each row that a user measured narrows what the shipped fit could not know."""
        software = engine_on(engine, chip)
        errors = shipped_fit(software.name).errors(software.name, chip)
        if software.timing == "dataflow":
            errors = errors._replace(unmeasured=DATAFLOW_ERROR)
        setup = self._setup(software.name, chip)
        if setup is None or setup.chip != chip.id.lower():
            return errors
        return errors._replace(unmeasured=errors.unmeasured / (1 + setup.rows) ** 0.5)

    @property
    def name(self) -> str:
        """Says in a result which constants made it."""
        if not self.setups:
            return f"shipped ({_digest(*shipped_fits().values())})"
        return f"{self.source or 'calibration'} ({_digest(self)})"

    def document(self) -> dict[str, Any]:
        return {FORMAT_KEY: FORMAT} | self.model_dump(mode="json")


def _digest(*records: BaseModel) -> str:
    content = [record.model_dump(mode="json", exclude={"source"}) for record in records]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:8]


def read_calibration(path: Path) -> Calibration:
    document = files.read_json(path)
    with at(str(path)):
        return parse_calibration(document).model_copy(update={"source": path.name})


def _lower_keys(node: Any) -> Any:
    if isinstance(node, Mapping):
        return {str(key).strip().lower(): _lower_keys(value) for key, value in node.items()}
    return [_lower_keys(item) for item in node] if isinstance(node, list) else node


def parse_calibration(document: object) -> Calibration:
    fields = _lower_keys(document) if isinstance(document, Mapping) else {}
    version = fields.pop(FORMAT_KEY, None)
    if version is None:
        raise SweepError("not a calibration file. Make one with `sweep calibrate`.")
    if str(version).strip().removesuffix(".0") != str(FORMAT):
        raise SweepError(
            f"has format {quoted(version)}, and this sweep reads format {FORMAT}. Upgrade sweep."
        )
    try:
        calibration = Calibration.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise SweepError(f"{place}: {problem['msg']}. Mend it, or calibrate again.") from None
    for setup in calibration.setups:
        _check_constants(setup.constants)
    return calibration


def _check_constants(constants: Mapping[str, float]) -> None:
    for name, value in constants.items():
        if name not in priors.PRIORS:
            raise unknown("constant", name, priors.PRIORS, "Calibrate again.")
        high = max(priors.PRIORS[name].high, getattr(Constants(), name))
        if value > high or (priors.is_efficiency(name) and value == 0):
            raise SweepError(f"{name}: {value:g} is outside 0 to {high:g}. Calibrate again.")
