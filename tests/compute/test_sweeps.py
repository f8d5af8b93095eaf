import pickle
import shutil
from types import SimpleNamespace

import h5py
import pytest
import xarray as xr

import sweep
from sweep import SweepError
from sweep.compute import capacity
from sweep.compute.progress import always_announcing
from sweep.dataset.stores import open_result
from tests.compute.harness import BLOCKS, GRID, files_limited_to, launches, reference, run_here

HUGE = {name: range(1, 3001) for name in ("batch", "input_tokens", "output_tokens")} | {
    "utilization": {"min": 0.1, "max": 1, "count": 50}
}
WAYS_OUT = r"out=.*variables=.*sweep search"


@pytest.fixture(params=["r.nc", "r.zarr"])
def out(request, tmp_path):
    return tmp_path / request.param


only_netcdf = pytest.mark.parametrize("out", ["r.nc"], indirect=True)


def interrupt(out, **changes):
    with launches(fail_from=20), pytest.raises(KeyboardInterrupt):
        run_here(out=out, **changes)


def test_a_file_equals_the_result_in_memory_and_nothing_else_is_left(out, capsys):
    result = run_here(out=out)
    assert not result.speed.variable._in_memory
    xr.testing.assert_identical(result, reference())
    assert list(out.parent.iterdir()) == [out]
    assert capsys.readouterr() == ("", "")


def test_the_size_is_announced(capsys):
    with always_announcing():
        run_here()
    # 2 × 2 × 47 × 24 points of one byte and two floats.
    assert capsys.readouterr().err == "4,512 configurations on cpu: about 40.6 kB in memory.\n"


def test_an_interrupted_run_is_no_result_and_resumes(out, capsys):
    interrupt(out)
    assert not out.exists()
    for path in (out, out.with_name(f"{out.name}.partial")):
        with pytest.raises(SweepError, match="has not finished"):
            open_result(path)
    with launches() as redone:
        result = run_here(out=out)
    assert 0 < len(redone) < BLOCKS
    assert f"Resuming {out}: {BLOCKS - len(redone)} block" in capsys.readouterr().err
    xr.testing.assert_identical(result, reference())


@pytest.mark.parametrize(
    "change", [{"batch": range(2, 49)}, {"hardware": ["b200", "h100-sxm"]}, {"hardware_price": 9}]
)
def test_a_changed_sweep_reuses_no_block(out, change, capsys):
    interrupt(out)
    with launches() as redone:
        result = run_here(out=out, **change)
    assert sorted(redone) == list(range(BLOCKS))
    assert "afresh" in capsys.readouterr().err
    xr.testing.assert_identical(result, run_here(**change))


@only_netcdf
def test_a_reader_keeps_the_old_result_while_a_new_one_replaces_it(out):
    old = run_here(out=out)
    new = run_here(out=out, batch=range(2, 49))
    xr.testing.assert_identical(old, reference())
    xr.testing.assert_identical(new, run_here(batch=range(2, 49)))


@only_netcdf
def test_dask_tells_the_old_result_from_the_one_that_replaced_it(out):
    old = run_here(out=out, hardware_price=2)
    new = run_here(out=out, hardware_price=6)
    ratio = (new.cost.chunk() / old.cost.chunk()).compute()
    assert [float(ratio.min()), float(ratio.max())] == pytest.approx([3, 3], rel=1e-5)


@pytest.mark.parametrize("between", ["nothing", "close", "pickle"])
def test_an_open_result_never_shows_the_values_of_a_later_run(out, between):
    old = run_here(out=out)
    if between == "close":
        old.close()
    elif between == "pickle":
        old = pickle.loads(pickle.dumps(old))
        old.close()
    run_here(out=out, hardware_price=9).close()
    if between == "nothing" and out.suffix == ".nc":
        xr.testing.assert_identical(old, reference())
    else:
        with pytest.raises(SweepError, match="replaced or removed since this dataset was opened"):
            old.cost.load()


@only_netcdf
@pytest.mark.parametrize("share", [0.1, 0.9, 0.99])
def test_a_failed_write_keeps_the_earlier_file_and_the_blocks(out, share):
    run_here(out=out).close()
    earlier = out.read_bytes()
    with files_limited_to(int(share * len(earlier))), pytest.raises(SweepError) as refusal:
        run_here(out=out)
    assert "cannot be written (File too large)" in str(refusal.value)
    assert out.read_bytes() == earlier
    with launches() as redone:
        xr.testing.assert_identical(run_here(out=out), reference())
    assert len(redone) == {0.1: BLOCKS, 0.99: 0}.get(share, len(redone))
    assert share < 0.9 or len(redone) < BLOCKS / 2


def test_chunks_that_a_power_cut_damaged_are_redone(out):
    interrupt(out)
    (scratch,) = out.parent.glob("*.partial-*")
    victim = scratch if scratch.is_file() else scratch / "store" / "cost" / "0.0.0.0"
    data = victim.read_bytes()
    victim.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with launches() as redone:
        xr.testing.assert_identical(run_here(out=out), reference())
    assert BLOCKS - 20 < len(redone) < BLOCKS


def test_what_fits_nowhere_is_refused_before_any_block(out):
    with launches() as computed:
        with pytest.raises(SweepError, match=f"5,400,000,000,000 conf.*TB of memory.*{WAYS_OUT}"):
            run_here(**HUGE)
        with pytest.raises(SweepError, match=f"TB before compression.*disk has.*{WAYS_OUT}"):
            run_here(out=out, **HUGE)
    assert computed == []
    assert list(out.parent.iterdir()) == []


@only_netcdf
def test_the_disk_must_hold_the_compressed_blocks(out, monkeypatch):
    def leave_free(nbytes):
        free = nbytes + capacity.FILE_OVERHEAD
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))

    with run_here(out=out) as result:
        raw = sum(variable.nbytes for variable in result.values())
    with h5py.File(out) as file:
        stored = sum(file[name].id.get_storage_size() for name in result)
    assert 1.1 * stored < raw
    leave_free(0.8 * stored)
    with pytest.raises(SweepError, match=f"takes about.*{WAYS_OUT}"):
        run_here(out=out)
    leave_free(1.1 * stored)
    xr.testing.assert_identical(run_here(out=out), reference())


def test_a_link_keeps_pointing_at_the_result(out):
    link = out.with_stem("latest")
    link.symlink_to(out)
    run_here(out=link)
    assert link.is_symlink()
    xr.testing.assert_identical(open_result(out), reference())


def test_outputs_that_cannot_be_are_refused(tmp_path):
    grid = tmp_path / "grid.toml"
    grid.write_text('title = "mine"')
    causes = {
        grid: "the grid itself",
        tmp_path: "not a file",
        grid / "r.nc": "cannot be written",
        tmp_path / ("r" * 300): "cannot be written",
        "": "Name a file",
        True: "Name a file",
    }
    for out, cause in causes.items():
        with pytest.raises(SweepError, match=cause):
            sweep.run(grid, out=out, **GRID)
    assert grid.read_text() == 'title = "mine"'
