"""`vllm bench serve`, and SGLang's `bench_serving`, which descends from it."""

import statistics
from dataclasses import replace
from typing import Any

from pydantic import AliasChoices, Field

from sweep.calibration.clients.fields import Fields, Number, Text
from sweep.calibration.clients.runs import Run, Spread, is_near
from sweep.errors import SweepError, quoted

# Varied lengths give two whole means about once in this number squared.
_WHOLE_MEANS_REQUESTS = 32

_SGLANG_PRECISIONS = {
    **dict.fromkeys(("fp8", "w8a8_fp8", "modelopt_fp8"), "fp8"),
    **dict.fromkeys(("awq", "awq_marlin"), "int4"),
    **{"w8a8_int8": "int8", "modelopt_fp4": "nvfp4", "mxfp4": "mxfp4"},
}
_SGLANG_CACHES = {"fp8_e4m3": "fp8", "fp8_e5m2": "fp8", "bf16": "bf16", "bfloat16": "bf16"}
_SGLANG_DECODING = {"EAGLE": "eagle3", "EAGLE3": "eagle3", "NEXTN": "mtp", "STANDALONE": "draft"}


class _Serving(Fields):
    """The fields that the two clients share."""

    completed: Number = 0
    duration: Number = 0
    total_input_tokens: Number = 0
    total_output_tokens: Number = 0
    input_lens: tuple[Number, ...] = ()
    output_lens: tuple[Number, ...] = ()
    max_concurrency: Number = 0
    request_rate: Number = 0
    output_throughput: Number = 0
    mean_ttft_ms: Number = 0
    median_ttft_ms: Number = 0
    p95_ttft_ms: Number = 0
    p99_ttft_ms: Number = 0
    mean_tpot_ms: Number = 0
    p95_tpot_ms: Number = 0
    mean_e2el_ms: Number = Field(
        0, validation_alias=AliasChoices("mean_e2el_ms", "mean_e2e_latency_ms")
    )

    def common_run(self) -> Run:
        input_tokens = self.total_input_tokens / (self.completed or 1)
        output_tokens = self.total_output_tokens / (self.completed or 1)
        whole_means = input_tokens.is_integer() and output_tokens.is_integer()
        is_listed = bool(self.input_lens and self.output_lens)
        return Run(
            completed=self.completed,
            failed=0,
            duration=self.duration,
            input=_spread(input_tokens, self.input_lens),
            output=_spread(output_tokens, self.output_lens),
            ttft=self.mean_ttft_ms / 1000,
            tpot=self.mean_tpot_ms / 1000,
            latency=self.mean_e2el_ms / 1000,
            throughput=self.output_throughput,
            concurrency=self.max_concurrency,
            request_rate=self.request_rate,
            said_fixed=not is_listed and whole_means and self.completed >= _WHOLE_MEANS_REQUESTS,
            median_ttft=self.median_ttft_ms / 1000,
            ttft_p95=self.p95_ttft_ms / 1000,
            ttft_p99=self.p99_ttft_ms / 1000,
            tpot_p95=self.p95_tpot_ms / 1000,
        )


def _spread(mean: float, listed: tuple[float, ...]) -> Spread:
    if not (lengths := [length for length in listed if length]):  # a failed request lists 0
        return Spread(mean)
    return Spread(mean, min(lengths), max(lengths), statistics.pstdev(lengths))


class Vllm(_Serving):
    """The client drives any server, so only the user's `--metadata` describes that."""

    model_id: Text = ""
    num_prompts: Number = 0
    failed: Number = 0
    burstiness: Number = 1  # the shape of the gaps' gamma distribution; infinite if they are even
    ramp_up_strategy: Text = ""
    hardware: Text = ""
    engine: Text = ""
    shard: Text = ""
    precision: Text = ""
    kv_precision: Text = ""

    def runs(self) -> list[Run]:
        if self.ramp_up_strategy:
            raise SweepError("the run has no single load: its rate ramps up. Run it at one rate.")
        metadata = self.model_dump(
            include={"hardware", "engine", "shard", "precision", "kv_precision"}
        )
        run = replace(
            self.common_run(),
            failed=self.failed or max(self.num_prompts - self.completed, 0),
            arrival_cv=self.burstiness and self.burstiness**-0.5,
            settings={"model": self.model_id, **metadata},
        )
        return [run]


class _SglangServer(Fields):
    model_path: Text = ""
    quantization: Text = ""
    kv_cache_dtype: Text = ""
    disaggregation_mode: Text = ""
    max_running_requests: Number = 0
    tp_size: Number = 1  # all the chips of a stage, attention ranks included
    pp_size: Number = 1
    dp_size: Number = 1
    ep_size: Number = 1
    attn_dp_size: Number = 1  # from SGLang 1.0 on, in place of enable_dp_attention
    enable_dp_attention: bool = False
    enable_ep_moe: bool = False
    speculative_algorithm: Text = ""
    speculative_draft_model_path: Text = ""
    speculative_num_steps: Number = 0
    decode: tuple[
        "_SglangServer", ...
    ] = ()  # the router of a disaggregated server lists its workers

    def settings(self) -> dict[str, object]:
        is_disaggregated = self.disaggregation_mode in ("prefill", "decode")
        return {
            "model": self.model_path,
            "engine": "sglang",
            "shard": self._shard(),
            "precision": _SGLANG_PRECISIONS.get(self.quantization),
            "kv_precision": _SGLANG_CACHES.get(self.kv_cache_dtype),
            "batching": "disaggregated" if is_disaggregated else "",
            **self._decoding(),
        }

    def _shard(self) -> str:
        chips = max(int(self.tp_size), 1)
        dp = int(max(self.dp_size if self.enable_dp_attention else 1, self.attn_dp_size, 1))
        if chips % dp:
            raise SweepError(
                f"dp_size is {dp}, and should be a divisor of tp_size. Check the file."
            )
        ep = chips if self.enable_ep_moe else int(self.ep_size)
        degrees = {"tp": chips // dp, "pp": int(self.pp_size), "dp": dp, "ep": ep}
        return "-".join(f"{name}{size}" for name, size in degrees.items() if size > 1) or "tp1"

    def _decoding(self) -> dict[str, object]:
        if not (algorithm := self.speculative_algorithm.upper()):
            return {}
        if algorithm not in _SGLANG_DECODING:
            raise SweepError(
                f"the server speculated with {quoted(algorithm)}, which has no matching "
                "`decoding`. Leave this run out."
            )
        # SGLang records a model's own prediction layers as EAGLE, with itself as the draft.
        is_own = algorithm == "EAGLE" and self.speculative_draft_model_path in ("", self.model_path)
        return {
            "decoding": "mtp" if is_own else _SGLANG_DECODING[algorithm],
            "decoding_tokens": self.speculative_num_steps,
        }


class Sglang(_Serving):
    backend: Text = ""
    dataset_name: Text = ""
    random_range_ratio: Number = 0  # 1, not 0, asks for equal lengths
    random_output_len: Number = 0
    errors: tuple[Any, ...] = ()
    server_info: _SglangServer = Field(default_factory=_SglangServer)

    def runs(self) -> list[Run]:
        run, decoders = self.common_run(), self.server_info.decode
        server = decoders[0] if decoders else self.server_info
        engine = "sglang" if self.backend in ("sglang", "sglang-native") else ""
        ranks = 1 if server.enable_dp_attention else max(int(server.dp_size), 1)
        asked_for_equal = self.dataset_name.startswith("random") and self.random_range_ratio == 1
        is_nominal = asked_for_equal and is_near(self.random_output_len, run.output.mean)
        run = replace(
            run,
            failed=sum(map(bool, self.errors)),
            said_fixed=run.said_fixed or is_nominal,
            server_batch=server.max_running_requests,
            replicas=ranks * max(len(decoders), 1),
            settings=server.settings() if server.model_path else {"engine": engine},
        )
        return [run]
