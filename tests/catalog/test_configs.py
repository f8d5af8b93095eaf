"""Configs against counts that transformers gave, and against the makers' published totals."""

import csv
import json
import warnings
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweep.catalog.architecture import Architecture
from sweep.catalog.configs.keys import SPELLINGS
from sweep.catalog.configs.reader import read_config
from sweep.catalog.drafts import mtp_draft
from sweep.catalog.models import find_model
from sweep.catalog.storage import weight_formats
from sweep.errors import SweepError, SweepWarning

LLAMA = {
    "model_type": "llama",
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "intermediate_size": 14336,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
    "hidden_act": "silu",
}
LLAMA_PARAMETERS = 8_030_261_248
PARTS = "embedding attention key_value attention_copied mlp shared_experts routed_experts small"


def read(config):
    return read_config(config, id="mine", label="mine")


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def cache_bytes(model, tokens):
    numbers = model.numbers()
    growing = sum(c.elements * min(tokens / c.stride, c.window) for c in numbers.caches)
    return 2 * (numbers.state + growing)


def test_every_config_matches_transformers_and_its_catalogue_record(shared):
    truths = rows(shared / "models" / "models.csv")
    assert len(truths) == 66
    for row in truths:
        model = find_model(row["file"], shared / "models")
        numbers = model.numbers()
        stored = sum(getattr(numbers, part) for part in PARTS.split())
        assert stored + numbers.head * (1 - numbers.tied) == model.parameters
        found = {
            "parameters": model.parameters,
            "active_parameters": model.active_parameters,
            "kv_bytes_per_sequence_1024": cache_bytes(model, 1024),
            "kv_bytes_per_sequence_32768": cache_bytes(model, 32768),
            "state_bytes_per_sequence": 2 * numbers.state,
            "layers": numbers.layers,
            "max_context": numbers.max_context,
        }
        assert found == pytest.approx({k: int(row[k]) for k in found}, rel=1e-4), row["id"]
        record = find_model(row["id"], shared)
        assert record.id == row["id"]
        assert_is_read_from(record, model)


def assert_is_read_from(record, model):
    """A record may know from the Hub's totals what its config does not say."""
    beyond_config = {
        "Qwen3-0.6B": "head_saved_twice",
        "Qwen3-Coder-Next": "mtp_layers",
        "MiniMax-M3": "mtp_layers",
        "Qwen3.5-2B": "tower_parameters",
        "Llama-4-Maverick-17B-128E-Instruct": "tower_parameters",
    }
    own = {"id", "label", "source", beyond_config.get(record.label, "id")}
    assert record.model_dump(exclude=own) == model.model_dump(exclude=own)


def test_newer_models_add_up_to_their_published_totals(shared):
    listed = rows(shared / "models" / "newer.csv")
    assert len(listed) == 40
    for row in listed:
        record = find_model(row["id"], shared)
        assert record.id == row["id"]
        if row["file"]:
            assert_is_read_from(record, find_model(row["file"], shared / "models"))
        if row["published_parameters"].isdigit() and "twice" not in row["notes"]:
            # The Hub's total also counts towers, and MTP layers with or without their own tables.
            beyond = int(row["published_parameters"]) - record.parameters - record.tower_parameters
            most = max(record.mtp_layers, 1) * mtp_draft(record).parameters
            slack = 0.015 * record.parameters  # the towers are estimates
            assert -slack < beyond < slack + most * (record.mtp_layers > 0), row["id"]


NVFP4, INT4 = 9 / 16, (4 + 20 / 128) / 8
# Bytes of a weight in attention, the shared experts or MLP, and the routed experts.
QUANTISED = {
    "TheBloke/Llama-2-7B-AWQ": ("int4", INT4, INT4, None),
    "Qwen/Qwen2-VL-2B-Instruct-AWQ": ("int4", INT4, INT4, None),
    "Qwen/Qwen3-30B-A3B-GPTQ-Int4": ("int4", INT4, None, INT4),
    "ibm-granite/granite-3.3-8b-instruct-FP8": ("fp8", 1, 1, None),
    "RedHatAI/Llama-4-Scout-17B-16E-Instruct-FP8-dynamic": ("fp8", 2, 1, 1),
    "moonshotai/Kimi-K2.5": ("int4", 2, 2, (4 + 16 / 32) / 8),
    "Qwen/Qwen3-32B-FP8": ("fp8", 1, 1, None),
    "nvidia/MiniMax-M2.5-NVFP4": ("nvfp4", 2, None, NVFP4),
    "nvidia/Qwen3.5-397B-A17B-NVFP4": ("nvfp4", 2, 2, NVFP4),
}


@pytest.mark.parametrize("name", QUANTISED)
def test_quantised_checkpoints_keep_their_wide_parts(shared, name):
    (row,) = [row for row in rows(shared / "models" / "quantised.csv") if row["id"] == name]
    model = find_model(row["file"], shared / "models")
    formats, numbers = weight_formats(model, "native"), model.numbers()
    dense = formats.shared_experts if numbers.shared_experts else formats.mlp
    assert model.parameters == pytest.approx(int(row["parameters"]), rel=1e-5)
    assert QUANTISED[name] == (
        model.precision,
        formats.attention.bytes,
        dense.bytes if numbers.shared_experts or numbers.mlp else None,
        formats.routed_experts.bytes if numbers.routed_experts else None,
    )
    assert weight_formats(model, model.precision) == formats
    assert formats.table_bytes == formats.head_bytes == 2


def keys(text):
    pairs = (pair.split("=") for pair in text.split())
    return {key: value if value[0].isalpha() else json.loads(value) for key, value in pairs}


# A checkpoint's keys; its published total; elements cached for each token of a short prompt.
FAMILIES = [
    (
        "model_type=falcon hidden_size=8192 num_hidden_layers=60 num_attention_heads=128 "
        "num_kv_heads=8 new_decoder_architecture=true vocab_size=65024",
        41.3e9,
        60 * 2 * 8 * 64,
    ),
    (
        "model_type=bloom n_embed=14336 n_layer=70 n_head=112 vocab_size=250880",
        176.2e9,
        140 * 14336,
    ),
    ("model_type=gptj n_embd=4096 n_layer=28 n_head=16 vocab_size=50400", 6.05e9, 56 * 4096),
    ("model_type=mpt d_model=4096 n_layers=32 n_heads=32 vocab_size=50432", 6.65e9, 64 * 4096),
    (
        "model_type=gpt_bigcode n_embd=6144 n_layer=40 n_head=48 n_positions=8192 vocab_size=49152",
        15.5e9,
        40 * 2 * 128,
    ),
    (
        'model_type=dbrx d_model=6144 n_layers=40 n_heads=48 attn_config={"kv_n_heads":8} '
        'ffn_config={"ffn_hidden_size":10752,"moe_num_experts":16,"moe_top_k":4} vocab_size=100352',
        131.6e9,
        40 * 2 * 8 * 128,
    ),
    (
        "model_type=jamba hidden_size=4096 num_hidden_layers=32 num_attention_heads=32 "
        "num_key_value_heads=8 intermediate_size=14336 num_experts=16 num_experts_per_tok=2 "
        "expert_layer_period=2 expert_layer_offset=1 mamba_d_state=16 vocab_size=65536",
        51.6e9,
        4 * 2 * 8 * 128,
    ),
    (
        "model_type=chatglm hidden_size=4096 num_layers=28 num_attention_heads=32 kv_channels=128 "
        "multi_query_attention=true multi_query_group_num=2 ffn_hidden_size=13696 "
        "padded_vocab_size=65024",
        6.24e9,
        28 * 2 * 2 * 128,
    ),
    ("model_type=mamba hidden_size=2560 num_hidden_layers=64 vocab_size=50280", 2.77e9, 0),
    (
        'model_type=llava text_config={"model_type":"llama","vocab_size":32064}',
        6.74e9,
        64 * 4096,
    ),
]


@pytest.mark.parametrize(("text", "parameters", "elements"), FAMILIES, ids=lambda v: str(v)[11:19])
def test_other_spellings_and_class_defaults(text, parameters, elements):
    model = read(keys(text))
    assert model.parameters == pytest.approx(parameters, rel=0.002)
    assert cache_bytes(model, 2) - cache_bytes(model, 1) == 2 * elements


def test_sizes_may_differ_by_layer():
    model = read(
        LLAMA
        | {
            "intermediate_size": [14336] * 31 + [1024],
            "per_layer_config": {"05": {"head_dim": 256}},
        }
    )
    wider_heads = 4096 * 128 * (2 * 32 + 2 * 8)
    assert model.parameters == LLAMA_PARAMETERS - 3 * 4096 * (14336 - 1024) + wider_heads
    assert cache_bytes(model, 1) == 2 * 33 * 2 * 8 * 128


def test_layers_that_share_keep_nothing_of_their_own():
    assert cache_bytes(read(LLAMA | {"num_kv_shared_layers": 8}), 1) == 2 * 24 * 2 * 8 * 128
    sparse = keys(
        "kv_lora_rank=512 qk_nope_head_dim=128 qk_rope_head_dim=64 index_topk=2048 "
        "index_n_heads=32 index_head_dim=128"
    )
    model = read(LLAMA | sparse | {"index_topk_pattern": "FSSS" * 8})
    assert cache_bytes(model, 1) == 2 * (32 * 576 + 8 * 128)
    assert model.numbers().caches[0].reads == 2048


def test_an_unknown_family_is_read_by_its_keys_with_a_warning():
    with pytest.warns(SweepWarning, match="unknown model_type 'novel'.*8.03B"):
        assert read(LLAMA | {"model_type": "novel"}).parameters == LLAMA_PARAMETERS
    with pytest.warns(SweepWarning):
        plain = read(LLAMA | {"model_type": "novel", "hidden_act": "relu2"})
    assert plain.parameters == LLAMA_PARAMETERS - 32 * 4096 * 14336


def test_a_known_family_with_new_structure_gets_a_warning():
    with pytest.warns(SweepWarning, match="passed over 'kv_source_layers'"):
        read(LLAMA | {"kv_source_layers": [0, 0]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "novel", "num_zero_experts": 4}, "'novel' has 'num_zero_experts'"),
        ({"model_type": "novel", "hidden_act": None}, "two matrices or three"),
        ({"layer_types": ["wavelet"] * 32}, "kind 'wavelet'"),
        ({"layer_types": ["linear_attention"] * 32}, "recurrent layers of an unknown kind"),
        ({"layer_types": ["sliding_attention"] * 32}, "sliding_window is missing"),
        ({"layer_types": ["full_attention"]}, "each of 32 layers"),
        ({"sliding_window": 64, "cache_implementation": "hybrid"}, "no key says which"),
        ({"model_type": "rwkv"}, "cannot read"),
        ({"model_type": "bert"}, "has an encoder"),
        ({"is_encoder_decoder": True}, "has an encoder"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"hidden_size": "wide"}, "hidden_size is 'wide'"),
        ({"vocab_size": float("nan")}, "vocab_size is nan"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers is past the limit of 2,048"),
        ({"num_key_value_heads": 5}, "5 key-value heads do not divide 32"),
        ({"num_experts": 4, "num_experts_per_tok": 8}, "cannot use 8 of 4"),
        ({"quantization_config": {"quant_method": "aqlm"}}, "quantization_config: .*'aqlm'"),
    ],
)
def test_what_cannot_be_read_is_refused(change, message):
    with pytest.raises(SweepError, match=message):
        read(LLAMA | change)


def fp8_but(*ignored):
    config = {"quantization_config": {"quant_method": "fp8", "ignore": list(ignored)}}
    return weight_formats(read(LLAMA | config), "native")


@pytest.mark.parametrize(
    ("ignored", "attention", "mlp"),
    [
        (["gate", "lm_head", "visual.layers.0.mlp", "mtp.layers.0*"], 1, 1),
        (["model.layers.1"], 31 / 32, 31 / 32),
        (["model.layers.1.*"], 31 / 32, 31 / 32),
        (["down_proj"], 1, 2 / 3),
        (["re:.*o_proj$"], 0.6, 1),
        (["re:(.*)*(.*)*(.*)*#"], 1, 1),
    ],
)
def test_ignored_modules_stay_wide(ignored, attention, mlp):
    formats = fp8_but(*ignored)
    assert (formats.attention.fp8, formats.mlp.fp8) == pytest.approx((attention, mlp), abs=1e-4)
    assert formats.mlp.bytes == pytest.approx(2 - mlp, abs=1e-4)


def test_a_pattern_that_cannot_be_run_is_named():
    with pytest.warns(SweepWarning, match="looks around"):
        assert fp8_but("re:(?!x).*", "*self_attn*").attention.narrow == 0


def test_four_bit_floats_without_activations_are_weight_only():
    group = {"weights": {"num_bits": 4, "type": "float", "group_size": 16}}
    model = read(LLAMA | {"quantization_config": {"config_groups": {"all": group}}})
    stored = weight_formats(model, "nvfp4").mlp
    assert (stored.bytes, stored.narrow, stored.fp4) == (9 / 16, 1, 0)


@pytest.mark.parametrize(
    ("dtype", "precision"), [("float16", "fp16"), ("float32", "bf16"), (None, "bf16")]
)
def test_wide_checkpoints_are_served_in_sixteen_bits(dtype, precision):
    assert read(LLAMA | {"torch_dtype": dtype}).precision == precision


TEXT = json.dumps(LLAMA, indent=2)


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode("utf-16-be"),
        TEXT.upper().encode(),
        TEXT.replace("4096", '"4096"').replace("14336", "14336.0").encode(),
    ],
    ids=["mark", "utf-16", "crlf", "capitals", "numbers"],
)
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, saved):
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    (folder / "config.json").write_bytes(saved)
    assert find_model("mes modèles", tmp_path).parameters == LLAMA_PARAMETERS


STRUCTURAL = """
model_type text_config quantization_config config_groups weights num_bits bits ignore
quant_method group_size per_layer_config hybrid_override_pattern kv_lora_rank o_lora_rank hc_mult
compress_ratios index_topk attn_config mlp_layer_types mlp_only_layers use_cla conv_L_cache dynamic
full_attention_interval linear_num_value_heads expert_dtype targets global_quant_config"""
NAMES = st.sampled_from([*SPELLINGS, *STRUCTURAL.split()])
WORDS = st.sampled_from(["mamba2", "jamba", "gemma3", "gpt2", "fp8", "re:(", "M*E-" * 8, "auto"])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-1, 40)
    | st.integers()
    | st.floats()
    | WORDS
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=5,
)
BASES = st.sampled_from([LLAMA, *(keys(text) for text, *_ in FAMILIES)])


@pytest.mark.filterwarnings("ignore::sweep.SweepWarning")
@settings(max_examples=400)
@given(BASES, st.dictionaries(NAMES, VALUES, max_size=3))
def test_any_config_gives_a_model_or_a_sweep_error(base, changes):
    try:
        model = read(base | changes)
    except SweepError:
        return
    assert 0 < model.active_parameters <= model.parameters
    assert cache_bytes(model, 1024) >= 0
    assert (
        Architecture.model_validate(model.model_dump(mode="json", exclude_defaults=True)) == model
    )


def test_most_configs_read_well_with_their_family_hidden(shared):
    errors = []
    for row in rows(shared / "models" / "models.csv"):
        config = json.loads((shared / "models" / row["file"]).read_text())
        config.get("text_config", config)["model_type"] = "novel"
        with warnings.catch_warnings(record=True) as caught, suppress(SweepError):
            warnings.simplefilter("always")
            model = read(config)
            weights = model.parameters / int(row["parameters"])
            cache = cache_bytes(model, 32768) / int(row["kv_bytes_per_sequence_32768"])
            errors.append(max(abs(weights - 1), abs(cache - 1)))
            assert "'novel'" in str(caught[0].message)
    close = sum(error < 0.01 for error in errors)
    print(f"{len(errors)} read, {close} within 1%, worst {max(errors):.1%}")
    assert close >= 50
    assert max(errors) < 0.03
