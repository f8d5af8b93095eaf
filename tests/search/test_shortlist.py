"""A large search first shortlists blocks. Its front must be that of the stored grid even so."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import sweep
from sweep.compute import devices, execute, job
from sweep.pareto.dominance import Candidates, near_front
from sweep.search.grid import exhaustive, rows, shortlist
from sweep.search.grid.block_search import BlockSearch
from sweep.search.grid.sieve import IN_SCOPE, Sieve, survivors

pytestmark = pytest.mark.filterwarnings("ignore:the front leaves out")

GRID = {
    "model": ["Qwen3-32B", "Llama-3.3-70B-Instruct", "Qwen2.5-32B"],  # The last has no score.
    "hardware": ["h100-sxm", "b200", "l40s"],
    "precision": ["bf16", "fp16", "fp8"],
    "shard": ["tp1", "tp2", "tp3", "tp8"],
    "batch": range(1, 500, 5),
    "output_tokens": 2000,
    "derived": {"value": "speed / cost"},
}
ROW = 3 * 100


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(job, "BLOCK_POINTS", 4 * ROW)
    monkeypatch.setattr(exhaustive, "SHORTLIST_POINTS", 0)
    monkeypatch.setattr(shortlist, "CALLS_A_SLAB", 2)


def assert_exact(grid, **goals):
    found, expected = sweep.search(grid, **goals), sweep.pareto(sweep.run(grid), **goals)
    assert found.sizes["point"]
    xr.testing.assert_equal(found, expected)
    return found, expected


@pytest.mark.parametrize(
    "goals",
    [
        {},
        {"minimize": "cost", "subject_to": "speed >= 30", "per": "hardware"},
        {"maximize": ["batch", "speed", "quality"], "minimize": ["chips", "ttft"]},
        {"subject_to": ["bottleneck != network", "precision != fp16", "chips <= 2"], "per": "tp"},
        {"maximize": "value"},
    ],
)
def test_the_front_and_the_counts_are_those_of_the_stored_grid(goals):
    found, expected = assert_exact(GRID, **goals)
    assert found.status_counts.tolist() == expected.status_counts.tolist()


def test_rows_that_cannot_run_or_have_no_score_are_skipped_and_few_blocks_are_redone(monkeypatch):
    redone, front = [], BlockSearch.front
    monkeypatch.setattr(BlockSearch, "front", lambda *call: redone.append(call[1]) or front(*call))
    with pytest.warns(sweep.SweepWarning, match="leaves out Qwen2.5-32B,"):
        found = sweep.search(GRID)
    whole = sweep.run(GRID)
    useful = ((whole.status == 0) & whole.quality.notnull()).any(["precision", "batch"])
    assert (found.evaluated, found.skipped) == (ROW * useful.sum(), ROW * (~useful).sum())
    assert len(redone) == len(set(zip(found.model.values, found.hardware.values, strict=True)))


@pytest.mark.parametrize(
    "changes",
    [
        {"model": "Qwen3-32B", "hardware": "b200", "shard": "tp2"},
        {"model": ["Qwen3-32B"], "batch": 8, "precision": "fp8"},
        {
            "model": ["Qwen3-32B"],
            "batch": [1, 8, 64],
            "input_tokens": range(100, 2000, 100),
            "utilization": [0.5, 1],
        },
    ],
)
def test_rows_of_any_shape_give_the_same_front(monkeypatch, changes):
    monkeypatch.setattr(rows, "_LONGEST_ROW", 20)
    found, expected = assert_exact(GRID | changes)
    assert found.status_counts.tolist() == expected.status_counts.tolist()


def test_a_point_exactly_on_a_limit_is_kept_or_dropped_as_in_the_stored_grid():
    speed = float(sweep.search(GRID, maximize="speed", minimize="cost").speed[5])
    at, above = (
        assert_exact(GRID, minimize="cost", subject_to=f"speed {sign} {speed!r}")[0]
        for sign in (">=", ">")
    )
    assert at.speed[0] == speed < above.speed[0]


def test_with_a_queue_only_computed_rows_count_as_ok_or_overloaded():
    found, expected = assert_exact(
        GRID | {"request_rate": 0.5}, maximize="speed", minimize="cost", subject_to="chips <= 8"
    )
    assert found.status_counts.tolist() == expected.status_counts.tolist()
    assert found.status_counts[6] > 0
    assert found.skipped > 0


def test_without_an_answer_the_nearest_miss_is_still_told():
    with pytest.warns(sweep.SweepWarning, match="Nearest miss: ttft"):
        sweep.search(GRID, subject_to="ttft <= 1 us")


def test_a_thinned_front_is_the_same_without_the_shortlist(monkeypatch):
    found = sweep.search(GRID, thin=0.1)
    monkeypatch.setattr(exhaustive, "SHORTLIST_POINTS", 10**9)
    xr.testing.assert_equal(found, sweep.search(GRID, thin=0.1))


@pytest.mark.parametrize(
    ("owner", "step"), [(shortlist.Shortlister, "_screen"), (BlockSearch, "front")]
)
def test_either_pass_resumes(tmp_path, monkeypatch, capsys, owner, step):
    calls, work = [], getattr(owner, step)

    def interrupted(*call):
        calls.append(None)
        if len(calls) == most:
            raise KeyboardInterrupt
        return work(*call)

    monkeypatch.setattr(owner, step, interrupted)
    monkeypatch.setattr(execute, "thread_count", lambda: 1)
    most = 0
    expected = sweep.search(GRID, per="hardware")
    most = 2 * len(calls)
    with pytest.raises(KeyboardInterrupt):
        sweep.search(GRID, per="hardware", out=tmp_path / "front.nc")
    xr.testing.assert_identical(
        sweep.search(GRID, per="hardware", out=tmp_path / "front.nc"), expected
    )
    assert len(calls) < 1.5 * most
    assert capsys.readouterr().err.count("Resuming") == 1


def test_the_path_of_an_accelerator_gives_the_same_front_and_counts(monkeypatch):
    expected = sweep.search(GRID)
    monkeypatch.setattr(devices, "accelerator_memory", lambda: 10**9)
    xr.testing.assert_identical(sweep.search(GRID), expected)


@pytest.mark.slow
def test_compiled_kernels_give_the_front_of_the_stored_grid_bit_for_bit(monkeypatch):
    monkeypatch.setattr(job, "NUMPY_POINTS", 0)
    expected = sweep.pareto(sweep.run(GRID))
    assert expected.sizes["point"]
    # An accelerator gives the first pass larger blocks. The last word is the usual kernel's.
    for memory in (devices.accelerator_memory(), 10**8):
        monkeypatch.setattr(devices, "accelerator_memory", lambda memory=memory: memory)
        xr.testing.assert_equal(sweep.search(GRID), expected)


def candidates(scores):
    nothing = np.zeros((len(scores), 0))
    return Candidates(np.arange(len(scores)), np.array(scores, float), nothing, nothing)


SCORES = arrays(np.float32, (40, 3), elements=st.integers(-12, 12))


@given(SCORES)
def test_the_near_front_is_all_that_nothing_beats_by_the_slack(scores):
    slack = np.array([0.25, 0, 0.25])
    improved = scores - slack * abs(scores)
    beaten = [((scores <= one).all(axis=1) & (scores < one).any(axis=1)).any() for one in improved]
    kept = near_front(candidates(scores), slack).places
    assert sorted(kept) == np.flatnonzero(np.logical_not(beaten)).tolist()


@given(SCORES)
def test_the_table_of_rivals_stops_all_that_is_clearly_beaten_and_nothing_else(scores):
    rivals, points = scores[:10], scores[10:]
    sieve = Sieve((("a", 1.0), ("b", 1.0), ("c", 1.0)), (), (), (), frozenset())
    columns = dict(zip("abc", points.T, strict=True))
    columns |= {"status": np.zeros(30, np.int8), IN_SCOPE: np.ones(30, bool)}
    passed, _ = survivors(sieve, columns, sieve.table(candidates(rivals)), (30,))
    beaten = [(rivals < point).all(axis=1).any() for point in points]
    clearly = [
        (np.maximum(rivals + 1, rivals + abs(rivals)) < one).all(axis=1).any() for one in points
    ]
    assert all(beaten[index] for index in set(range(30)) - set(passed))
    assert not any(clearly[index] for index in passed)
