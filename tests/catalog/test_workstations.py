"""Machines that people own: the catalogue's, and the one that sweep runs on."""

import csv
import json

import pytest

import sweep
from sweep.catalog import local
from sweep.catalog.chips import find_chip, in_catalog
from sweep.errors import SweepError, SweepWarning

GIB = 2**30
COLUMNS = {
    "memory": "memory_bytes",
    "memory_bandwidth": "memory_bandwidth_bytes_per_s",
    "flops_bf16": "flops_bf16",
    "watts": "watts",
}


def test_the_chips_match_the_fact_sheet(shared):
    with (shared / "hardware" / "workstation.csv").open() as file:
        rows = {row["id"]: row for row in csv.DictReader(file)}
    assert [name for name in rows if not in_catalog(name)] == ["cpu-ryzen-7840hs"]
    for name in rows.keys() - {"cpu-ryzen-7840hs", "rtx-pro-6000-max-q"}:
        chip = find_chip(name)
        assert chip.price_kind == "owned"
        for field, column in COLUMNS.items():
            if rows[name][column]:
                assert getattr(chip, field) == pytest.approx(float(rows[name][column])), name
            else:
                assert field in chip.estimated, name


def test_an_owned_price_is_the_purchase_over_three_years_and_the_power():
    chip = find_chip("m4-max-40core")
    assert chip.price == pytest.approx(5000 / (3 * 8766 * 0.7) + 0.12 * 0.10, abs=1e-4)
    assert "$5,000" in chip.price_basis


def test_a_mac_gives_its_gpu_what_metal_reports():
    found = sweep.run(
        model="Qwen3-8B", hardware="m4-max-40core", precision=["q4_k_m", "mlx-4bit"],
        hardware_memory=["16 GiB", "128 GiB"],
    )  # fmt: skip
    usable = (found.weight_memory + found.kv_budget).transpose("precision", ...).values / GIB
    assert usable.ravel() == pytest.approx([11.84, 107.52] * 2, rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "engine"),
    [
        ({"hardware": "rtx-4090"}, "vllm"),
        ({"hardware": "rtx-4090", "precision": "Q4_K_M"}, "llama.cpp"),
        ({"hardware": "rtx-4090", "kv_precision": "q8_0"}, "llama.cpp"),
        ({"hardware": "rtx-4090", "offload_kind": "layers"}, "llama.cpp"),
        ({"hardware": "m4-max-40core"}, "llama.cpp"),
        ({"hardware": "m4-max-40core", "precision": "mlx-4bit"}, "mlx"),
        ({"hardware": "strix-halo"}, "llama.cpp"),
        ({"hardware": "cpu-epyc-9355"}, "llama.cpp"),
    ],
)
def test_auto_follows_the_format_and_then_the_chip(settings, engine):
    found = sweep.run(model="Qwen3-8B", engine=["auto", engine], **settings)
    assert found.tpot[0] == found.tpot[1]


def test_auto_follows_the_format_along_an_axis():
    point = {"model": "Qwen3-8B", "hardware": "rtx-4090"}
    alone = [float(sweep.run(**point, precision=one).tpot) for one in ("fp8", "q8_0")]
    assert sweep.run(**point, precision=["fp8", "q8_0"]).tpot.values == pytest.approx(alone)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Make the system's tools print these texts, on a host with 8 cores and 64 GiB."""

    def describe(**printed):
        monkeypatch.setattr(
            local, "_output", lambda tool, *_: printed.get(tool.replace("-", "_"), "")
        )

    monkeypatch.setattr(local, "_DRM", tmp_path)
    monkeypatch.setattr(local, "_cpu", lambda: local.Cpu(8, 64.0 * GIB, 80e9, 1e12))
    describe()
    local._described.cache_clear()
    yield describe
    local._described.cache_clear()


def found_chip(notice):
    with pytest.warns(SweepWarning, match=notice):
        return local.local_chip()


def test_local_finds_nvidia_cards_and_their_host(machine):
    machine(nvidia_smi="NVIDIA GeForce RTX 5060 Ti, 8151\n" * 2)
    chip = found_chip("2 × rtx-5060-ti .* hardware_host_memory_bandwidth .* could not be found")
    assert (chip.memory, chip.memory_bandwidth, chip.host_memory) == (8151 * 2**20, 448e9, 64 * GIB)


def test_local_finds_a_mac(machine):
    gpu = {"sppci_model": "Apple M4 Max", "sppci_cores": "40"}
    machine(system_profiler=json.dumps({"SPDisplaysDataType": [gpu]}))
    chip = found_chip("m4-max-40core with 64.0 GiB of unified memory")
    assert (chip.memory, chip.memory_bandwidth) == (64 * GIB, 546e9)


def test_local_finds_a_radeon(machine, tmp_path):
    (folder := tmp_path / "card1" / "device").mkdir(parents=True)
    files = {"vendor": "0x1002", "device": "0x744c", "mem_info_vram_total": 25753026560}
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")
    assert found_chip("rx-7900-xtx").memory == 25753026560


def test_local_does_not_guess_at_an_unknown_card(machine):
    machine(nvidia_smi="NVIDIA GeForce RTX 4090 Laptop GPU, 16376\n")
    with pytest.raises(
        SweepError, match=r"RTX 4090 Laptop GPU.* 16.0 GiB.*hardware_memory_bandwidth"
    ):
        sweep.run(model="Qwen3-8B", hardware="local")


def test_a_result_keeps_the_machine_that_it_was_made_on(machine, tmp_path):
    grid = {"hardware": {"local": {"memory_bandwidth": "40 GB/s"}}}
    with pytest.warns(SweepWarning, match="a CPU with 8 cores"):
        first = sweep.run(grid, model="Qwen3-8B", hardware="local", out=tmp_path / "mine.nc")
    assert float(first.tpot) > 15e9 / 40e9
    machine(nvidia_smi="NVIDIA GeForce RTX 4090, 24564\n")
    local._described.cache_clear()
    assert float(sweep.run(tmp_path / "mine.nc").tpot) == float(first.tpot)
    first.close()
