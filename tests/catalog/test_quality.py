import itertools
import subprocess
import sys

import pytest

from sweep.catalog.precisions import PRECISIONS
from sweep.catalog.quality import cache_loss, score_numbers, weight_loss
from sweep.errors import SweepError


def test_an_unknown_score_is_flagged_and_finite():
    assert score_numbers("Qwen/Qwen3-32B", "gpqa-diamond", "auto") == (0.684, 1, 0.25)
    unknown = score_numbers("me/mine", "aime-2024", "auto")
    assert (unknown.known, unknown.chance) == (0, 0)
    assert 0 < unknown.value < 1


@pytest.mark.parametrize("native", ["fp32", "bf16", "fp8", "int8", "int4", "nvfp4", "mxfp4"])
def test_no_format_raises_a_score(native):
    assert weight_loss(native, "native") == weight_loss(native, native) == 0
    assert weight_loss(native, "bf16") == 0
    assert min(weight_loss(native, precision) for precision in PRECISIONS) == 0


def test_fewer_bits_lose_more():
    for eight, four in itertools.product(["fp8", "int8"], ["int4", "nvfp4", "mxfp4"]):
        assert 0 < weight_loss("bf16", eight) < weight_loss("bf16", four)
        assert 0 < weight_loss(eight, four) < weight_loss("bf16", four)
        assert weight_loss(four, eight) == 0
        assert 0 == cache_loss("fp16") < cache_loss(eight) < cache_loss("int4")


def test_an_unknown_format_is_refused():
    with pytest.raises(SweepError, match="unknown kv_precision 'mxfp4'"):
        cache_loss("mxfp4")


def test_the_catalogue_loads_without_jax():
    modules = "sweep.catalog.chips, sweep.catalog.prices, sweep.catalog.quality"
    code = f"import sys, {modules}; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
