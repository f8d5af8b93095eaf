import csv
import json
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import errors
from hypothesis import given
from hypothesis import strategies as st

from sweep.catalog.architecture import Architecture
from sweep.catalog.drafts import eagle_draft, mtp_draft
from sweep.catalog.models import (
    catalog_models,
    define_model,
    distinct_models,
    find_model,
    in_catalog,
)
from sweep.errors import SweepError

HERE = Path()
SMALL = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 100,
    "vocab_size": 1000,
}
SMALL_PARAMETERS = 2 * 64_000 + 2 * (4 * 64**2 + 3 * 6400 + 2 * 64) + 64


def find(name):
    return find_model(name, HERE)


def cache_bytes(name, tokens):
    caches = find(name).numbers().caches
    return 2 * sum(c.elements * min(tokens / c.stride, c.window) for c in caches)


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """A stand-in for the Hub: each repository is a config, or the error that fetching raises."""
    repositories = {}

    def download(repository, filename):
        found = repositories.get(repository, errors.RepositoryNotFoundError)
        if not isinstance(found, dict):
            raise found.__new__(found)
        (tmp_path / filename).write_text(json.dumps(found))
        return str(tmp_path / filename)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr("sweep.catalog.checkpoints.hub.list_tensors", lambda *_, **__: [])
    return repositories


@pytest.mark.parametrize(
    ("name", "tokens", "expected"),
    [
        ("Llama-3.1-8B", 1, 131_072),
        ("Qwen3-0.6B", 1, 114_688),
        ("DeepSeek-V3", 1, 70_272),
        ("gpt-oss-20b", 131_072, 3_224_371_200),
        ("Qwen3.5-27B", 262_144, 16_384 * 2**20),
        ("Qwen3-1.7B", 1024, 112 * 2**20),
    ],
)
def test_cache_sizes_that_other_tools_got_wrong(name, tokens, expected):
    assert cache_bytes(name, tokens) == expected


def test_a_hybrid_keeps_a_fixed_state():
    # llama.cpp reports 598.5 MiB for four sequences, in float32.
    assert 4 * 4 * find("Qwen3.5-27B").numbers().state == 598.5 * 2**20


def test_every_expert_and_an_untied_head_count():
    model = find("Mixtral-8x7B-v0.1")
    assert model.parameters == 46_702_792_704
    assert (model.numbers().head, model.numbers().tied) == (131_072_000, 0)


def test_latent_attention_is_absorbed_to_decode_and_cannot_be_split():
    (dense,) = find("DeepSeek-V3").numbers().caches
    assert dense.heads == 1
    assert dense.decode_flops == 61 * 128 * 2 * (576 + 512)
    assert dense.prefill_flops == 61 * 128 * 2 * (192 + 128)
    sparse, indexer = find("DeepSeek-V3.2").numbers().caches
    assert (sparse.reads, sparse.prefill_flops) == (2048, dense.decode_flops)
    assert (indexer.indexer, indexer.elements) == (1, 61 * 128)


def test_a_chunk_is_kept_whole_and_half_read():
    _, chunked = find("Llama-4-Scout-17B-16E-Instruct").numbers().caches
    assert (chunked.window, chunked.reads) == (8192, 4096)


def test_every_measured_or_scored_checkpoint_is_in_the_catalogue(shared):
    tables = [
        *(shared / "measured").glob("*.csv"),
        shared / "hardware" / "sram_speeds.csv",
        shared / "quality" / "model_scores.csv",
    ]
    names = {row["model"] for t in tables for row in csv.DictReader(t.read_text().splitlines())}
    assert {name for name in names if not in_catalog(name)} == {
        "nvidia/NVIDIA-Nemotron-Nano-9B-v2",
        "nvidia/NVIDIA-Nemotron-Nano-12B-v2",
    }


def test_records_survive_a_result_file():
    for label, model in catalog_models().items():
        stored = json.loads(json.dumps(model.model_dump(mode="json", exclude_defaults=True)))
        assert define_model(label, stored, HERE) == model
        assert hash(Architecture.model_validate(stored)) == hash(model)
        assert model.source


def test_distinct_models_drop_fine_tunes():
    distinct = set(distinct_models())
    assert {"Llama-3.1-70B", "DeepSeek-V3", "DeepSeek-V3.2"} <= distinct
    assert not {"Llama-3.3-70B-Instruct", "Meta-Llama-3-70B", "DeepSeek-R1"} & distinct


def test_the_catalogue_needs_neither_jax_nor_the_hub():
    code = (
        "import sys; from sweep.catalog import drafts, models, precisions; models.catalog_models();"
        "print({'jax', 'huggingface_hub', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "name",
    [
        "llama-3.1-8b-instruct",
        " META-LLAMA/Llama-3.1-8B-Instruct",
        "Llama 3.1 8B Instruct",
        "meta-llama/Meta-Llama-3.1-8B-Instruct",
        "https://huggingface.co/meta-llama/Llama-3.1-8B-Instruct/tree/main",
    ],
)
def test_spellings_of_a_catalogue_id(name):
    assert find(name).id == "meta-llama/Llama-3.1-8B-Instruct"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Qwen3-32", "Did you mean 'Qwen3-32B'"),
        ("Qwen/Qwen3-32", "Did you mean 'Qwen/Qwen3-32B'"),
        ("mine/config.json", "no such file"),
        ("", "unknown model"),
        ("x" * 5000, "unknown model"),
        ("a\0b", "unknown model"),
    ],
    ids=lambda value: repr(value[:16]),
)
def test_names_that_find_nothing(name, message):
    with pytest.raises(SweepError, match=message):
        find(name)


def test_a_path_keeps_its_spelling_and_errors_name_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps(SMALL | {"model_type": "llama"}))
    assert find("~/config.json").label == "~/config.json"
    (tmp_path / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "NVFP4"}}')
    assert find_model(".", tmp_path).precision == "nvfp4"
    (tmp_path / "config.json").write_text("[]")
    with pytest.raises(SweepError, match=r"config\.json: not a model's config"):
        find("~")


def test_a_hub_model_keeps_its_own_id(hub):
    hub["someone/tiny"] = hub["someone/Qwen3-32B"] = SMALL | {"model_type": "llama"}
    tiny = find("someone/tiny")
    assert (tiny.id, tiny.label, tiny.parameters) == ("someone/tiny", "tiny", SMALL_PARAMETERS)
    assert find("someone/Qwen3-32B").label == "someone/Qwen3-32B"


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.GatedRepoError, "gated.*HF_TOKEN"),
        (errors.RepositoryNotFoundError, "Check the spelling"),
        (errors.LocalEntryNotFoundError, "out of reach.*path of its config.json"),
        (errors.EntryNotFoundError, "has no config.json"),
        (ConnectionError, "Try again"),
    ],
)
def test_hub_failures_say_what_to_do(hub, error, message):
    hub["someone/tiny"] = error
    with pytest.raises(SweepError, match=message):
        find("someone/tiny")


def test_config_keys_in_place_define_a_model():
    model = define_model("mine", SMALL | {"rope_theta": 1e6, "precision": "fp8"}, HERE)
    assert (model.id, model.parameters, model.precision) == ("mine", SMALL_PARAMETERS, "fp8")


def test_config_keys_turn_one_model_into_its_larger_sibling():
    table = {
        "like": "Llama-3.1-8B",
        "num_layers": 80,
        "hidden_size": 8192,
        "intermediate_size": 28672,
        "num_attention_heads": 64,
    }
    assert define_model("mine", table, HERE).parameters == 70_553_706_496
    table = {"like": "gpt-oss-20b", "num_hidden_layers": 36, "num_local_experts": 128}
    assert define_model("mine", table, HERE).numbers() == find("gpt-oss-120b").numbers()


def test_a_shallower_mixture_keeps_its_opening_dense_layers():
    numbers = define_model("mine", {"like": "DeepSeek-V3", "layers": 30}, HERE).numbers()
    assert (numbers.layers, numbers.sublayers, numbers.expert_layers) == (30, 60, 27)


def test_only_an_unchanged_architecture_keeps_its_id():
    longer = define_model("Qwen3-32B", {"max_position_embeddings": 10**6, "precision": "fp8"}, HERE)
    assert (longer.id, longer.max_context, longer.precision) == ("Qwen/Qwen3-32B", 10**6, "fp8")
    assert not in_catalog(define_model("Qwen3-32B", {"num_hidden_layers": 32}, HERE).id)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"like": "Qwen3-8B", "hiden_size": 1}, "Did you mean 'hidden_size'"),
        ({"like": "Qwen3-8B", "num_experts": 8}, "no experts block"),
        ({"like": "Qwen3-8B", "precision": "fp7"}, "unknown precision 'fp7'"),
        ({"like": 3}, "like is 3"),
        (SMALL | {"num_key_value_head": 2}, "Did you mean 'num_key_value_heads'"),
        (SMALL | {"colour": "red"}, "unknown key 'colour'"),
        ({}, "needs like"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(SweepError, match=message):
        define_model("mine", table, HERE)


@given(
    st.sampled_from(["gpt2", "DeepSeek-V4-Pro", "Nemotron-H-56B-Base-8K", "gemma-3-1b-it"]),
    st.dictionaries(
        st.sampled_from([*Architecture.model_fields, *SMALL, "num_experts", "n_shared_experts"]),
        st.integers(-1, 70) | st.integers() | st.floats() | st.text() | st.lists(st.just({})),
        max_size=2,
    ),
)
def test_any_change_gives_a_model_or_a_sweep_error(like, changes):
    try:
        model = define_model("mine", {"like": like, **changes}, HERE)
    except SweepError:
        return
    assert model.numbers().sublayers >= model.layers


def test_an_mtp_module_weighs_what_the_checkpoint_adds():
    # GLM-4.5-Air's files hold this much more than its text model; the module has its own tables.
    model = find("GLM-4.5-Air")
    assert model.mtp_layers == 1
    assert mtp_draft(model).parameters == pytest.approx(110_468_824_832 - 106_852_245_504, rel=1e-4)
    hybrid = mtp_draft(find("Qwen3-Next-80B-A3B-Instruct")).numbers()
    assert (hybrid.state, hybrid.caches[0].elements) == (0, 2 * 2 * 256)
    assert mtp_draft(find("DeepSeek-R1")).precision == "fp8"
    assert find("MiniMax-M2").mtp_layers == 0


def test_an_eagle_head_is_one_dense_layer():
    layer = 2 * 4096**2 + 2 * 4096 * 1024 + 3 * 4096 * 14336
    draft = eagle_draft(find("Llama-3.1-8B"))
    assert draft.parameters == pytest.approx(layer + 32_000 * 4096, rel=1e-4)
    for model in catalog_models().values():
        assert eagle_draft(model).numbers().experts_per_token == 0
        assert mtp_draft(model).numbers().layers == 1
