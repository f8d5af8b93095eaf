import shutil
import subprocess
import sys
import zlib

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import sweep
from sweep import SweepError
from sweep.dataset import chunks, stores
from sweep.dataset.results import RESULTS
from tests.compute.harness import files_limited_to, reference, run_here

ENGINES = ["netcdf4", "h5netcdf"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("netcdf") / "résultat 1.nc"
    run_here(out=path).close()
    return path


@given(st.sampled_from(["status", "speed", "tp"]), array_shapes(min_dims=0), st.data())
def test_a_chunk_is_plain_shuffled_deflate_and_comes_back_bit_for_bit(name, shape, data):
    values = data.draw(arrays(RESULTS[name].dtype, shape))
    chunk = chunks.Chunk(name, (0,) * len(shape), chunks.compress(values))
    assert chunks.decompress(chunk, shape).tobytes() == values.tobytes()
    if shape:
        planes = [values.tobytes()[byte :: values.itemsize] for byte in range(values.itemsize)]
        assert zlib.decompress(chunk.data) == b"".join(planes)


@pytest.mark.parametrize("engine", ENGINES)
def test_plain_xarray_reads_the_file(path, engine):
    xr.testing.assert_identical(xr.load_dataset(path, engine=engine), reference())


@pytest.mark.skipif(not shutil.which("ncdump"), reason="needs ncdump")
def test_ncdump_reads_the_file(path):
    text = subprocess.check_output(["ncdump", "-s", path], text=True)
    assert 'speed:units = "tokens/s"' in text
    assert "speed:_DeflateLevel = 2" in text
    assert 'hardware = "h100-sxm", "b200"' in " ".join(text.split())
    first = text.rpartition(" speed =")[2].partition(",")[0]
    assert float(first) == pytest.approx(reference().speed.values.flat[0], rel=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_one_configuration_keeps_its_times_as_floats_and_its_title(tmp_path, engine):
    settings = {"title": "Café 速度", "model": "Qwen3-32B", "hardware": "b200"}
    written = sweep.run(settings, out=tmp_path / "r.nc", variables="ttft")
    result = xr.load_dataset(tmp_path / "r.nc", engine=engine, decode_timedelta=True)
    assert (result.ttft.dtype, result.ttft.units, result.title) == (np.float32, "s", "Café 速度")
    assert result.ttft == written.ttft == sweep.run(settings, variables="ttft").ttft > 0


@pytest.mark.parametrize("engine", ENGINES)
def test_results_and_fronts_can_be_saved_by_plain_xarray(tmp_path, engine):
    """Which refuses stacked dimensions, and attributes that are booleans, None or dicts."""
    front = sweep.pareto(reference(), maximize="speed", minimize="cost")
    for dataset in (reference(), front):
        dataset.to_netcdf(tmp_path / "r.nc", engine=engine)
        xr.testing.assert_equal(xr.load_dataset(tmp_path / "r.nc", engine=engine), dataset)


@pytest.mark.filterwarnings("ignore:String dimension")  # xarray says that it widens the labels
@pytest.mark.parametrize("engine", ENGINES)
def test_joined_files_are_saved_with_whole_labels(path, tmp_path, engine):
    longer = ["a100-sxm-80gb", "mi355x"]
    run_here(out=tmp_path / "more.nc", hardware=longer).close()
    parts = [xr.load_dataset(part, engine=engine) for part in (path, tmp_path / "more.nc")]
    xr.concat(parts, "hardware", data_vars="minimal").to_netcdf(tmp_path / "all.nc", engine=engine)
    joined = xr.load_dataset(tmp_path / "all.nc")
    assert joined.hardware.values.tolist() == ["h100-sxm", "b200", *longer]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("count", [0, 1, 2])
def test_points_come_back_as_they_were_saved(tmp_path, engine, count):
    labels = {"model": ("point", np.array(["modèles/小/config.json", "b"], object)), "shard": "tp2"}
    points = xr.Dataset({"speed": ("point", [1.0, np.nan])}, labels).isel(point=slice(count))
    stores.write_dataset(points, tmp_path / "r.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "r.nc", engine=engine), points)


OPEN_AGAIN = """
import sys, xarray as xr
for path in sys.argv[1:]:
    held = xr.open_dataset(path)
    for _ in range(20):
        xr.load_dataset(path)
        other = xr.open_dataset(path).load()
        held.close()
        held = other
        xr.load_dataset(path)
"""


def test_a_file_that_is_held_open_can_be_opened_again_and_again(path, tmp_path):
    """In a process of its own, since the failure is a crash."""
    stores.write_dataset(reference(), tmp_path / "copy.nc")
    subprocess.run([sys.executable, "-c", OPEN_AGAIN, path, tmp_path / "copy.nc"], check=True)


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_failed_save_keeps_the_earlier_file(tmp_path, share):
    out = tmp_path / "r.nc"
    stores.write_dataset(reference(), out)
    earlier = out.read_bytes()
    with files_limited_to(int(share * len(earlier))), pytest.raises(SweepError, match="intact"):
        stores.write_dataset(reference(), out)
    assert out.read_bytes() == earlier
    assert list(tmp_path.iterdir()) == [out]


def test_what_is_not_a_result_is_refused(path, tmp_path):
    (tmp_path / "cut.nc").write_bytes(path.read_bytes()[:5000])
    (tmp_path / "text.nc").write_text("speed,cost")
    stores.write_dataset(xr.Dataset(attrs={"sweep_format": 2}), tmp_path / "later.nc")
    causes = {
        "cut": "cannot be opened",
        "text": "not a NetCDF-4 file",
        "later": "a later version",
        "absent": "no such file",
    }
    for name, cause in causes.items():
        with pytest.raises(SweepError, match=cause):
            stores.open_result(tmp_path / f"{name}.nc")
