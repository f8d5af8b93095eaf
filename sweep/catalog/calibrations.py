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
from sweep.catalog.architecture import Architecture
from sweep.catalog.chips import Hardware, find_chip, in_catalog
from sweep.catalog.engines import ENGINES, engine_on
from sweep.catalog.fits import shipped_fit, shipped_fits
from sweep.errors import SweepError, at, quoted, unknown
from sweep.io import files
from sweep.physics.records.constants import Constants, Errors

FORMAT = 2
FORMAT_KEY = "sweep_calibration_format"

REFINED_SINCE_FORMAT_1 = {
    "launch_time": ("graph_saving",),
    "expert_bandwidth": ("wide_expert_gain",),
    "mixer_kernel_time": ("indexer_kernel_time",),
    "attention_compute": ("indexer_slowdown", "padded_heads"),
    "cache_bandwidth": ("shared_saving",),
    "pcie_efficiency": ("pcie_contention",),
}
"""Constants that format 1 lacks, by the one that each refines. At zero they have no effect."""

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

MOST_RUNS = 64
"""That a setup records. Further ones would hardly narrow its error."""

_Share = Annotated[float, Field(gt=0, le=100)]
_CALIBRATED = [name for name, engine in ENGINES.items() if engine.timing != "roofline"]
_FOLDED = BeforeValidator(lambda text: str(text).strip().lower())


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Run(_Strict):
    """A measurement, in the terms of `calibration/error_model.py`."""

    model: str
    precision: str
    mode: str
    shard: str
    batch: float
    input_tokens: float
    output_tokens: float
    surprise: float  # log(measured / predicted) over `uncertainty`, under the shipped constants


class Setup(_Strict):
    """One engine on one chip, as a user measured it."""

    engine: Annotated[Literal[*_CALIBRATED], _FOLDED]  # type: ignore[valid-type]
    hardware: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    rows: Annotated[int, Field(ge=1)]
    constants: dict[str, Annotated[float, Field(ge=0)]]
    runs: Annotated[tuple[Run, ...], Field(max_length=MOST_RUNS)] = ()
    # What is left of `uncertainty`, as a share: for the models of the runs, and for the others.
    narrowing: _Share = 1.0
    narrowing_elsewhere: _Share = 1.0

    @property
    def chip(self) -> str:
        """The chip's id in lower case, however the file spells it."""
        return (find_chip(self.hardware).id if in_catalog(self.hardware) else self.hardware).lower()


class Calibration(_Strict):
    """The constants of the engines and chips that a user measured, as `calibrate` returns them.

    With no setups, this is the shipped calibration.
    """

    setups: tuple[Setup, ...] = ()
    source: str = ""
    sweep_version: str = ""
    error_before: float | None = None  # median, on held-out rows
    error_after: float | None = None

    def _setup(self, engine: str, chip: Hardware) -> Setup | None:
        """A chip that is `like` a calibrated one inherits from it."""
        own = {setup.chip: setup for setup in self.setups if setup.engine == engine}
        return own.get(chip.id.lower()) or own.get(chip.like)

    def covers(self, engine: str, chip: Hardware) -> bool:
        return self._setup(engine_on(engine, chip).name, chip) is not None

    def measured_setup(self, engine: str, chip: Hardware) -> Setup | None:
        """The setup of this very chip, and not of one that it is `like`."""
        setup = self._setup(engine_on(engine, chip).name, chip)
        return setup if setup and setup.chip == chip.id.lower() else None

    def constants(self, engine: str, chip: Hardware) -> Constants:
        software = engine_on(engine, chip)
        if software.timing == "roofline":
            return Constants()
        constants = DATAFLOW_CONSTANTS
        if software.timing == "fitted":
            constants = shipped_fit(software.name).constants(software.name, chip)
        setup = self._setup(software.name, chip)
        return constants if setup is None else constants._replace(**setup.constants)

    def narrowing(self, engine: str, chip: Hardware, model: Architecture | None) -> float:
        """The share of the shipped `uncertainty` that the user's runs leave."""
        setup = self.measured_setup(engine, chip)
        if setup is None:
            return 1.0
        measured = model is not None and any(run.model == model.id for run in setup.runs)
        return setup.narrowing if measured else setup.narrowing_elsewhere

    def errors(self, engine: str, chip: Hardware, model: Architecture | None = None) -> Errors:
        software = engine_on(engine, chip)
        errors = shipped_fit(software.name).errors(software.name, chip)
        if software.timing == "dataflow":
            errors = errors._replace(unmeasured=DATAFLOW_ERROR)
        setup = self.measured_setup(engine, chip)
        if setup is not None and not setup.runs:  # Format 1 records only how many there were.
            errors = errors._replace(unmeasured=errors.unmeasured / (1 + setup.rows) ** 0.5)
        narrowing = self.narrowing(engine, chip, model)
        return Errors(*(narrowing * term for term in errors))

    def beyond_evidence(
        self, engine: str, chip: Hardware, rank_requests: float, tokens: float
    ) -> list[str]:
        """In a few words each, what neither the shipped fit nor these runs have measured.

        `rank_requests` are in flight on one dp rank, and `tokens` are a request's input and output.
        """
        name = engine_on(engine, chip).name
        covered, setup = shipped_fit(name).coverage, self.measured_setup(engine, chip)
        runs = setup.runs if setup else ()
        new_chip, new_setup, _ = covered.novelties(name, chip)
        longest = max([covered.tokens, *(run.input_tokens + run.output_tokens for run in runs)])
        beyond = {
            "unmeasured chip": new_chip and not setup,
            "unmeasured engine": new_setup == 1 and not new_chip and not setup,
            "batch": rank_requests > max([covered.rank_requests, *(run.batch for run in runs)]),
            "context": tokens > longest,
        }
        return [reason for reason, holds in beyond.items() if holds]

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
    number = str(version).strip().removesuffix(".0")
    if number not in ("1", str(FORMAT)):
        raise SweepError(
            f"has format {quoted(version)}, and this sweep reads up to {FORMAT}. Upgrade sweep."
        )
    try:
        calibration = Calibration.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise SweepError(f"{place}: {problem['msg']}. Mend it, or calibrate again.") from None
    for setup in calibration.setups:
        _check_constants(setup.constants)
    if number == "1":
        return calibration.model_copy(update={"setups": tuple(map(_migrated, calibration.setups))})
    return calibration


def _migrated(setup: Setup) -> Setup:
    """A setup of format 1, with its constants meaning what they meant when it was fitted."""
    unused = {new: 0.0 for old in setup.constants for new in REFINED_SINCE_FORMAT_1.get(old, ())}
    return setup.model_copy(update={"constants": unused | setup.constants})


def _check_constants(constants: Mapping[str, float]) -> None:
    for name, value in constants.items():
        if name not in priors.PRIORS:
            raise unknown("constant", name, priors.PRIORS, "Calibrate again.")
        high = max(priors.PRIORS[name].high, getattr(Constants(), name))
        if value > high or (priors.is_efficiency(name) and value == 0):
            raise SweepError(f"{name}: {value:g} is outside 0 to {high:g}. Calibrate again.")
