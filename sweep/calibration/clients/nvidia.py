"""NVIDIA's AIPerf, and GenAI-Perf, which came before it and has the same metrics."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from sweep.calibration.clients.fields import Fields, Number, Text
from sweep.calibration.clients.runs import Run, Spread
from sweep.errors import SweepError

_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0}

# Some versions keep a collection as a list, and others as an object keyed by name.
_MEMBERS = BeforeValidator(lambda some: list(some.values()) if isinstance(some, dict) else some)


class _Metric(Fields):
    avg: Number = 0
    min: Number = 0
    max: Number = 0
    std: Number = 0

    @property
    def spread(self) -> Spread:
        return Spread(self.avg, self.min, self.max, self.std)


class _Time(Fields):
    unit: Literal["ns", "us", "ms", "s", "sec"]
    avg: Number = 0
    p95: Number = 0
    p99: Number = 0

    def seconds(self, statistic: str = "avg") -> float:
        return getattr(self, statistic) * _SECONDS[self.unit]


_NO_METRIC, _NO_TIME = _Metric(), _Time(unit="s")


class _Load(Fields):
    name: Text = ""
    kind: Text = ""
    exclude_from_results: bool = False
    concurrency: Number = 0
    request_rate: Number = Field(0, validation_alias=AliasChoices("request_rate", "rate"))
    pattern: Text = Field(
        "", validation_alias=AliasChoices("arrival_pattern", "request_rate_mode", "type")
    )
    smoothness: Number = Field(1, validation_alias=AliasChoices("arrival_smoothness", "smoothness"))

    @property
    def arrival_cv(self) -> float:
        return {"constant": 0.0, "gamma": (self.smoothness or 1) ** -0.5}.get(self.pattern, 1.0)


class _Metrics(Fields):
    request_count: _Metric = _NO_METRIC
    error_request_count: _Metric = _NO_METRIC
    request_throughput: _Metric = _NO_METRIC
    output_token_throughput: _Metric = _NO_METRIC
    input_sequence_length: _Metric = _NO_METRIC
    output_sequence_length: _Metric = _NO_METRIC
    benchmark_duration: _Time = _NO_TIME
    time_to_first_token: _Time = _NO_TIME
    inter_token_latency: _Time = _NO_TIME  # each request's own mean, as our TPOT is
    request_latency: _Time = _NO_TIME

    def run_under(self, load: _Load) -> Run:
        return Run(
            completed=self.request_count.avg,
            failed=self.error_request_count.avg,
            duration=self.benchmark_duration.seconds(),
            input=self.input_sequence_length.spread,
            output=self.output_sequence_length.spread,
            ttft=self.time_to_first_token.seconds(),
            tpot=self.inter_token_latency.seconds(),
            latency=self.request_latency.seconds(),
            throughput=self.output_token_throughput.avg,
            # With neither a rate nor a limit, these clients send one request at a time.
            concurrency=load.concurrency or float(not load.request_rate),
            request_rate=load.request_rate,
            arrival_cv=load.arrival_cv,
            ttft_p95=self.time_to_first_token.seconds("p95"),
            ttft_p99=self.time_to_first_token.seconds("p99"),
            tpot_p95=self.inter_token_latency.seconds("p95"),
        )


def _only(names: list[str]) -> str:
    return names[0] if len(set(names)) == 1 else ""


class _Named(Fields):
    name: Text = Field("", validation_alias=AliasChoices("name", "gpu_name"))


class _Endpoint(Fields):
    gpus: Annotated[tuple[_Named, ...], _MEMBERS] = ()


class _AiperfConfig(Fields):
    """Early versions have one `loadgen`; later ones have phases, some of them warm-ups."""

    loadgen: _Load = Field(default_factory=lambda: _Load.read({}))
    phases: Annotated[tuple[_Load, ...], _MEMBERS] = ()
    fixed_schedule: Any = Field(None, validation_alias=AliasPath("input", "fixed_schedule"))
    model_names: list[Text] = Field([], validation_alias=AliasPath("endpoint", "model_names"))
    models: list[_Named] = Field([], validation_alias=AliasPath("models", "items"))

    def load(self) -> _Load:
        measured = [phase for phase in self.phases if not phase.exclude_from_results]
        load, *others = [
            phase for phase in measured if "warmup" not in (phase.name, phase.kind)
        ] or [self.loadgen]
        if others or self.fixed_schedule or load.pattern == "fixed_schedule":
            raise SweepError(
                "the run has no single load: it replays a trace or mixes phases. "
                "Run AIPerf with one --concurrency or --request-rate."
            )
        return load


class _Telemetry(Fields):
    endpoints: Annotated[tuple[_Endpoint, ...], _MEMBERS] = ()


class Aiperf(_Metrics):
    input_config: _AiperfConfig
    telemetry_data: _Telemetry = Field(default_factory=_Telemetry)
    was_cancelled: bool = False

    def runs(self) -> list[Run]:
        if self.was_cancelled:
            raise SweepError("the run was cancelled. Run it again, or leave this run out.")
        config, endpoints = self.input_config, self.telemetry_data.endpoints
        settings: dict[str, object] = {
            "model": _only([*config.model_names, *(model.name for model in config.models)]),
            "hardware": _only([gpu.name for endpoint in endpoints for gpu in endpoint.gpus]),
        }
        return [replace(self.run_under(config.load()), settings=settings)]


class _GenaiPerfConfig(_Load):
    """Early versions keep the load among the command's options; later ones, as a `stimulus`."""

    stimulus: _Load | None = Field(None, validation_alias=AliasPath("perf_analyzer", "stimulus"))
    model_names: list[Text] = Field([], validation_alias=AliasChoices("model_names", "model"))


class GenaiPerf(_Metrics):
    input_config: _GenaiPerfConfig

    def runs(self) -> list[Run]:
        load = self.input_config.stimulus or self.input_config
        if not (load.concurrency or load.request_rate):
            raise SweepError(
                "the run has no single load: it replays a schedule or sessions. "
                "Run GenAI-Perf with one --concurrency or --request-rate."
            )
        if not self.request_count.avg:
            raise SweepError(
                "the file has no request_count, which early versions of GenAI-Perf left out. "
                "Upgrade it, or copy the figures into a table of measurements."
            )
        rate = self.request_throughput.avg
        run = replace(
            self.run_under(load),
            duration=rate and self.request_count.avg / rate,
            arrival_cv=0.0,  # its Perf Analyzer spaces requests evenly
            settings={"model": _only(self.input_config.model_names)},
        )
        return [run]
