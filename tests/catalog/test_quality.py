import itertools
import subprocess
import sys

import pytest

from sweep.catalog.precisions import PRECISIONS
from sweep.catalog.quality import cache_loss, quality_constants, score_numbers, weight_loss
from sweep.errors import SweepError
from sweep.physics.outcomes.quality import kept_share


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


def test_rounding_again_to_another_narrow_format_costs_all_of_its_loss():
    for source, target in itertools.permutations(["int4", "nvfp4", "mxfp4", "q4_k_m"], 2):
        assert weight_loss(source, target) == weight_loss("bf16", target) > 0


def test_gguf_and_mlx_losses_follow_the_published_figures():
    ladder = ["q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0", "q3_k_m", "q2_k", "iq1_s"]
    losses = [weight_loss("bf16", name) for name in ladder]
    assert losses == sorted(set(losses))
    # MMLU-Pro of Qwen3-4B-Instruct-2507, from mlx-lm's BENCHMARKS.md.
    published = {"mlx-8bit": 63.85, "mlx-6bit": 63.53, "mlx-5bit": 62.38, "mlx-4bit": 60.72}
    for name, score in published.items():
        kept = kept_share(weight_loss("bf16", name), 0.0, 4e9, quality_constants())
        assert 64.05 * kept == pytest.approx(score, abs=1)
