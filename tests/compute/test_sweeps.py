import shutil
from types import SimpleNamespace

import h5py
import pytest
import xarray as xr

import sweep
from sweep import SweepError
from sweep.compute import capacity
from sweep.compute.progress import always_announcing
from sweep.dataset.netcdf import open_result
from tests.compute.harness import BLOCKS, GRID, files_limited_to, launches, reference, run_here

HUGE = {name: range(1, 3001) for name in ("batch", "input_tokens", "output_tokens")} | {
    "utilization": {"min": 0.1, "max": 1, "count": 50}
}
WAYS_OUT = r"out=.*variables=.*sweep search"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "r.nc"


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
    assert capsys.readouterr().err == "4,512 configurations: about 40.6 kB in memory.\n"


def test_an_interrupted_run_is_no_result_and_resumes(out, capsys):
    interrupt(out)
    assert not out.exists()
    for path in (out, out.with_name("r.nc.partial")):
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


def test_a_reader_keeps_the_old_result_while_a_new_one_replaces_it(out):
    old = run_here(out=out)
    new = run_here(out=out, batch=range(2, 49))
    xr.testing.assert_identical(old, reference())
    xr.testing.assert_identical(new, run_here(batch=range(2, 49)))


def test_dask_tells_the_old_result_from_the_one_that_replaced_it(out):
    old = run_here(out=out, hardware_price=2)
    new = run_here(out=out, hardware_price=6)
    ratio = (new.cost.chunk() / old.cost.chunk()).compute()
    assert [float(ratio.min()), float(ratio.max())] == pytest.approx([3, 3], rel=1e-5)


@pytest.mark.parametrize("share", [0.1, 0.6, 0.9, 0.99])
def test_a_failed_write_keeps_the_earlier_file_and_the_blocks(out, share):
    run_here(out=out).close()
    earlier = out.read_bytes()
    with files_limited_to(int(share * len(earlier))), pytest.raises(SweepError) as refusal:
        run_here(out=out)
    assert "cannot be written (File too large)" in str(refusal.value)
    assert out.read_bytes() == earlier
    with launches() as redone:
        xr.testing.assert_identical(run_here(out=out), reference())
    assert len(redone) < BLOCKS if share == 0.1 else redone == []


def test_what_fits_nowhere_is_refused_before_any_block(out):
    with launches() as computed:
        with pytest.raises(SweepError, match=f"5,400,000,000,000 conf.*TB of memory.*{WAYS_OUT}"):
            run_here(**HUGE)
        with pytest.raises(SweepError, match=f"TB before compression.*disk has.*{WAYS_OUT}"):
            run_here(out=out, **HUGE)
    assert computed == []
    assert list(out.parent.iterdir()) == []


def test_the_disk_must_hold_the_compressed_blocks_twice(out, monkeypatch):
    def leave_free(nbytes):
        free = nbytes + capacity.FILE_OVERHEAD
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))

    with run_here(out=out) as result:
        raw = sum(variable.nbytes for variable in result.values())
    with h5py.File(out) as file:
        stored = sum(file[name].id.get_storage_size() for name in result)
    assert 1.1 * stored < raw
    leave_free(1.6 * stored)
    with pytest.raises(SweepError, match=f"takes about.*{WAYS_OUT}"):
        run_here(out=out)
    leave_free(2.2 * stored)
    xr.testing.assert_identical(run_here(out=out), reference())


def test_a_link_keeps_pointing_at_the_result(out):
    link = out.with_name("latest.nc")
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
