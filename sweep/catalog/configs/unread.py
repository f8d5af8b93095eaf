"""Tell which of the keys that were not read might change a model's size."""

import re
from typing import Any

from sweep.catalog.configs.keys import Keys


def _any_of(fragments: str) -> re.Pattern[str]:
    return re.compile("|".join(fragments.split()))


_STRUCTURAL = _any_of("""
expert moe mamba ssm linear lora latent _rank window sliding pattern layer_type block_type
block_config per_layer hybrid recurr conv shar(e|ing) cross_att compress spars index_ indexer top_?k
ffn mlp intermediate kv_ key_value heads head_dim _layers layer_group loop ngram_vocab engram
adapter gat(e|ing) residual att(n|ention)_type local _proj_ embedding_(size|dim) codebook
attention_chunk quant
""")
# Words of training and numerics. They do not excuse a key that is named as a size.
_NUMERICS = _any_of("""
bias drop eps loss aux jitter noise scal(e|ing) multiplier norm _act$ activation act_fn init rope
rotary dtype fp32 clip limit sink time_step _dt_ a_log neg_eigval _safe_gate (alpha|beta)_factor
softcap theta yarn swiglu lower_bound gate_type
""")
_NAMED_AS_SIZE = re.compile(r"^(n|num)_|_(size|dim|rank|width|layers|heads|experts)$")
_ROUTING = """
router routing capacity topk_group topk_method n_group expert_group expert_selection scor(e|ing)
hash_layers moe_gate$ shared_moe_mode combination_strategy mixed_mlp grouped_topk zero_expert_type
"""
_NOT_THE_TEXT_MODEL = """
^vit_ anyres media vision visual image audio video ^mm_ mtp nextn summary ^top_k$ ^_
_token(s|_id|_ids|_index)?$
llm_compressor kernels fused impl parallel overlap ^(mamba_)?chunk_size use_cache _version$
^(max|min)_length$ ^num_(beam|return|logits) ^(id2label|label2id|task_specific_params)$ _ids?$
^(ep|tp|world)_size$ pretraining_tp original_max_position ro(pe|tary)_(head_)?dim$
"""
# Said twice, left over from a kind of block that the model lacks, or under 1% of any model.
_REDUNDANT = """
^qk_head_dim$ ^(true_)?head_dim$ ^num_(attention_|key_value_)?heads$
^(mlp_)?intermediate_size(_mlp)?$ embedding_sharing interleaved_layers block_use_ no_rope_layers
^conv_(dim|l_cache) attention_types mamba_use_mlp expansion_factor cla_share_factor laurel_rank
prefix_dense_sliding head_wise_attn_gate attn_res_block_size sparse_(init|local)_block
sparse_disable_index_value layer_switch pre_attn_scalar time_step_rank org_vocab_size dense_list
"""
_HARMLESS = _any_of(_ROUTING + _NOT_THE_TEXT_MODEL + _REDUNDANT)
# Keys that one family is known to use for very little.
_SLIGHT = {
    "deepseek_v4": "qk_nope_head_dim",
    "laguna": "gating",
    "lfm3": "use_attention_gate",
    "bailing_hybrid": "layer_group_size",
    "mimo_v2_flash": "attention_chunk_size",
    "step3p5": "attention_other_setting.attention_type",
    "step3p7": "attention_other_setting.attention_type",
}

_SIZES_IN_QUANTIZATION = _any_of("bit layer module expert embed head block spars override config$")
_HARMLESS_IN_QUANTIZATION = _any_of("""
^bnb_ ^llm_int8_ ^_load_in kv_cache kv_ fuse packed_modules moe_quant_algo exllama _name_of_
block_name_to module_name_preceding cache_block algo_config transform_config
""")


def is_harmless(name: str) -> bool:
    numerics = _NUMERICS.search(name) and not _NAMED_AS_SIZE.search(name)
    return bool(numerics or _HARMLESS.search(name))


def _doubtful(keys: Keys) -> dict[str, Any]:
    slight, width = _SLIGHT.get(keys.text("model_type")), keys.get("hidden_size")
    return {
        name: value
        for name, value in keys.unread().items()
        if not is_harmless(name.rpartition(".")[2])
        and name != slight
        and not (value == width and "embed" in name)  # tables of the model's own width
    }


def unread_structure(keys: Keys) -> list[str]:
    """The unread keys whose names say that they shape the model."""
    return [name for name in _doubtful(keys) if _STRUCTURAL.search(name.rpartition(".")[2])]


def unread_sizes(keys: Keys) -> list[str]:
    """The unread keys that hold a count, whatever their names, since any count may be a size."""
    return [name for name, value in _doubtful(keys).items() if _holds_a_count(value)]


def _holds_a_count(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_a_count, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and value > 1


def unread_quantization(keys: Keys) -> list[str]:
    """The unread keys of a quantisation config that may change which weights are narrow."""
    return [
        name
        for name in keys.unread()
        if _SIZES_IN_QUANTIZATION.search(name) and not _HARMLESS_IN_QUANTIZATION.search(name)
    ]
