import json
import warnings

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import sweep
from sweep.pareto import running_front as sifting
from sweep.pareto import stored

NAMES = "abcde"
VALUES = [0.0, 1.0, 2.0, 3.0, -1.0, 0.1, np.nan, np.inf, -np.inf]


def unbeaten_by_brute_force(frame, maximize, minimize, per=()):
    scores = np.hstack(
        [-frame[list(maximize)].to_numpy(float), frame[list(minimize)].to_numpy(float)]
    )
    keep = np.isfinite(scores).all(axis=1)
    frame, scores = frame[keep], scores[keep]
    keys = frame[list(per)].to_numpy(float)
    beats = (scores[:, None] <= scores).all(-1) & (scores[:, None] < scores).any(-1)
    return frame[~(beats & (keys[:, None] == keys).all(-1)).any(axis=0)]


def quietly(function, *args, **keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sweep.SweepWarning)
        return function(*args, **keywords)


@settings(max_examples=120)
@given(
    seed=st.integers(0, 2**32),
    shape=st.tuples(st.integers(1, 12), st.integers(1, 12), st.integers(1, 12)),
    objectives=st.integers(1, 5),
    block=st.sampled_from([40, 700, 2**18]),
    per=st.sampled_from([(), ("x",), ("z", "group")]),
    few_values=st.booleans(),
)
def test_a_front_equals_brute_force(seed, shape, objectives, block, per, few_values):
    random, sizes = np.random.default_rng(seed), dict(zip("xyz", shape, strict=True))

    def variable(values):
        dims = random.permutation(list("xyz"))[: random.choice([1, 2, 3, 3])].tolist()
        return dims, random.choice(values, [sizes[name] for name in dims])

    values = np.float32(VALUES if few_values else random.normal(size=500))
    ds = xr.Dataset({name: variable(values) for name in NAMES}, {n: range(sizes[n]) for n in sizes})
    ds = ds.assign(status=variable([0] * 9 + [2]), group=variable([1, 2]), cap=variable(range(9)))
    split = random.integers(objectives + 1)
    maximize, minimize = list(NAMES[:split]), list(NAMES[split:objectives])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stored, "BLOCK_POINTS", block)
        patch.setattr(sifting, "_FEW", 8)
        front = quietly(
            sweep.pareto, ds, maximize=maximize, minimize=minimize, subject_to="cap < 8", per=per
        )

    everything = ds.to_dataframe().reset_index().query("status == 0 and cap < 8")
    expected = unbeaten_by_brute_force(everything, maximize, minimize, per)
    found = front.to_dataframe()[expected.columns]
    np.testing.assert_array_equal(
        found.sort_values(list("xyz")).to_numpy(float),
        expected.sort_values(list("xyz")).to_numpy(float),
    )
    first = front["a"].values * (-1 if maximize else 1)
    assert (np.diff(first) >= 0).all()
    assert ("no_answer" in front.attrs) == expected.empty


@pytest.fixture
def points():
    return xr.Dataset(
        {
            "speed": ("point", np.float32([10, 20, 30, 40])),
            "cost": ("point", np.float32([1, 2, 3, 4])),
            "ttft": ("point", np.float32([0.009, 0.1, 0.3, np.nan])),
            "bottleneck": ("point", np.int8([1, 4, 4, 3])),
        },
        {
            "hardware": ("point", ["h100-sxm", "b200", "b200", "l4"]),
            "model": ("point", ["Qwen3-8B", "Qwen3-8B", "Qwen3-32B", "Qwen3-32B"]),
            "shard": ("point", ["tp1", "tp2-pp2", "tp1", "tp1"]),
            "hardware_price": ("point", ["0.5x", "1x", "2x", "10x"]),
            "batch": ("point", [64, 8, 2, 1]),
        },
    )


@pytest.mark.parametrize(
    ("limit", "speeds"),
    [
        ("ttft <= 0.1", [20, 10]),
        ("ttft < 100 ms", [10]),
        ("ttft >= 9 ms", [30, 20, 10]),
        ("TTFT == 0.3 s", [30]),
        ("ttft != 0.3", [20, 10]),
        ("ttft < 1e300", [30, 20, 10]),
        ("hardware == B200", [30, 20]),
        ("hardware = 'NVIDIA H100 SXM'", [10]),
        ("hardware != mi300x", [40, 30, 20, 10]),
        ("model == qwen/qwen3-32b", [40, 30]),
        ("shard == PP2 TP2", [20]),
        ("bottleneck != network", [40, 10]),
        ("hardware_price >= 2x", [40, 30]),
        ("batch > 1.5 and batch <= 8", [30, 20]),
    ],
)
def test_limits_as_users_spell_them(points, limit, speeds):
    assert sweep.pareto(points, subject_to=limit)["speed"].values.tolist() == speeds


@pytest.mark.parametrize(
    ("goals", "message"),
    [
        ({"maximize": "sped"}, "Did you mean 'speed'"),
        ({"maximize": "hardware"}, "holds names"),
        ({"maximize": "speed", "minimize": "Speed"}, "both maximised and minimised"),
        ({"minimize": "ttft_p95"}, "only with request_rate"),
        ({"subject_to": "hardware == b2000"}, "Did you mean 'b200'"),
        ({"subject_to": "hardware < b200"}, "no order"),
        ({"subject_to": "bottleneck != netwrk"}, "Did you mean 'network'"),
        ({"subject_to": "ttft < 2 GB"}, "not a unit"),
        ({"subject_to": "hardware_price < 2"}, "holds multiples"),
        ({"subject_to": "__import__('os')"}, "not a constraint"),
    ],
)
def test_bad_goals_are_named(points, goals, message):
    with pytest.raises(sweep.SweepError, match=message):
        sweep.pareto(points, **goals)


def test_a_setting_can_be_an_objective(points):
    assert sweep.pareto(points, maximize="batch")["speed"].values.tolist() == [10]
    assert sweep.pareto(points, maximize="hardware_price")["speed"].values.tolist() == [40]


def test_goals_are_recorded_and_used_again(points):
    front = sweep.pareto(points, minimize="cost", per="model")
    assert json.loads(front.attrs["sweep_grid"])["goals"] == {
        "minimize": ["cost"],
        "per": ["model"],
    }
    assert sweep.pareto(points.assign_attrs(front.attrs))["cost"].values.tolist() == [1, 3]


def test_quality_is_a_default_only_where_a_candidate_has_it(points):
    scored = points.assign(quality=("point", [np.nan, np.nan, 0.7, 0.6]))
    with pytest.warns(sweep.SweepWarning, match="leaves out Qwen3-8B, for want of a quality"):
        assert sweep.pareto(scored)["speed"].values.tolist() == [40, 30]
    assert sweep.pareto(scored, subject_to="cost <= 2")["speed"].values.tolist() == [20, 10]
    with pytest.warns(sweep.SweepWarning) as caught:
        sweep.pareto(scored, maximize="quality", subject_to="cost <= 2")
    assert "has a finite quality" in str(caught[-1].message)


def test_an_empty_front_names_the_last_limit_and_can_be_saved(points, tmp_path):
    with pytest.warns(sweep.SweepWarning, match="ttft <= 50 ms") as caught:
        front = sweep.pareto(points, subject_to=["speed >= 20", "ttft <= 50 ms", "cost < 0"])
    assert "Nearest miss: ttft = 0.1 s, at model=Qwen3-8B, hardware=b200" in front.no_answer
    assert str(caught[0].message) == front.no_answer
    front.to_netcdf(tmp_path / "empty.nc")
    saved = xr.load_dataset(tmp_path / "empty.nc")
    assert saved.sizes == {"point": 0}
    assert set(saved.variables) == set(points.variables)
    assert saved.status_counts[0] == saved.status_counts.sum() == 4


@pytest.mark.parametrize(
    ("status", "cause", "nearest"),
    [
        ([1, 1, 3, 1], "the weights do not fit", "batch=8"),
        ([1, 1, 2, 2], "the weights fit, but the cache does not", "batch=1"),
        ([3, 3, 5, 5], "cannot be split", "batch=64"),
    ],
)
def test_reasons_not_to_run_are_told_apart(points, status, cause, nearest):
    failing = points.assign(status=("point", status), memory_margin=("point", [-3, -1, -4, -2]))
    with pytest.warns(sweep.SweepWarning, match=f"{cause}.*{nearest}\\."):
        sweep.pareto(failing)


def test_a_file_is_read_a_block_at_a_time(tmp_path, monkeypatch):
    from xarray.backends.netCDF4_ import NetCDF4ArrayWrapper

    x, y, z = np.ogrid[:30, :30, :30]
    off_diagonal = abs(x - y) + abs(y - z)
    dims = ("x", "y", "z")
    grid = xr.Dataset({"a": (dims, x - 9 * off_diagonal), "b": (dims, x + 9 * off_diagonal)})
    grid.to_netcdf(tmp_path / "grid.nc")
    sizes, read = [], NetCDF4ArrayWrapper._getitem
    monkeypatch.setattr(stored, "BLOCK_POINTS", 900)
    monkeypatch.setattr(
        NetCDF4ArrayWrapper, "_getitem", lambda *key: sizes.append((got := read(*key)).size) or got
    )
    front = sweep.pareto(tmp_path / "grid.nc", maximize="a", minimize="b")
    assert front["z"].values.tolist() == list(range(29, -1, -1))
    assert max(sizes) == 900


def test_stacked_and_scalar_datasets_have_fronts():
    grid = xr.Dataset({"a": (("x", "y"), [[1, 5], [3, 2]])}, {"x": ["p", "q"], "y": [10, 20]})
    for ds in (grid.stack(both=["x", "y"]), grid.sel(x="p", y=20)):
        (row,) = sweep.pareto(ds, maximize="a").to_dataframe().to_dict("records")
        assert row == {"a": 5, "x": "p", "y": 20}


def test_a_front_past_the_limit_names_the_way_out(points, monkeypatch):
    monkeypatch.setattr(sifting, "MAX_FRONT", 3)
    with pytest.raises(sweep.SweepError, match=r"limit of 3 points.*thin"):
        sweep.pareto(points)
