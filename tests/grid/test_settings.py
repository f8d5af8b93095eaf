import jax
import numpy as np
import pytest

import sweep
from sweep.catalog.chip_ranges import CHIP_RANGES
from sweep.catalog.chips import NUMERIC_FIELDS, catalog_chips, define_chip
from sweep.dataset.selection import narrowed
from sweep.grid.assemble import configuration
from sweep.grid.choices import Choices
from sweep.grid.columns import crossed_columns
from sweep.grid.grid import load_grid
from sweep.grid.settings import SETTINGS
from sweep.grid.slips import likely_slip
from sweep.grid.units import quantity
from sweep.replay.scheduler.state import ROUTINGS

ONE = {"model": "Qwen3-32B", "hardware": "h100-sxm"}
# Every feature is on, so that each setting has something to change.
EVERYTHING = ONE | {
    "workload": "agent",
    "request_rate": 1,
    "batching": ["static-timed", "disaggregated"],
    "decoding": "draft",
    "offload": 0.5,
    "strategy": ["best-of-n", "parallel-distill-refine"],
    "task": "agent",
}
# Their words are the keys of a table in the catalogue, so none can be added alone.
FROM_THE_CATALOGUE = ("precision", "kv_precision", "engine")
# These reach the replay's scheduler or the bill, and no formula.
REPLAY_ONLY = (
    *("routing", "replicas", "prefill_replicas", "workload_scale"),
    *("api_input_price", "api_cached_price", "api_output_price"),
)


def numbers_of(**settings):
    grid = load_grid(EVERYTHING, settings)
    config = configuration(Choices(crossed_columns(grid.axes), grid.records, grid.calibration))
    leaves, structure = jax.tree.flatten(config)
    return structure, tuple(np.asarray(leaf, float).tobytes() for leaf in leaves)


@pytest.mark.parametrize(
    "name",
    [n for n, s in SETTINGS.items() if s.words and n not in FROM_THE_CATALOGUE + REPLAY_ONLY],
)
def test_no_word_of_a_setting_runs_as_another(name):
    # These mean the same as another word: by design, or since the physics prices them alike.
    synonyms = {"reasoning": ["auto"], "hardware_memory_kind": ["gddr", "lpddr", "ddr"]}
    words = [word for word in SETTINGS[name].words if word not in synonyms.get(name, [])]
    values = [*words, 0.25] if SETTINGS[name].numeric else words
    assert len({numbers_of(**{name: value}) for value in values}) == len(values)


@pytest.mark.parametrize(
    "name", [name for name, one in SETTINGS.items() if one.numeric and name not in REPLAY_ONLY]
)
def test_every_numeric_setting_reaches_the_physics(name):
    setting = SETTINGS[name]
    unit = "" if setting.unit == "1" else setting.unit
    low = max(setting.low, min(2, setting.high / 4))
    values = [f"{low} {unit}", f"{2 * low} {unit}"]
    routed = {"model": "Qwen3-30B-A3B"} if name.endswith("experts") else {}
    assert numbers_of(**routed, **{name: values[0]}) != numbers_of(**routed, **{name: values[1]})


def test_every_routing_is_one_that_the_scheduler_has():
    assert SETTINGS["routing"].words == ROUTINGS


@pytest.mark.parametrize("field", NUMERIC_FIELDS)
def test_a_chip_record_and_its_setting_have_one_range(field):
    setting = SETTINGS[f"hardware_{field}"]
    assert (setting.low, setting.high) == CHIP_RANGES[field]
    with pytest.raises(sweep.SweepError, match=f"{field}: .* It must be from"):
        define_chip("mine", {"like": "b200", field: 2.0 * setting.high})


@pytest.mark.parametrize(
    ("settings", "meant"),
    [
        ({"hardware_flops_fp8": 1979}, '"1979 TFLOP/s"'),
        ({"hardware_flops_bf16": 2.25e6}, "GFLOP/s"),
        ({"hardware_link_bandwidth": [1800, 3600]}, '"1800 GB/s"'),
        ({"hardware_host_bandwidth": "64"}, '"64 GB/s"'),
        ({"hardware_link_latency": 2}, '"2 us"'),
        ({"hardware_watts": 1.2}, '"1.2 kW"'),
        ({"hardware_price": 30_000}, "price to buy"),
        ({"host_cache": 512}, '"512 GB"'),
        ({"task_deadline": 800}, '"800 ms"'),
        ({"cached_tokens": 0.9}, "prefix_hit = 0.9"),
    ],
)
def test_a_slip_of_unit_is_warned_of_once_with_its_likely_meaning(settings, meant):
    with pytest.warns(sweep.SweepWarning, match=meant) as caught:
        load_grid(ONE, settings)
    assert len(caught) == 1


def test_slips_are_caught_in_a_chip_record_and_in_a_table():
    with pytest.warns(sweep.SweepWarning, match="1979 TFLOP/s"):
        load_grid({"hardware": {"mine": {"like": "b200", "flops_fp8": 1979}}})
    with pytest.warns(sweep.SweepWarning, match="prefix_hit") as caught:
        sweep.evaluate({"cached_tokens": [0.5, 0.7, 0.9]}, **ONE)
    assert len(caught) == 1


def test_real_figures_and_stated_units_are_no_slip():
    assert not [
        (chip.id, field)
        for chip in catalog_chips().values()
        for field in NUMERIC_FIELDS
        if likely_slip(SETTINGS[f"hardware_{field}"], getattr(chip, field))
    ]
    grid = load_grid(ONE, {"hardware_flops_fp8": [0, "1979 FLOP/s"]})
    assert grid.axes["hardware_flops_fp8"].labels == [0, 1979]


@pytest.mark.parametrize(
    ("text", "bytes_a_second"),
    [
        *((f"400 {bits}", 50e9) for bits in ("gbps", "Gbps", "GBPS", "Gb/s", "gbit/s")),
        *((f"400 {whole}", 400e9) for whole in ("GB/s", "gb/s", "GBps")),
        ("8 Kb/s", 1e3),
        ("8 KBps", 8e3),
        ("8 Gib/s", 2**30),
    ],
)
def test_bits_are_told_from_bytes(text, bytes_a_second):
    assert quantity(text, "bytes/s") == bytes_a_second


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("offload", [0, "auto"]),
        ("hardware_price", [1.5, "2x"]),
        ("request_rate", [None, 1]),
    ],
)
def test_an_axis_may_mix_numbers_and_words(tmp_path, name, values):
    fixed = ONE | {"shard": "tp2", "batch": 8}
    with sweep.run(**fixed, **{name: values}, out=tmp_path / "mixed.nc") as mixed:
        apart = [float(sweep.run(**fixed, **{name: value}).cost) for value in values]
        np.testing.assert_allclose(mixed.cost, apart, rtol=1e-5)
        np.testing.assert_allclose(sweep.run(mixed).cost, apart, rtol=1e-5)
        front = sweep.pareto(mixed, minimize="cost", per=name)
        assert front.sizes["point"] == np.isfinite(apart).sum()
        np.testing.assert_allclose(sweep.evaluate(front).cost, front.cost, rtol=1e-5)
        np.testing.assert_allclose(narrowed(mixed, {name: values[0]}).cost, apart[:1], rtol=1e-5)
