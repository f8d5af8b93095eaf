"""GuideLLM, in its schema of 2025 and in its current one."""

from typing import Any

from pydantic import AliasChoices, AliasPath, Field

from sweep.calibration.clients.fields import Fields, Number, Text
from sweep.calibration.clients.runs import Run, Spread
from sweep.errors import SweepError, quoted

_ARRIVAL_CVS = {"constant": 0.0, "poisson": 1.0}
_CLOSED_LOOPS = ("synchronous", "concurrent", "throughput")


def _at(*paths: str) -> Any:
    """A field that each schema keeps under another dotted path."""
    return AliasChoices(*(AliasPath(*path.split(".")) for path in paths))


class _Statistics(Fields):
    """Over the successful requests."""

    mean: Number = Field(0, validation_alias=_at("successful.mean"))
    least: Number = Field(0, validation_alias=_at("successful.min"))
    most: Number = Field(0, validation_alias=_at("successful.max"))
    deviation: Number = Field(0, validation_alias=_at("successful.std_dev"))
    p95: Number = Field(0, validation_alias=_at("successful.percentiles.p95"))
    p99: Number = Field(0, validation_alias=_at("successful.percentiles.p99"))

    @property
    def spread(self) -> Spread:
        return Spread(self.mean, self.least, self.most, self.deviation)


class _Metrics(Fields):
    prompt_token_count: _Statistics
    output_token_count: _Statistics
    request_latency: _Statistics  # in seconds
    time_to_first_token_ms: _Statistics
    inter_token_latency_ms: _Statistics  # time_per_output_token_ms counts the first token too
    # Requests that the time limit cut short made tokens too.
    throughput: Number = Field(0, validation_alias=_at("output_tokens_per_second.total.mean"))


class _Strategy(Fields):
    type_: Text = ""
    rate: Number = 0
    streams: Number = 0
    max_concurrency: Number = 0


class _Totals(Fields):
    successful: Number = 0
    errored: Number = 0
    incomplete: Number = 0


class _Benchmark(Fields):
    strategy: _Strategy = Field(validation_alias=_at("config.strategy", "args.strategy"))
    totals: _Totals = Field(validation_alias=_at("metrics.request_totals", "request_totals"))
    model: Text = Field("", validation_alias=_at("config.backend.model", "worker.backend_model"))
    metrics: _Metrics
    duration: Number = 0

    def run(self) -> Run:
        strategy, totals, metrics = self.strategy, self.totals, self.metrics
        if strategy.type_ not in (*_ARRIVAL_CVS, *_CLOSED_LOOPS):
            raise SweepError(
                f"the run has no single load: its strategy is {quoted(strategy.type_)}. "
                "Run GuideLLM at a rate or at a concurrency."
            )
        sent = totals.successful + totals.errored + totals.incomplete
        limit = strategy.max_concurrency if strategy.max_concurrency < sent else 0
        return Run(
            completed=totals.successful,
            failed=totals.errored,
            unfinished=totals.incomplete,
            duration=self.duration,
            input=metrics.prompt_token_count.spread,
            output=metrics.output_token_count.spread,
            ttft=metrics.time_to_first_token_ms.mean / 1000,
            tpot=metrics.inter_token_latency_ms.mean / 1000,
            latency=metrics.request_latency.mean,
            throughput=metrics.throughput,
            concurrency=1 if strategy.type_ == "synchronous" else strategy.streams or limit,
            request_rate=strategy.rate if strategy.type_ in _ARRIVAL_CVS else 0,
            arrival_cv=_ARRIVAL_CVS.get(strategy.type_, 1.0),
            ttft_p95=metrics.time_to_first_token_ms.p95 / 1000,
            ttft_p99=metrics.time_to_first_token_ms.p99 / 1000,
            tpot_p95=metrics.inter_token_latency_ms.p95 / 1000,
            # Its flat-out run floods the server until time is up, and so measures the queue.
            flag="queueing" if strategy.type_ == "throughput" and totals.incomplete else "",
            settings={"model": self.model},
        )


class Guidellm(Fields):
    benchmarks: list[_Benchmark]

    def runs(self) -> list[Run]:
        return [benchmark.run() for benchmark in self.benchmarks]
