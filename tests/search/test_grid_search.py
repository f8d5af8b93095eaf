import warnings

import numpy as np
import pytest
import xarray as xr

import sweep
from sweep.compute import job
from sweep.search.grid.block_search import BlockSearch

GRID = {
    "model": ["Qwen3-32B", "Llama-3.3-70B-Instruct", "Qwen2.5-32B-Instruct"],
    "hardware": ["h100-sxm", "b200"],
    "precision": ["bf16", "fp16", "fp8"],
    "shard": ["tp1", "tp2", "tp8"],
    "batch": list(range(1, 351, 5)),
    "output_tokens": 2000,
    "decoding_tokens": [1, 2],  # changes nothing without a faster decoding
}
BLOCKS = 18


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(job, "BLOCK_POINTS", 450)


def settings_of(front):
    return sorted(map(tuple, front.to_dataframe()[list(GRID)].to_numpy().tolist()))


@pytest.mark.parametrize(
    "goals",
    [
        {},
        {"minimize": "cost", "subject_to": "speed >= 30", "per": "hardware"},
        {"maximize": ["batch", "speed", "quality"], "minimize": ["chips", "ttft"]},
        {"subject_to": ["bottleneck != network", "precision != fp16"], "per": "tp"},
    ],
)
def test_a_search_gives_the_front_of_the_stored_grid(goals):
    found, expected = sweep.search(GRID, **goals), sweep.pareto(sweep.run(GRID), **goals)
    assert found.sizes["point"] > 1
    xr.testing.assert_equal(found, expected)
    assert found.attrs["sweep_grid"] == expected.attrs["sweep_grid"]
    uncounted = expected.attrs["status_counts"] - found.attrs["status_counts"]
    assert uncounted.min() >= 0 and uncounted.sum() == found.attrs["skipped"]


def test_the_points_and_their_ties_do_not_depend_on_the_block_size(monkeypatch):
    small = sweep.search(GRID)
    monkeypatch.setattr(job, "BLOCK_POINTS", 2**18)
    assert settings_of(sweep.search(GRID)) == settings_of(small)
    precisions = small["precision"].values.tolist()
    assert precisions.count("bf16") == precisions.count("fp16") > 0


def test_evaluate_reproduces_a_saved_front(tmp_path):
    front = sweep.search(GRID, out=tmp_path / "front.nc", subject_to="batch < 12")
    again = sweep.evaluate(tmp_path / "front.nc")
    for name in ("speed", "cost", "quality", "ttft"):
        np.testing.assert_allclose(again[name], front[name], rtol=1e-5)
    assert [path.name for path in tmp_path.iterdir()] == ["front.nc"]


def test_blocks_that_a_setting_rules_out_are_skipped():
    front = sweep.search(GRID, subject_to="hardware == b200")
    total = 3 * 2 * 3 * 3 * 70 * 2
    assert (front.configurations, front.evaluated, front.skipped) == (total, total / 2, total / 2)
    expected = sweep.pareto(sweep.run(GRID).sel(hardware=["b200"]))
    xr.testing.assert_equal(front, expected)


def interrupt_after(monkeypatch, most):
    calls, work = [], BlockSearch.front

    def counted(self, block, rivals):
        calls.append(block)
        if len(calls) > most:
            raise KeyboardInterrupt
        return work(self, block, rivals)

    monkeypatch.setattr(BlockSearch, "front", counted)
    return calls


@pytest.mark.parametrize(("goals", "resumes"), [({}, True), ({"per": "hardware"}, False)])
def test_a_search_resumes_only_with_the_same_goals(tmp_path, monkeypatch, goals, resumes):
    expected, out = sweep.search(GRID, **goals), tmp_path / "front.nc"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_after(patch, BLOCKS - 1)
        sweep.search(GRID, out=out)
    assert not out.exists()
    calls = interrupt_after(monkeypatch, BLOCKS)
    xr.testing.assert_identical(sweep.search(GRID, out=out, **goals), expected)
    assert (len(calls) < BLOCKS) == resumes


def test_dask_gives_the_same_front():
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "n_workers": 2, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(threads_per_worker=1, set_as_default=False, **options) as client:
        xr.testing.assert_identical(sweep.search(GRID, client=client), sweep.search(GRID))


def test_a_thinned_front_is_part_of_the_whole_and_near_all_of_it():
    whole, thin = sweep.search(GRID), sweep.search(GRID, thin=0.1)
    assert set(settings_of(thin)) < set(settings_of(whole))
    whole = whole.rename(point="other")
    near = (thin.speed * 1.1 >= whole.speed) & (thin.cost <= 1.1 * whole.cost)
    assert (near & (thin.quality * 1.1 >= whole.quality)).any("point").all()


def test_no_answer_is_saved_with_the_nearest_miss(tmp_path):
    ttft = sweep.run(GRID)["ttft"].sel(hardware="h100-sxm").min().item()
    limits = ["ttft <= 1 us", "hardware == h100-sxm"]
    with pytest.warns(sweep.SweepWarning, match="with hardware == h100-sxm both runs and meets"):
        sweep.search(GRID, subject_to=limits, out=tmp_path / "front.nc")
    saved = xr.load_dataset(tmp_path / "front.nc")
    assert saved.sizes == {"point": 0}
    assert f"ttft = {ttft:.6g} s" in saved.attrs["no_answer"]


def test_weights_that_do_not_fit_are_weighed():
    limits = "model == Llama-3.3-70B-Instruct; shard == tp1; precision == bf16; hardware != b200"
    with pytest.warns(sweep.SweepWarning, match=r"weights do not fit.*take 141 GB"):
        sweep.search(GRID, subject_to=limits)  # 70.55e9 parameters of 2 bytes


def warnings_of(**settings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sweep.search(GRID, **settings)
    return " ".join(str(one.message) for one in caught)


def test_a_thinking_score_beside_a_short_answer_is_doubted():
    assert "quality of Qwen3-32B was scored with thinking" in warnings_of(output_tokens=300)
    assert not warnings_of(output_tokens=300, maximize="speed")


def test_rented_and_owned_prices_are_not_mixed_in_silence():
    mixed = {"hardware": ["h100-sxm", "cerebras-wse3"], "per": "hardware"}
    assert "rented prices (h100-sxm) with the cost of owning (cerebras-wse3)" in warnings_of(
        **mixed
    )
    with pytest.warns(sweep.SweepWarning):
        front = sweep.search(GRID, **mixed)
    assert sweep.pareto(front.assign_coords(hardware_price=2.0)).sizes == front.sizes
    assert not warnings_of(**mixed, maximize="speed")


def test_a_model_without_a_score_is_named_unless_none_that_runs_has_one():
    models = ["Qwen3-32B", "Llama-3.3-70B-Instruct", "Qwen2.5-32B"]
    assert "leaves out Qwen2.5-32B," in warnings_of(model=models)
    front = sweep.search(GRID, model=models, subject_to="model == Qwen2.5-32B")
    assert set(front["model"].values) == {"Qwen2.5-32B"}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"method": "gradeint"}, "Did you mean 'gradient'"),
        ({"thin": 5}, "thin: 5 is out of range"),
        ({"maximize": "task_success"}, "only with task"),
        ({"batch": {"min": 1, "max": 8}}, "is an interval"),
        ({"method": "gradient", "thin": 0.1}, "neither workers nor thin"),
    ],
)
def test_bad_searches_are_refused(keywords, message):
    with pytest.raises(sweep.SweepError, match=message):
        sweep.search(GRID, **keywords)


def test_everything_is_over_a_billion_configurations():
    from sweep.grid.grid import load_grid
    from sweep.grid.source import shipped_grids

    assert load_grid(shipped_grids()["everything"]).size > 1e9
