import shutil

import numpy as np
import pytest

import sweep
from sweep.dataset.labels import grid_dataset
from sweep.grid.grid import load_grid

NAN = np.nan


@pytest.fixture(scope="session")
def small():
    """On h100-sxm batch 4 beats batch 2; on b200 batch 8 cannot run, and batch 4 starts late."""
    grid = {
        "title": "Two chips",
        "settings": {"model": "Qwen3-32B", "hardware": ["h100-sxm", "b200"], "batch": [1, 2, 4, 8]},
        "hardware": {"b200": {"price": 7.25}},
        "goals": {"subject_to": "ttft <= 1 s"},
    }
    figures = {
        "status": [[0, 0, 0, 0], [0, 0, 0, 2]],
        "speed": [[100, 70, 80, 40], [200, 150, 90, NAN]],
        "cost": [[8, 5, 4, 1], [9, 6, 2, NAN]],
        "ttft": [[0.1, 0.2, 0.3, 0.4], [0.1, 0.2, 3, NAN]],
        "quality": np.full((2, 4), 0.625),
        "uncertainty": np.full((2, 4), 0.25),
        "bottleneck": [[1, 1, 1, 3], [1, 1, 6, 0]],
    }
    flags = ("status", "bottleneck")
    arrays = {n: np.array(v, "int8" if n in flags else "float32") for n, v in figures.items()}
    return grid_dataset(load_grid(grid), arrays, dict.fromkeys(arrays, ("hardware", "batch")))


@pytest.fixture(scope="session")
def large():
    """Random figures over several blocks, too many for the page to hold."""
    settings = {
        "model": "Qwen3-32B",
        "hardware": ["h100-sxm", "b200", "mi355x"],
        "batch": range(1, 401),
        "cached_tokens": range(400),
    }
    goals = {"maximize": "speed", "minimize": "ttft", "subject_to": "ttft <= 1 s"}
    grid = load_grid({"goals": goals}, settings)
    random = np.random.default_rng(0)
    status = random.choice(np.array([0, 1, 2], "int8"), grid.shape, p=[0.7, 0.2, 0.1])
    arrays = {"status": status} | {
        name: np.where(status, NAN, random.lognormal(size=grid.shape)).astype("float32")
        for name in ("speed", "cost", "ttft")
    }
    return grid_dataset(grid, arrays, dict.fromkeys(arrays, grid.dimensions))


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Open the report of a dataset. Any request or script error fails the test."""
    page = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)
    page.set_default_timeout(90_000)
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith(("file:", "blob:")) or faults.append(sent))

    def opened(ds):
        page.goto(sweep.report(ds, tmp_path / "é report.html").as_uri())
        return page

    yield opened
    page.close()
    assert not faults
