import csv

import pytest

from sweep.catalog.scores import BENCHMARKS, published_score
from sweep.errors import SweepError


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        (("qwen/QWEN3-32b", "gpqa-diamond", "auto"), (0.684, "on", "Qwen")),
        (("Qwen/Qwen3-32B", "gpqa-diamond", "off"), (0.546, "off", "Qwen")),
        (("Qwen/Qwen3-32B", "aime-2024", "on"), (0.814, "on", "Qwen")),
        (("Qwen/Qwen3-32B", "aime-2025", "on"), (0.729, "on", "Qwen")),
        (("Qwen/Qwen3-32B", "mmlu-pro", "auto"), (0.798, "on", "Artificial Analysis")),
        (("openai/gpt-oss-120b", "gpqa-diamond", "auto"), (0.801, "on", "OpenAI")),
        (("deepseek-ai/DeepSeek-V3.1", "gpqa-diamond", "auto"), (0.749, "off", "DeepSeek")),
        (("deepseek-ai/DeepSeek-V3.1", "gpqa-diamond", "on"), (0.779, "on", "Artificial Analysis")),
        (("deepseek-ai/DeepSeek-R1", "aime-2025", "auto"), (0.7, "on", "Qwen")),
    ],
)
def test_the_makers_headline_comes_first(asked, expected):
    score = published_score(*asked)
    assert (score.value, score.reasoning, score.measured_by) == expected
    assert score.source


@pytest.mark.parametrize(
    "asked",
    [
        ("meta-llama/Llama-3.1-8B", "gpqa-diamond", "auto"),
        ("meta-llama/Llama-3.3-70B-Instruct", "gpqa-diamond", "on"),
        ("deepseek-ai/DeepSeek-R1", "gpqa-diamond", "off"),
        ("Qwen/Qwen3-32B", "livecodebench-v6", "auto"),
    ],
)
def test_no_score_is_borrowed(asked):
    assert published_score(*asked) is None


def test_a_slip_in_a_name_is_not_a_missing_score():
    with pytest.raises(SweepError, match="Did you mean 'gpqa-diamond'"):
        published_score("Qwen/Qwen3-32B", "gpqa-diamnd", "auto")
    with pytest.raises(SweepError, match="unknown reasoning 'yes'"):
        published_score("Qwen/Qwen3-32B", "gpqa-diamond", "yes")


def test_every_published_score_is_served_with_its_credit(shared):
    tables = (shared / "quality" / name for name in ("model_scores.csv", "newer_scores.csv"))
    rows = [row for table in tables for row in csv.DictReader(table.read_text().splitlines())]
    published = {
        (row["model"], round(float(row["score"]) / 100, 6), row["reasoning"], row["measured_by"])
        for row in rows
    }
    for row in rows:
        assert any(published_score(row["model"], name, "auto") for name in BENCHMARKS)
        for benchmark in BENCHMARKS:
            if score := published_score(row["model"], benchmark, "auto"):
                assert (row["model"], score.value, score.reasoning, score.measured_by) in published
