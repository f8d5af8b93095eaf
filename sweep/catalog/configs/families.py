"""What each `model_type` leaves unsaid: its class's defaults, and habits that no key mentions.

Names that no config uses are ours:

- `norms`: vectors of the model's width in a layer (norm weights and biases), 2 unless given
- `qk_norm_span`: "head" for a norm that all heads share, "layer" for one across them
- `position_offset`: marks a learned position table, and gives its spare rows
- `mixer_beside_attention`: every layer runs both
- `mixer`: the recurrent kind, where keys alone don't tell
- `single_block`: a layer is a mixer alone, with no feed-forward block
- `size_counts_gate`: the MLP's stated size is that of its gate and up matrices together
- `full_rank_gates`: the delta rule's gates are whole matrices
- `mlp_beside_experts`: the dense MLP runs in expert layers too
- `double_layers`: a layer holds two mixers and two MLPs, and its experts run beside them
- `module_names`: what the checkpoint calls a kind of block, where `modules.py` would guess wrong
"""

from typing import Any

Family = dict[str, Any]


def _family(*parents: Family, **defaults: Any) -> Family:
    return {key: value for table in (*parents, defaults) for key, value in table.items()}


TIED = _family(tie_word_embeddings=True)
GATED = _family(gated_mlp=True, tie_word_embeddings=False)
PLAIN = _family(gated_mlp=False, tie_word_embeddings=False, expansion_ratio=4)
BIASED = _family(attention_bias=True, mlp_bias=True, norms=5)
QK_NORM = _family(use_qk_norm=True)
WIDE_QK_NORM = _family(QK_NORM, qk_norm_span="layer")

GPT2 = _family(PLAIN, BIASED, TIED, position_offset=0, max_position_embeddings=1024)
NEOX = _family(PLAIN, BIASED, max_position_embeddings=2048)
FALCON = _family(PLAIN, TIED, multi_query=True, max_position_embeddings=2048)
QWEN2 = _family(GATED, attention_bias=True, use_sliding_window=False, max_window_layers=28)
QWEN3 = _family(QWEN2, QK_NORM, attention_bias=False)
QWEN3_NEXT = _family(
    GATED,
    QK_NORM,
    head_dim=256,
    attn_output_gate=True,
    full_attention_interval=4,
    num_nextn_predict_layers=1,
)
GEMMA = _family(GATED, TIED, head_dim=256, vocab_size=256_000, max_position_embeddings=8192)
GEMMA2 = _family(GEMMA, norms=4, sliding_window=4096, sliding_window_pattern=2)
GEMMA3 = _family(
    GEMMA2,
    QK_NORM,
    num_attention_heads=8,
    num_key_value_heads=4,
    vocab_size=262_208,
    max_position_embeddings=131_072,
    sliding_window_pattern=6,
)
GEMMA4 = _family(
    GEMMA3,
    global_head_dim=512,
    mlp_beside_experts=True,
    module_names={
        "shared_experts": ("mlp",),
        "routed_experts": ("experts", "experts.{expert}", "moe.experts"),
    },
)
STEP = _family(GATED, QK_NORM, module_names={"routed_experts": ("moe", "moe.experts.{expert}")})
SHARED_MLP = _family(module_names={"shared_experts": ("shared_mlp", "mlp.shared_mlp")})
RECURRENT_SELF_ATTN = _family(module_names={"recurrent": ("self_attn",)})
COHERE = _family(GATED, TIED, norms=1, max_position_embeddings=8192)
GLM = _family(GATED, attention_bias=True, head_dim=128)
MAMBA = _family(
    TIED, mixer="mamba", single_block=True, norms=1, mamba_d_state=16, attn_layer_indices=[]
)
MAMBA2_HYBRID = _family(
    GATED,
    mixer="mamba2",
    attn_layer_indices=[],
    module_names={"mlp": ("feed_forward", "shared_mlp"), "shared_experts": ("shared_mlp",)},
)

_FAMILIES: dict[str, Family] = {
    "llama mixtral ministral ministral3 phi3 phi4_multimodal phimoe dbrx granite granitemoe"
    " granitemoeshared internlm internlm2 internlm3 baichuan aquila xverse yi orion exaone stablelm"
    " stablelm_epoch deepseek deepseek_v2 bailing_moe helium mimo bitnet hyperclovax": GATED,
    "deepseek_v3 deepseek_v32 deepseek_v4 kimi_k2 glm_moe_dsa glm4_moe glm4_moe_lite"
    " glm4v_moe_text solar_open mistral4": _family(GATED, n_shared_experts=1),
    "kimi_linear": _family(GATED, RECURRENT_SELF_ATTN, n_shared_experts=1),
    "longcat_flash longcat_flash_ngram": _family(
        GATED,
        double_layers=True,
        module_names={"attention": ("self_attn.0",), "mlp": ("mlps.0",)},
    ),
    "step3p5": STEP,
    "step3p7": _family(STEP, swa_num_attention_heads=96),
    "minimax_m3 minimax_m3_vl minimax_m3_text": _family(GATED, QK_NORM),
    "mistral_params": GATED,
    "mistral": _family(GATED, num_key_value_heads=8, sliding_window=4096),
    "minimax minimax_text_01 minimax_m1": _family(GATED, RECURRENT_SELF_ATTN, mixer="lightning"),
    "minicpm minicpm3 ernie4_5 ernie4_5_moe": _family(GATED, TIED),
    "smollm3": _family(GATED, TIED, use_sliding_window=False),
    "seed_oss": _family(GATED, attention_bias=True, head_dim=128),
    "llama4_text": _family(
        GATED,
        head_dim=128,
        n_shared_experts=1,
        attention_chunk_size=8192,
        no_rope_layer_interval=4,
        intermediate_size_mlp=16384,
    ),
    "qwen2 qwen2_moe qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text": QWEN2,
    "qwen3 qwen3_vl_text": _family(QWEN3, head_dim=128),
    "qwen3_moe qwen3_vl_moe_text dots1": QWEN3,
    "qwen3_next qwen3_5_text qwen3_5_moe_text": QWEN3_NEXT,
    "gemma": GEMMA,
    "gemma2": GEMMA2,
    "gemma3_text": GEMMA3,
    "gemma3n_text": _family(GEMMA3, sliding_window_pattern=5),
    "gemma4_text gemma4_unified_text": GEMMA4,
    "cohere": COHERE,
    "cohere2 cohere2_moe": _family(COHERE, sliding_window=4096, sliding_window_pattern=4),
    "olmo": _family(GATED, norms=0),
    "olmo2 olmoe flex_olmo olmo_hybrid minimax_m2": _family(GATED, WIDE_QK_NORM),
    "olmo3": _family(GATED, WIDE_QK_NORM, sliding_window=4096, sliding_window_pattern=4),
    "exaone4 exaone_moe": _family(GATED, QK_NORM, sliding_window_pattern=4),
    "hunyuan hunyuan_v1_dense laguna": _family(GATED, QK_NORM),
    "hunyuan_v1_moe": _family(GATED, QK_NORM, SHARED_MLP, n_shared_experts=1),
    "beam minicpm5_moe hy_v4": _family(GATED, attn_output_gate=True),
    "bailing_hybrid": _family(GATED, full_rank_gates=True),
    "mimo_v2_flash": _family(GATED, swa_num_key_value_heads=8),
    "qwen": _family(GATED, attention_bias=True, size_counts_gate=True),
    "afmoe": _family(GATED, QK_NORM, attn_output_gate=True, norms=4, sliding_window_pattern=4),
    "glm chatglm": GLM,
    "glm4 glm4v_text": _family(GLM, norms=4),
    "gpt_oss": _family(
        GATED, BIASED, norms=3, head_dim=64, sliding_window=128, sliding_window_pattern=2
    ),
    "gpt2 gpt_neo": GPT2,
    "gpt_bigcode": _family(GPT2, multi_query=True),
    "opt": _family(GPT2, position_offset=2),
    "gpt_neox persimmon": NEOX,
    "phi phi-msft": _family(NEOX, norms=3),
    "gptj codegen": _family(NEOX, attention_bias=False),
    "bloom starcoder2": _family(NEOX, TIED),
    "mpt": _family(PLAIN, TIED),
    "falcon refinedweb refinedwebmodel": FALCON,
    "nemotron": _family(PLAIN, norms=4),
    "arcee ergo": PLAIN,
    "apertus": _family(PLAIN, QK_NORM),
    "nemotron_h": _family(
        PLAIN, mixer="mamba2", single_block=True, head_dim=128, mamba_ssm_dtype="float32"
    ),
    "mamba falcon_mamba": MAMBA,
    "mamba2": _family(MAMBA, mixer="mamba2", tie_word_embeddings=False, mamba_n_groups=8),
    "jamba": _family(GATED, mixer="mamba", attn_layer_period=8, attn_layer_offset=4),
    "bamba granitemoehybrid": MAMBA2_HYBRID,
    "falcon_h1": _family(GATED, mixer="mamba2", mixer_beside_attention=True),
    "lfm2 lfm2_moe lfm3": _family(
        GATED, TIED, QK_NORM, conv_l_cache=3, module_names={"recurrent": ("conv",)}
    ),
}
FAMILIES = {name: family for names, family in _FAMILIES.items() for name in names.split()}

# A multimodal config may leave out whatever its text model shares with that class's 7B.
_SEVEN_B = _family(hidden_size=4096, num_hidden_layers=32, num_attention_heads=32, vocab_size=32000)
NESTED_DEFAULTS = {
    "llama": _family(_SEVEN_B, intermediate_size=11008, max_position_embeddings=2048),
    "mistral": _family(_SEVEN_B, intermediate_size=14336, max_position_embeddings=131_072),
}

# Their configs point to code in the checkpoint, but every engine has its own.
BUILT_IN = frozenset(("deepseek_v2", "deepseek_v3", "falcon", "phi3"))

# Their keys look ordinary, but mean something else.
_UNREADABLE = """mllama_text_model nemotron-nas deci openelm phi4flash recurrent_gemma rwkv rwkv5
rwkv6 rwkv7 xlstm zamba zamba2 hymba plamo2 jetmoe blt moshi"""
_ENCODERS = """bert bert-generation roberta xlm-roberta distilbert albert electra deberta deberta-v2
modernbert mpnet nomic_bert vit clip siglip wav2vec2 t5 mt5 t5gemma bart whisper trocr git"""
UNREADABLE = frozenset(_UNREADABLE.split())
ENCODERS = frozenset(_ENCODERS.split())
