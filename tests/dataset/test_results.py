import numpy as np

import sweep
from sweep.dataset.results import FUNCTIONS, RESULTS
from sweep.grid.units import UNITS

EVERY_FEATURE = {"model": "Qwen3-32B", "hardware": "h100-sxm", "task": "agent", "request_rate": 0.1}
EVERY_FEATURE["model_layers"] = 48
FORMULAS = {name: result for name, result in RESULTS.items() if result.needs not in FUNCTIONS}


def test_every_result_in_the_table_has_a_formula_and_a_known_unit():
    assert set(sweep.run(**EVERY_FEATURE).data_vars) == set(FORMULAS)
    assert {result.unit for result in RESULTS.values() if not result.flags} <= set(UNITS)


def test_what_cannot_run_has_no_times_rates_or_costs_but_keeps_its_sizes():
    ds = sweep.run(**EVERY_FEATURE | {"hardware": "l4", "shard": "tp1"})
    assert ds.status != 0
    for name, result in FORMULAS.items():
        if result.unit in ("s", "tokens/s", "$", "$/Mtok", "W", "J"):
            assert np.isnan(ds[name]), name
        elif result.unit == "bytes":
            assert np.isfinite(ds[name]), name
