import csv
import json

import pytest

from sweep.catalog.chips import (
    NUMERIC_FIELDS,
    SERVER_HOST,
    catalog_chips,
    define_chip,
    find_chip,
    in_catalog,
    parent_chip,
)
from sweep.errors import SweepError

SCRATCH = {"memory": 1e11, "memory_bandwidth": 5e12, "flops_bf16": 1e15, "price": 2}
COLUMNS = {
    "memory": "memory_bytes",
    "memory_bandwidth": "memory_bandwidth_bytes_per_s",
    "flops_bf16": "flops_bf16",
    "flops_fp8": "flops_fp8",
    "flops_int8": "ops_int8",
    "flops_fp4": "flops_fp4",
    "domain_chips": "domain_chips",
    "link_bandwidth": "link_bytes_per_s",
    "link_latency": "link_latency_s",
    "network_bandwidth": "network_bytes_per_s",
    "network_latency": "network_latency_s",
    "host_bandwidth": "host_link_bytes_per_s",
    "watts": "watts",
    "wall_watts": "all_in_watts",
    "price": "usd_per_hour",
}


def test_every_chip_matches_the_fact_sheet(shared):
    with (shared / "hardware" / "hardware.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 38
    for row in rows:
        chip = catalog_chips()[row["id"]]
        if chip.id == "rtx-pro-6000":  # the sheet has the workstation edition's bandwidth
            row["memory_bandwidth_bytes_per_s"] = 1597e9
        for field, column in COLUMNS.items():
            assert getattr(chip, field) == float(row[column] or 0), (chip.id, field)
            assert (field in chip.estimated) == (column in row["estimated_fields"].split(";"))


def test_every_figure_has_a_source_or_is_marked_as_estimated():
    for chip in catalog_chips().values():
        credited = {name for line in chip.sources for name in line.split(":")[0].split(", ")}
        filled = {name for name in (*NUMERIC_FIELDS, "owned_price") if getattr(chip, name)}
        assert filled <= credited | set(chip.estimated), chip.id
        assert chip.price_basis


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("H100 SXM", "h100-sxm"),
        ("h100_sxm", "h100-sxm"),
        (" NVIDIA H100 SXM ", "h100-sxm"),
        ("RTX4090", "rtx-4090"),
        ("H20", "h20"),
        ("Google TPU v5e", "tpu-v5e"),
        ("rtx-pro-6000-server", "rtx-pro-6000"),
        ("RTX PRO 6000 Max-Q", "rtx-pro-6000-max-q"),
    ],
)
def test_names_read_however_they_are_typed(typed, meant):
    assert in_catalog(typed)
    assert find_chip(typed).id == meant


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("h100", "Did you mean 'h100-sxm' or 'h100-pcie' or 'h100-nvl'"),
        ("mi335x", "Did you mean .*'mi355x'"),
        ("abacus", "sweep list"),
        ("", "sweep list"),
    ],
)
def test_an_unknown_name_gets_advice(typed, advice):
    assert not in_catalog(typed)
    with pytest.raises(SweepError, match=advice):
        find_chip(typed)


def test_words_become_flags():
    assert find_chip("groq-lpu").numbers()[-4:] == (1, 1, 0, 0)
    assert find_chip("tpu-v4").numbers()[-4:] == (0, 0, 1, 0)
    assert find_chip("l4").numbers()[-4:] == (0, 0, 0, 1)


def test_a_chip_like_another_changes_only_what_is_given():
    table = {"like": "B200", "memory_bandwidth": 12e12, "link_latency": 1e-6}
    chip, b200 = define_chip("next-chip", table), find_chip("b200")
    assert parent_chip("next-chip", table) == b200
    assert (chip.id, chip.like, chip.family) == ("next-chip", "b200", "blackwell")
    assert chip.numbers() == b200.numbers()._replace(memory_bandwidth=12e12, link_latency=1e-6)
    assert chip.estimated == ("network_latency", *SERVER_HOST)


def test_a_catalogue_name_changes_that_chip():
    chip = define_chip("H100 SXM", {"price": 2, "watts": 350})
    assert (chip.id, chip.price, chip.price_kind, chip.owned_price) == ("h100-sxm", 2, "given", 0)
    assert chip.wall_watts == 1730 / 2
    assert define_chip("h100-sxm", {"watts": 350, "wall_watts": 900}).wall_watts == 900
    assert find_chip("h100-sxm").price == 3.95


def test_a_chip_from_scratch_marks_its_defaults():
    chip = define_chip("mine", SCRATCH | {"domain_chips": 16})
    assert parent_chip("mine", SCRATCH) is None
    assert (chip.domain_chips, chip.link_bandwidth, chip.flops_fp8) == (16, 450e9, 0)
    assert {"link_bandwidth", "watts"} <= set(chip.estimated)
    assert not {"domain_chips", *SCRATCH} & set(chip.estimated)


def test_an_sram_chip_from_scratch_takes_time_over_a_layer():
    assert define_chip("mine", SCRATCH).layer_latency == 0
    assert define_chip("mine", SCRATCH | {"memory_kind": "SRAM"}).layer_latency > 1e-5


def test_a_dumped_record_comes_back_as_it_was():
    defined = [define_chip("mine", SCRATCH), define_chip("next", {"like": "b200", "watts": 1})]
    for chip in [*catalog_chips().values(), *defined]:
        assert {define_chip(chip.id, json.loads(chip.model_dump_json()))} == {chip}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"memory": 1e11}, "needs memory_bandwidth, flops_bf16, price"),
        ({"like": "b200", "memory_bandwith": 1}, "Did you mean 'memory_bandwidth'"),
        ({"like": "b2000"}, "like: unknown hardware 'b2000'. Did you mean 'b200'"),
        ({"like": 200}, "like: 200 is not a name"),
        ({"like": "b200", "memory": 0}, "memory: 0 .* from 1e.06"),
        ({"like": "b200", "memory": 1e40}, r"memory: 1e\+40 .* to 1e.16"),
        ({"like": "b200", "price": float("nan")}, "price: nan"),
        ({"like": "b200", "watts": True}, "watts: True .* number"),
        ({"like": "b200", "watts": "many"}, "watts: 'many' .* number"),
        ({"like": "b200", "domain_chips": 2.5}, "domain_chips: 2.5 .* whole number"),
        ({"like": "b200", "memory_kind": "tape"}, "memory_kind: 'tape' .* 'sram'"),
        ({"like": "b200", "wall_watts": 500}, "wall_watts: 500 is below"),
    ],
)
def test_a_bad_table_names_the_key(table, message):
    with pytest.raises(SweepError, match=message):
        define_chip("mine", table)
