"""A damaged result is refused. It never gives a traceback, or other values."""

import shutil

import pytest
import xarray as xr

import sweep
from sweep import SweepError
from sweep.dataset.stores import open_result
from tests.compute.harness import reference, run_here

PAGE = 4096


def zeroed(data, start):
    return data[:start] + bytes(len(data[start : start + PAGE])) + data[start + PAGE :]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["grid", "front"])
def test_a_page_of_zeros_anywhere_is_refused_or_harmless(tmp_path, kind):
    path = tmp_path / "r.nc"
    if kind == "grid":
        run_here(out=path).close()
    else:
        sweep.search(reference(), out=path, maximize="speed", minimize="cost")
    whole, expected, refused = path.read_bytes(), xr.load_dataset(path), 0
    starts = range(0, len(whole), 1500)
    for start in starts:
        damaged = tmp_path / f"{start}.nc"
        damaged.write_bytes(zeroed(whole, start))
        try:
            with open_result(damaged) as result:
                xr.testing.assert_identical(result.load(), expected)
        except SweepError:
            refused += 1
    assert refused > len(starts) / 2


@pytest.mark.parametrize(
    "command", ["pareto", "report", "explain --point 0", "export --point 0", "evaluate", "run"]
)
def test_every_command_says_that_the_result_is_damaged(tmp_path, monkeypatch, cli, command):
    monkeypatch.chdir(tmp_path)
    run_here(out="r.nc").close()
    data = (tmp_path / "r.nc").read_bytes()
    # `run` and `evaluate` read only the labels, which come first. The others read the values.
    start = 2 * PAGE if command in ("run", "evaluate") else len(data) - 2 * PAGE
    (tmp_path / "r.nc").write_bytes(zeroed(data, start))
    status, _, errors = cli(f"{command} r.nc")
    assert (status, errors.count("\n")) == (2, 1)
    assert "r.nc: damaged" in errors


@pytest.mark.parametrize("harm", ["removed", "zeroed", "labels removed"])
def test_a_zarr_store_that_lacks_a_sound_chunk_is_refused(tmp_path, harm):
    store = tmp_path / "r.zarr"
    run_here(out=store).close()
    chunk = store / "cost" / "1.0.2.0"
    if harm == "removed":
        chunk.unlink()
    elif harm == "zeroed":
        chunk.write_bytes(zeroed(chunk.read_bytes(), 100))
    else:
        shutil.rmtree(store / "batch")
    with pytest.raises(SweepError, match=r"r\.zarr: damaged"):
        sweep.pareto(store, maximize="speed", minimize="cost")
