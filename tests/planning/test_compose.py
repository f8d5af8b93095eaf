import itertools

import numpy as np
import pytest
import xarray as xr

import sweep
from sweep.grid.source import shipped_grids

SHARED = {"hardware": ["h100-sxm", "b200"], "shard": "tp2", "batch": [1, 32]}
MODELS = {
    "planner": ["Llama-3.3-70B-Instruct", "Qwen2.5-14B-Instruct"],
    "worker": ["Llama-3.1-8B-Instruct", "Qwen2.5-7B-Instruct"],
    "critic": ["Qwen2.5-32B-Instruct", "Qwen2.5-7B-Instruct"],
}
LENGTHS = {"planner": [300, 600], "worker": [100, 150], "critic": [500, 200]}
WHOLE = ["task_success", "task_time", "task_cost"]


def task(**own):
    roles = {
        name: {"model": MODELS[name], "output_tokens": LENGTHS[name], **own.get(name, {})}
        for name in MODELS
    }
    return {"settings": SHARED, "roles": roles}


def one_call_each(name):
    grid = sweep.run(SHARED, model=MODELS[name], output_tokens=LENGTHS[name])
    rows = grid.to_dataframe().reset_index().query("status == 0").astype({"cost": float})
    dollars = rows["cost"] * rows["output_tokens"] / 1e6
    return list(zip(rows["quality"], rows["latency"], dollars, strict=True))


def brute_force(time_of):
    """Every combination of the three grids, with four calls of the worker."""
    rows = np.array([
        (a[0] * b[0] ** 4 * c[0], time_of(a[1], b[1], c[1]), a[2] + 4 * b[2] + c[2])
        for a, b, c in itertools.product(*map(one_call_each, MODELS))
    ])  # fmt: skip
    scores = rows * [-1, 1, 1]
    beaten = [((scores <= row).all(1) & (scores < row).any(1)).any() for row in scores]
    return np.unique(rows[~np.array(beaten)], axis=0)


@pytest.mark.parametrize(
    ("own", "time_of"),
    [
        ({"worker": {"calls": 4}}, lambda a, b, c: a + 4 * b + c),
        ({"worker": {"calls": 4, "order": "parallel"}}, lambda a, b, c: a + b + c),
        (
            {"worker": {"calls": 4, "stage": "work"}, "critic": {"stage": "work"}},
            lambda a, b, c: a + max(4 * b, c),
        ),
    ],
)
def test_the_front_equals_brute_force_over_the_product_of_grids(own, time_of):
    front = sweep.compose(task(**own))
    found = np.unique(front.to_dataframe()[WHOLE].to_numpy(), axis=0)
    np.testing.assert_allclose(found, brute_force(time_of), rtol=1e-12)
    assert (np.diff(front["task_success"]) <= 0).all()


def test_each_point_carries_the_settings_of_its_roles():
    front = sweep.compose(task(worker={"calls": 4})).to_dataframe()
    grid = sweep.run(SHARED, model=MODELS["worker"], output_tokens=LENGTHS["worker"])
    chosen = {name: xr.DataArray(front[f"worker_{name}"].to_numpy()) for name in grid["cost"].dims}
    np.testing.assert_allclose(front["worker_time"], 4 * grid["latency"].sel(chosen), rtol=1e-6)


def test_goals_on_the_whole_pick_from_its_front():
    whole = sweep.compose(task()).to_dataframe()
    limit = whole["task_time"].median()
    best = sweep.compose(task(), minimize="task_cost", subject_to=f"task_time <= {limit:.9f} s")
    assert best["task_cost"][0] == whole.query("task_time <= @limit")["task_cost"].min()


def test_keywords_override_every_role_or_one():
    front = sweep.compose(task(), batch=[2, 16], critic_batch=[3, 9], worker_calls=2)
    assert set(front["planner_batch"].values) == set(front["worker_batch"].values) == {2, 16}
    assert set(front["critic_batch"].values) == {3, 9}
    assert front["worker_success"].max() == pytest.approx(0.364**2, rel=1e-5)  # published


def test_a_role_may_be_an_agent():
    agent = {"model": "Qwen3-8B", "hardware": "b200", "model_quality": 0.8, "task_steps": 5}
    front = sweep.compose(roles={"agent": agent | {"calls": 2, "shard": "tp1"}})
    assert front["task_success"].values == pytest.approx([0.8**10], rel=1e-5)


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"critic_subject_to": "ttft < 1 us"}, "Role critic: No configuration .* ttft < 1 us"),
        ({"subject_to": "task_time < 1 ms"}, "Nearest miss: task_time = .* planner_model="),
    ],
)
def test_no_answer_says_where_it_failed(keywords, reason, tmp_path):
    with pytest.warns(sweep.SweepWarning, match=reason):
        front = sweep.compose(task(), **keywords)
    front.to_netcdf(tmp_path / "front.nc")
    saved = xr.load_dataset(tmp_path / "front.nc")
    assert saved.sizes == {"point": 0}
    assert {"task_cost", "worker_model"} <= set(saved.variables)
    assert saved.attrs["no_answer"]


FILE = """\
[settings]
hardware = "b200"
batch = 4

[roles.planner]
model = "Qwen3-32B"
batch = 2

[roles.worker]
model = "Qwen3-8B"
"""


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("batch = -1", "line 11: batch: -1 is out of range"),
        ("calls = 0", "line 11: calls: 0 is out of range"),
        ("cals = 2", "line 11: cals: .*Did you mean 'calls'"),
        ("order = 'paralel'", "line 11: order: .*Did you mean 'parallel'"),
        ("subject_to = 'fast'", "line 11: subject_to: 'fast' is not a constraint"),
        ("[roles.critic]", "line 11: roles.critic: model is not set"),
        ("[rols.critic]", "line 11: rols: .*Did you mean 'roles'"),
        ("[goals]\nmaximize = 'task_cost'", "worse or an exact task_cost"),
        ("[goals]\nsubject_to = 'task_success <= 0.5'", "worse or an exact task_success"),
        ("[goals]\nsubject_to = 'ttft <= 1'", "role's own subject_to"),
    ],
)
def test_mistakes_in_a_file_are_placed(tmp_path, ending, message):
    (tmp_path / "task.toml").write_text(FILE + ending)
    with pytest.raises(sweep.SweepError, match=message):
        sweep.compose(tmp_path / "task.toml")


def test_missing_roles_and_stray_keywords_are_refused():
    with pytest.raises(sweep.SweepError, match=r"none is named.*\[roles.planner\]"):
        sweep.compose(model="Qwen3-8B")
    with pytest.raises(sweep.SweepError, match=r"worker_bacth: .*Did you mean 'batch'"):
        sweep.compose(task(), worker_bacth=2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["planner-and-workers", "council"])
def test_the_shipped_tasks_have_fronts(name):
    front = sweep.compose(shipped_grids()[name]).to_dataframe()
    assert front["task_success"].nunique() > 1
