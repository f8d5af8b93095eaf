"""Every view of the page equals `sweep.pareto` on the file, or is the command that does."""

import json
import shlex
from urllib.parse import urlencode

import numpy as np
import pytest
import xarray as xr

import sweep

pytestmark = pytest.mark.filterwarnings("ignore::sweep.SweepWarning")

SETTINGS = {
    "model": ["Qwen3-8B", "Qwen3-32B", "Qwen3-30B-A3B"],
    "hardware": ["h100-sxm", "b200", "mi355x"],
    "precision": ["bf16", "fp8"],
    "shard": ["tp1", "tp2", "tp4", "tp2-pp2"],
}
LIMIT = "ttft <= 0.1 s"
SIGNS = {"speed": 1, "cost": -1, "ttft": -1, "throughput": 1, "quality": 1, "energy": -1}
USUAL_AXES = [("speed", "cost"), ("speed", "cost"), ("ttft", "throughput"), ("quality", "cost")]
DRAWN = """() => currentView().shown.flatMap((series) => series.front).map(
    (point) => columns.filter((c) => c.setting).map((c) => c.levels[c.codes[point]]).join())"""


def random_view(random, ds):
    """The page's address, and the same view as arguments of `pareto`."""
    usual = USUAL_AXES[random.integers(len(USUAL_AXES))]
    axes = usual if random.random() < 0.75 else random.choice(list(SIGNS), 2, replace=False)
    per = random.choice(list(SETTINGS), random.integers(3), replace=False, p=[0.5, 0.3, 0.1, 0.1])
    limits = [LIMIT] * random.integers(2)
    address = [("x", axes[0]), ("y", axes[1]), ("per", ",".join(per)), ("limits", len(limits))]
    for name, labels in SETTINGS.items():
        if random.random() < 0.25:
            address.append((f"not.{name}", label := random.choice(labels)))
            limits.append(f"{name} != {label}")
    for name in (*axes, "chips", "batch", "latency"):
        if random.random() < 0.15:
            end, sign = [("min", ">="), ("max", "<=")][random.integers(2)]
            values = ds[name].values
            bound = float(random.choice(values[np.isfinite(values)]))
            address.append((f"{end}.{name}", bound))
            limits.append(f"{name} {sign} {bound}")
    goals = {
        "maximize": [name for name in axes if SIGNS[name] > 0],
        "minimize": [name for name in axes if SIGNS[name] < 0],
    }
    return urlencode(address), goals | {"per": list(per), "subject_to": limits}


def named(rows):
    return sorted(",".join(str(row[name]) for name in (*SETTINGS, "batch")) for row in rows)


@pytest.mark.parametrize("batches", [20, 1000], ids=["held whole", "held in part"])
def test_seeded_views_equal_pareto(visit, cli, batches):
    grid = {"settings": SETTINGS | {"batch": range(1, batches)}, "goals": {"subject_to": LIMIT}}
    sweep.run(grid, out="result.nc").close()
    page, ds = visit("result.nc"), xr.load_dataset("result.nc")
    random, by_command = np.random.default_rng(batches), 0
    for _ in range(30):
        address, goals = random_view(random, ds)
        page.evaluate("hash => (location.hash = hash, onhashchange())", address)
        expected = named(sweep.pareto(ds, **goals).to_dataframe().to_dict("records"))
        if page.is_visible("#chart"):
            assert sorted(page.evaluate(DRAWN)) == expected, address
            continue
        by_command += 1
        assert page.is_hidden("#points")
        words = shlex.split(page.text_content("#by-command pre"))
        assert named(json.loads(cli(shlex.join(words[1:]), "--format", "json").out)) == expected
    assert by_command == 0 if batches == 20 else 5 <= by_command <= 25
