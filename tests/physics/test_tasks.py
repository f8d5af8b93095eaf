"""The time and cost of strategies and tasks, against arithmetic on single requests."""

import numpy as np
import pytest

import sweep

LLAMA = {"model": "Llama-3.1-8B-Instruct", "hardware": "h100-sxm", "shard": "tp1"}


def results(table, **settings):
    return sweep.evaluate(table, **LLAMA | settings).to_dataframe()


def test_samples_share_the_prompt_and_delay_the_first_visible_token():
    table = {"strategy": ["single", "best-of-n", "single"], "batch": [1, 1, 8]}
    single, best, eight = results(table, strategy_samples=8, engine="ideal").itertuples()
    assert best.kv_memory == (1024 + 8 * 256) * 131_072
    assert best.ttft == best.latency == pytest.approx(single.ttft + 255 * best.tpot, rel=1e-3)
    assert single.tpot < best.tpot < eight.tpot  # eight sequences, but no other prompt stalls them
    assert best.throughput == pytest.approx(256 / best.latency)
    assert best.cost > single.cost and best.quality > single.quality


def test_rounds_follow_one_another():
    table = {"strategy": ["single", "refine", "parallel-distill-refine"]}
    found = results(table, strategy_rounds=3, strategy_summary_tokens=64, engine="ideal")
    written = np.array([256, 3 * 256, 3 * (256 + 64) + 256])
    prefilled = np.array([1024, 1024 + 2 * 256, 1024 + 3 * (8 * 256 + 64)])
    expected = written * found.tpot + prefilled * 2 * 7e9 / 989e12
    np.testing.assert_allclose(found.latency, expected, rtol=0.02)
    np.testing.assert_allclose(found.latency - found.ttft, 255 * found.tpot, rtol=1e-4)


def test_a_field_that_the_kind_does_not_use_has_no_effect():
    table = {"strategy": ["single", "single", "refine", "refine"], "strategy_samples": [1, 9, 1, 9]}
    found = results(table, engine="ideal")[["latency", "cost", "quality", "kv_memory"]].to_numpy()
    np.testing.assert_array_equal(found[0::2], found[1::2])


def test_ten_steps_at_80_percent_succeed_one_time_in_nine():
    table = {"task_mistake_time": [0, 30]}
    found = results(table, model_quality=0.8, task_steps=10)
    np.testing.assert_allclose(found.task_success, 0.1074, atol=1e-4)
    assert found.task_time[1] - found.task_time[0] == pytest.approx(10 * 0.2 * 30, rel=1e-4)


def test_six_times_the_speed_barely_helps_a_task_that_is_mostly_tools():
    six_times = {f"hardware_{rate}": ["1x", "6x"] for rate in ("memory_bandwidth", "flops_bf16")}
    thinking = results(six_times, task_tool_time=0, engine="ideal").task_time[0]
    slow, fast = results(six_times, task_tool_time=thinking * 7 / 3 / 10, engine="ideal").task_time
    assert slow / fast == pytest.approx(1 / (0.7 + 0.3 / 6), rel=1e-3)


def test_an_agent_takes_as_long_as_its_steps_do_one_by_one():
    lengths = 1024 + np.arange(12) * (256 + 2000)
    cached = np.where(lengths > 1024, lengths - 2000, 0)
    steps = results({"input_tokens": lengths, "cached_tokens": cached}, batch=8)
    (task,) = results({"task_steps": [12]}, task_tool_tokens=2000, batch=8).itertuples()
    assert task.task_time == pytest.approx(steps.latency.sum(), rel=0.02)
    assert task.task_cost == pytest.approx(steps.cost.sum() * 256 / 1e6, rel=0.02)
    assert task.latency == pytest.approx(steps.latency[0])
    assert task.kv_memory == pytest.approx(steps.kv_memory[11])


def test_a_voice_turn():
    table = {"task_precomputed": [0, 0.4, 0], "task_overhead": [0.2, 0.2, 0.9]}
    found = results(table, output_tokens=40)
    first = found.iloc[0]
    assert first.task_tokens_in_deadline == pytest.approx((0.6 - first.ttft) / first.tpot, rel=1e-4)
    np.testing.assert_allclose(found.task_time[:2], 0.2 + np.array([1, 0.6]) * first.latency, 1e-5)
    assert found.task_tokens_in_deadline[2] == 0


def test_a_model_without_a_score_has_no_quality_but_still_a_task_time():
    (found,) = results({"task_steps": [5]}, model="Llama-3.1-8B").itertuples()
    assert np.isnan(found.quality) and np.isnan(found.task_success) and found.task_time > 0


def test_scale_multiplies_the_parameters_and_moves_the_score():
    found = results({"model_scale": [0.25, 1, 2]}, model="Qwen3-14B")
    np.testing.assert_allclose(found.parameters, 14_768_307_200 * found.model_scale, rtol=1e-5)
    assert found.quality[0] < found.quality[1] == pytest.approx(0.64)
    assert found.quality[2] > 0.64
    assert found.speed.is_monotonic_decreasing
