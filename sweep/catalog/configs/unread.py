"""Tell which of the keys that were not read might change a model's size."""

import re

from sweep.catalog.configs.keys import Keys


def _any_of(fragments: str) -> re.Pattern[str]:
    return re.compile("|".join(fragments.split()))


_STRUCTURAL = _any_of("""
expert moe mamba ssm linear lora latent _rank window sliding pattern layer_type block_type
block_config per_layer hybrid recurr conv shar(e|ing) cross_att compress spars index_ indexer top_?k
ffn mlp intermediate kv_ key_value heads head_dim _layers layer_group loop ngram_vocab engram
adapter gat(e|ing) residual att(n|ention)_type local _proj_ embedding_(size|dim) codebook
attention_chunk
""")
_NUMERICS = """
bias drop eps loss aux jitter noise scal(e|ing) multiplier norm _act$ activation act_fn init rope
rotary dtype fp32 clip limit sink time_step _dt_ a_log neg_eigval _safe_gate (alpha|beta)_factor
"""
_ROUTING = """
router routing capacity topk_group topk_method n_group expert_group expert_selection scor(e|ing)
hash_layers moe_gate$ shared_moe_mode combination_strategy mixed_mlp
"""
_NOT_THE_TEXT_MODEL = """
vision visual image audio video ^mm_ mtp nextn summary _token ^top_k$ ^_ llm_compressor
kernels fused impl parallel overlap mamba_chunk_size use_cache _version$
"""
# Said twice, left over from a kind of block that the model lacks, or under 1% of any model.
_REDUNDANT = """
^qk_head_dim$ ^head_dim$ ^num_(attention_|key_value_)?heads$ ^(mlp_)?intermediate_size(_mlp)?$
embedding_sharing interleaved_layers block_use_ ^conv_(dim|l_cache) attention_types mamba_use_mlp
expansion_factor cla_share_factor prefix_dense_sliding laurel_rank
"""
_HARMLESS = _any_of(_NUMERICS + _ROUTING + _NOT_THE_TEXT_MODEL + _REDUNDANT)
# Keys that one family is known to use for very little.
_SLIGHT = {"laguna": "gating", "lfm3": "use_attention_gate", "bailing_hybrid": "layer_group_size"}


def is_harmless(name: str) -> bool:
    return bool(_HARMLESS.search(name))


def unread_structure(keys: Keys) -> list[str]:
    """The keys that seem to shape the model, but were not read."""
    slight, width = _SLIGHT.get(keys.text("model_type")), keys.get("hidden_size")
    return [
        name
        for name, value in keys.unread().items()
        if _STRUCTURAL.search(own_name := name.rpartition(".")[2])
        and not is_harmless(own_name)
        and name != slight
        and not (value == width and re.search("embed", name))  # tables of the model's own width
    ]
