"""The text of formulas and goals: what it means, and what is refused."""

import math

import jax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweep import SweepError
from sweep.grid.expressions import evaluate, names_in, unit_of, variable_name
from sweep.grid.goals import Goals, parse_constraint
from sweep.physics.arrays import on_numpy


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a + b * 2", 11),
        ("(a + b) / 2", 3.5),
        ("-a ** 2", -9),
        ("2 * a^2", 18),
        ("A × B − 1", 11),
        ("min(a, b, 2) + max(a, b)", 6),
        ("sqrt(a*a + b*b)\n + abs(-1)", 6),
        ("log2(b) + log10(1_000) + log(exp(1))", 6),
        ("floor(a / 2) + ceil(a / 2)", 3),
        ("9 ** 9 ** 9", math.inf),
    ],
)
def test_arithmetic(text, value):
    for spelling in (text, variable_name(text)):
        with on_numpy():
            assert evaluate(spelling, {"a": 3.0, "b": 4.0}) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').system('true')", "is not a formula"),
        ("cost.real", "is not allowed"),
        ("cost if speed else 1", "is not allowed"),
        ("cost // 2", "is not allowed"),
        ("max(*cost, 1)", "is not allowed"),
        ("cost[0]", "is not a formula"),
        ("cost # + 1", "is not a formula"),
        ("ttft + 2 ms", "numbers without units"),
        ("eval(cost)", "unknown function 'eval'"),
        ("sqroot(cost)", "Did you mean 'sqrt'"),
        ("sqrt(cost, 2)", "Give sqrt one value"),
        ("max(cost)", "two values or more"),
        ("1e39 * cost", "over the limit"),
        ("cost" + "+1" * 60, "121 terms is over the limit of 100"),
        ("-" * 900 + "1", "over the limit"),
        ("(" * 400 + "1" + ")" * 400, "is not a formula"),
        ("1" * 2000, "2,000 characters is over the limit of 1,000"),
    ],
)
def test_anything_else_is_refused(text, message):
    with pytest.raises(SweepError, match=message):
        names_in(text)


@given(st.lists(st.sampled_from([*"ab12+-*/(),. <=", "**", "max", "÷", " and "])).map("".join))
def test_any_goal_is_refused_or_reads_back_as_itself(text):
    for key in ("minimize", "subject_to"):
        try:
            goals = Goals().overridden(**{key: text})
        except SweepError:
            continue
        assert Goals().overridden(**goals.document()) == goals


def test_a_huge_denominator_keeps_its_gradient():
    slope = jax.grad(lambda b: evaluate("a / (b * 1e15)", {"a": 1e20, "b": b}))(1e10)
    assert slope == pytest.approx(-1e-15, rel=1e-5, abs=0)


@pytest.mark.parametrize(
    ("text", "unit"),
    [("ttft + 99 * tpot", "s"), ("max(ttft, 2)", "s"), ("1000 * ttft", ""), ("ttft + cost", "")],
)
def test_only_a_sum_of_like_terms_has_a_unit(text, unit):
    assert unit_of(text, {"ttft": "s", "tpot": "s", "cost": "$/Mtok"}) == unit


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("ttft<=500 ms", "ttft <= 500 ms"),
        ("request_rate <= 5/s", "request_rate <= 5/s"),
        ("request_rate <= 30/min", "request_rate <= 30/min"),
        ("cost ≤ $2/Mtok", "cost <= $2/Mtok"),
        ("hardware_price <= 1.5x", "hardware_price <= 1.5x"),
        ("shard != tp4-pp2", "shard != tp4-pp2"),
        ("model = 'Qwen/Qwen3-32B'", "model == Qwen/Qwen3-32B"),
        ("throughput/power>=2", "throughput ÷ power >= 2"),
        ("2 s > ttft", "ttft < 2 s"),
        ("batch <= 2 * 64", "batch <= 128"),
        ("ttft <= latency - 1", "ttft - (latency - 1) <= 0"),
    ],
)
def test_constraints(text, read):
    assert str(parse_constraint(text)) == read


def test_commas_separate_goals_only_outside_brackets():
    goals = Goals().overridden(
        minimize="max(ttft, min(tpot, 1)), cost", subject_to="max(a, b) < 1,000, c > 2"
    )
    assert goals.minimize == ("max(ttft, min(tpot, 1))", "cost")
    assert list(map(str, goals.subject_to)) == ["max(a, b) < 1,000", "c > 2"]
