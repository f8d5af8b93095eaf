"""The README's front is one that could be deployed."""

import pytest

import sweep
from sweep.catalog.chips import find_chip
from sweep.grid.source import shipped_grids


@pytest.mark.slow
def test_the_main_front_launches_as_exported_at_listed_prices():
    front = sweep.pareto(sweep.run(shipped_grids()["fast-modes"]))
    points = front.to_dataframe()
    assert (points.launchable == 1).all()
    assert (points.decoding == "mtp").any() and (points.kv_precision == "fp8").any()
    assert not any("price" in find_chip(name).estimated for name in set(points.hardware))
    kinds = points.reset_index(drop=True).drop_duplicates(["model", "precision", "decoding"])
    for number in kinds.index:
        script = sweep.export(front.isel(point=number))
        assert "Not launchable" not in script and "DRAFT_CHECKPOINT" not in script
