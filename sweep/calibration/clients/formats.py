"""Where each client keeps its figures."""

from dataclasses import replace

from sweep.calibration.clients.fields import Fields
from sweep.calibration.clients.runs import Run
from sweep.errors import SweepError, quoted

# Clients count tokens by tokenising the text again, which moves equal lengths a little.
_LENGTH_TOLERANCE = 0.02
# Varied lengths give two whole means about once in this number squared.
_WHOLE_MEANS_REQUESTS = 32

_METADATA = ("hardware", "engine", "shard", "precision", "kv_precision")
_SGLANG_PRECISIONS = {
    **dict.fromkeys(("fp8", "w8a8_fp8", "modelopt_fp8"), "fp8"),
    **dict.fromkeys(("awq", "awq_marlin"), "int4"),
    **{"w8a8_int8": "int8", "modelopt_fp4": "nvfp4", "mxfp4": "mxfp4"},
}
_SGLANG_CACHES = {"fp8_e4m3": "fp8", "fp8_e5m2": "fp8", "bf16": "bf16", "bfloat16": "bf16"}
_SGLANG_DECODING = {"EAGLE": "eagle3", "EAGLE3": "eagle3", "NEXTN": "mtp", "STANDALONE": "draft"}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0}


def vllm_run(result: Fields) -> Run:
    """The client drives any server, so only the user's `--metadata` describes that."""
    run = _serving_run(result, latency="mean_e2el_ms")
    return replace(
        run,
        failed=result.number("failed") or max(result.number("num_prompts") - run.completed, 0),
        settings={"model": result.text("model_id"), **{key: result.text(key) for key in _METADATA}},
    )


def sglang_run(result: Fields) -> Run:
    run = _serving_run(result, latency="mean_e2e_latency_ms")
    info = result.child("server_info")
    # The router of a disaggregated server lists its workers.
    decoders = info.children("decode")
    server = decoders[0] if decoders else info
    is_native = result.text("backend") in ("sglang", "sglang-native")
    settings: dict[str, object] = {"engine": "sglang" if is_native else ""}
    if server.text("model_path"):
        settings = _sglang_settings(server)
    ranks = 1 if server.values.get("enable_dp_attention") else _degree(server, "dp_size")
    return replace(
        run,
        failed=sum(map(bool, result.items("errors"))),
        fixed_lengths=run.fixed_lengths or _has_nominal_lengths(result, run),
        server_batch=server.number("max_running_requests"),
        replicas=ranks * max(len(decoders), 1),
        settings=settings,
    )


def _serving_run(result: Fields, latency: str) -> Run:
    """The fields that SGLang's client shares with vLLM's, from which it descends."""
    completed = result.number("completed")
    input_tokens = result.number("total_input_tokens") / (completed or 1)
    output_tokens = result.number("total_output_tokens") / (completed or 1)
    return Run(
        completed=completed,
        failed=0,
        duration=result.number("duration"),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        ttft=result.number("mean_ttft_ms") / 1000,
        tpot=result.number("mean_tpot_ms") / 1000,
        latency=result.number(latency) / 1000,
        throughput=result.number("output_throughput"),
        concurrency=result.number("max_concurrency"),
        request_rate=result.number("request_rate"),
        fixed_lengths=_has_equal_lengths(result, completed, (input_tokens, output_tokens)),
        median_ttft=result.number("median_ttft_ms") / 1000,
    )


def _has_equal_lengths(result: Fields, completed: float, means: tuple[float, float]) -> bool:
    listed = [result.items("input_lens"), result.items("output_lens")]
    if not all(listed):
        return completed >= _WHOLE_MEANS_REQUESTS and all(mean.is_integer() for mean in means)
    return all(
        isinstance(length, int) and _is_near(length, mean)
        for lengths, mean in zip(listed, means, strict=True)
        for length in lengths
        if length  # a failed request lists 0
    )


def _has_nominal_lengths(result: Fields, run: Run) -> bool:
    """In SGLang's client a range ratio of 1, not 0, asks for equal lengths."""
    return (
        result.text("dataset_name").startswith("random")
        and result.number("random_range_ratio") == 1
        and _is_near(result.number("random_output_len"), run.output_tokens)
    )


def _is_near(length: float, mean: float) -> bool:
    slack = max(_LENGTH_TOLERANCE * mean, 1)
    return mean - slack <= length <= mean + slack


def _sglang_settings(server: Fields) -> dict[str, object]:
    is_disaggregated = server.text("disaggregation_mode") in ("prefill", "decode")
    return {
        "model": server.text("model_path"),
        "engine": "sglang",
        "shard": _sglang_shard(server),
        "precision": _SGLANG_PRECISIONS.get(server.text("quantization")),
        "kv_precision": _SGLANG_CACHES.get(server.text("kv_cache_dtype")),
        "batching": "disaggregated" if is_disaggregated else "",
        **_sglang_decoding(server),
    }


def _sglang_shard(server: Fields) -> str:
    """`tp_size` counts all the chips of a stage, attention ranks included."""
    chips = _degree(server, "tp_size")
    dp = _degree(server, "dp_size") if server.values.get("enable_dp_attention") else 1
    dp = max(dp, _degree(server, "attn_dp_size"))  # its name from SGLang 1.0 on
    if chips % dp:
        raise server.wrong("dp_size", "a divisor of tp_size")
    ep = chips if server.values.get("enable_ep_moe") else _degree(server, "ep_size")
    degrees = {"tp": chips // dp, "pp": _degree(server, "pp_size"), "dp": dp, "ep": ep}
    return "-".join(f"{name}{degree}" for name, degree in degrees.items() if degree > 1) or "tp1"


def _degree(server: Fields, key: str) -> int:
    return max(int(server.number(key)), 1)


def _sglang_decoding(server: Fields) -> dict[str, object]:
    if not (algorithm := server.text("speculative_algorithm").upper()):
        return {}
    if algorithm not in _SGLANG_DECODING:
        raise SweepError(
            f"the server speculated with {quoted(algorithm)}, which has no matching `decoding`. "
            "Leave this run out."
        )
    # SGLang records a model's own prediction layers as EAGLE, with itself as the draft.
    own_draft = server.text("speculative_draft_model_path") in ("", server.text("model_path"))
    return {
        "decoding": "mtp" if algorithm == "EAGLE" and own_draft else _SGLANG_DECODING[algorithm],
        "decoding_tokens": server.number("speculative_num_steps"),
    }


def aiperf_run(result: Fields) -> Run:
    if result.values.get("was_cancelled"):
        raise SweepError("the run was cancelled. Run the benchmark again, or leave this run out.")
    config = result.child("input_config")
    load = _aiperf_load(config)
    lengths = [result.child("input_sequence_length"), result.child("output_sequence_length")]
    request_rate = load.number("request_rate") or load.number("rate")
    return Run(
        completed=result.child("request_count").number("avg"),
        failed=result.child("error_request_count").number("avg"),
        duration=_seconds(result.child("benchmark_duration")),
        input_tokens=lengths[0].number("avg"),
        output_tokens=lengths[1].number("avg"),
        ttft=_seconds(result.child("time_to_first_token")),
        tpot=_seconds(result.child("inter_token_latency")),
        latency=_seconds(result.child("request_latency")),
        throughput=result.child("output_token_throughput").number("avg"),
        # With neither a rate nor a limit, AIPerf sends one request at a time.
        concurrency=load.number("concurrency") or float(not request_rate),
        request_rate=request_rate,
        fixed_lengths=all(
            _is_near(length.number(end), length.number("avg"))
            for length in lengths
            for end in ("min", "max")
        ),
        settings={"model": _aiperf_model(config), "hardware": _aiperf_hardware(result)},
    )


def _aiperf_load(config: Fields) -> Fields:
    """Early versions have one `loadgen`; later ones have phases, some of them warm-ups."""
    phases = [
        phase
        for phase in config.children("phases")
        if not phase.values.get("exclude_from_results")
        and "warmup" not in (phase.text("name"), phase.text("kind"))
    ]
    load = phases[0] if phases else config.child("loadgen")
    is_replay = config.child("input").values.get("fixed_schedule") or (
        load.text("type") == "fixed_schedule"
    )
    if len(phases) > 1 or is_replay:
        raise SweepError(
            "the run has no single load: it replays a trace or mixes phases. "
            "Run AIPerf with one --concurrency or --request-rate."
        )
    return load


def _aiperf_model(config: Fields) -> str:
    names = [
        *config.child("endpoint").items("model_names"),
        *(model.text("name") for model in config.child("models").children("items")),
    ]
    return _only({name for name in names if isinstance(name, str)})


def _aiperf_hardware(result: Fields) -> str:
    endpoints = result.child("telemetry_data").children("endpoints")
    return _only({gpu.text("gpu_name") for each in endpoints for gpu in each.children("gpus")})


def _only(names: set[str]) -> str:
    return names.pop() if len(names) == 1 else ""


def _seconds(metric: Fields) -> float:
    if not metric.number("avg"):
        return 0.0
    if metric.text("unit") not in _SECONDS:
        raise metric.wrong("unit", f"one of {', '.join(_SECONDS)}")
    return metric.number("avg") * _SECONDS[metric.text("unit")]
