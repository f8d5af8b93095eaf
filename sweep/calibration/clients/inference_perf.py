"""One stage of a run of Kubernetes' inference-perf. Its times are in seconds."""

from pydantic import AliasChoices, AliasPath, Field

from sweep.calibration.clients.fields import Fields, Number
from sweep.calibration.clients.runs import Run, Spread
from sweep.errors import SweepError


class _Statistics(Fields):
    mean: Number = 0
    min: Number = 0
    max: Number = 0
    p95: Number = 0
    p99: Number = 0

    @property
    def spread(self) -> Spread:
        return Spread(self.mean, self.min, self.max)


class _Latency(Fields):
    request_latency: _Statistics = Field(default_factory=_Statistics)
    time_to_first_token: _Statistics = Field(default_factory=_Statistics)


class _Throughput(Fields):
    requests_per_sec: Number = 0
    output_tokens_per_sec: Number = 0


class _Successes(Fields):
    count: Number = 0
    latency: _Latency = Field(default_factory=_Latency)
    throughput: _Throughput = Field(default_factory=_Throughput)
    prompt_len: _Statistics = Field(validation_alias=AliasChoices("prompt_len", "prompt_tokens"))
    output_len: _Statistics = Field(validation_alias=AliasChoices("output_len", "output_tokens"))


class _Load(Fields):
    requested_rate: Number = 0
    concurrency: Number = 0


class InferencePerf(Fields):
    load_summary: _Load
    successes: _Successes
    failed: Number = Field(0, validation_alias=AliasPath("failures", "count"))

    def runs(self) -> list[Run]:
        load, served = self.load_summary, self.successes
        if not (load.concurrency or load.requested_rate):
            raise SweepError(
                "the summary of all stages has no single load. "
                "Give the files stage_N_lifecycle_metrics.json."
            )
        latency, ttft = served.latency.request_latency.mean, served.latency.time_to_first_token
        # Its own time_per_output_token is a time for each streamed chunk, empty ones included,
        # and can be half the truth.
        later_tokens = served.output_len.mean - 1
        has_tpot = later_tokens >= 1 and latency > ttft.mean > 0
        rate = served.throughput.requests_per_sec
        run = Run(
            completed=served.count,
            failed=self.failed,
            duration=rate and served.count / rate,
            input=served.prompt_len.spread,
            output=served.output_len.spread,
            ttft=ttft.mean,
            tpot=(latency - ttft.mean) / later_tokens if has_tpot else 0,
            latency=latency,
            throughput=served.throughput.output_tokens_per_sec,
            concurrency=load.concurrency,
            request_rate=0 if load.concurrency else load.requested_rate,
            ttft_p95=ttft.p95,
            ttft_p99=ttft.p99,
        )
        return [run]
