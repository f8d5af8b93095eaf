"""A config's keys under one spelling each, checked as they are read."""

import copy
from collections.abc import Mapping
from typing import Any

from sweep.catalog.layers import MAX_SIZE
from sweep.errors import SweepError, quoted

# Our spelling, then the others in order of preference. A dot reaches into a nested table.
_SPELLINGS = """
hidden_size n_embd n_embed d_model dim model_dim
num_hidden_layers n_layer n_layers num_layers decoder_layers
num_attention_heads n_head n_heads num_heads attention_heads decoder_attention_heads
num_key_value_heads num_kv_heads n_head_kv n_kv_heads attn_config.kv_n_heads multi_query_group_num
  num_attention_groups num_query_groups
head_dim attention_head_dim kv_channels head_size
intermediate_size ffn_hidden_size n_inner ffn_dim ffn_config.ffn_hidden_size mlp_hidden_size d_ff
  block_ff_dim decoder_ffn_dim hidden_dim
expansion_ratio mlp_ratio intermediate_multiple_size
vocab_size padded_vocab_size
max_position_embeddings n_positions max_seq_len max_sequence_length seq_length model_max_length
  n_ctx max_context_length
tie_word_embeddings tie_embeddings tie_embedding tied_embeddings weight_tying
torch_dtype dtype
hidden_act hidden_activation activation_function mlp_hidden_act activation activation_type
gated_mlp use_gated_activation gated_linear_unit
attention_bias qkv_bias use_qkv_bias add_qkv_bias
use_qk_norm qk_norm qk_layernorm
attn_output_gate use_output_gate attention_output_gate mla_use_output_gate
multi_query multi_query_attention
sliding_window sliding_window_size window_size attention_window_size
sliding_window_pattern _sliding_window_pattern global_attn_every_n_layers
  global_attention_every_n_layers
layer_types layers_block_type attention_layers
attn_layer_indices full_attn_idxs
num_global_key_value_heads global_num_key_value_heads
num_experts n_routed_experts num_local_experts moe_num_experts ffn_config.moe_num_experts
  num_routed_experts n_experts moe.num_experts
num_experts_per_tok experts_per_token num_experts_per_token top_k_experts moe_top_k moe_topk moe_k
  ffn_config.moe_top_k num_selected_experts n_activated_experts moe.num_experts_per_tok
moe_intermediate_size expert_intermediate_size moe_ffn_hidden_size expert_ffn_hidden_size
  expert_hidden_dim moe.expert_hidden_dim
moe_latent_size routed_expert_hidden_size
n_shared_experts num_shared_experts num_shared_expert moe_num_shared_experts moe.num_shared_experts
shared_expert_intermediate_size moe_shared_expert_intermediate_size shared_intermediate_size
  share_expert_dim shared_experts_intermediate_size
intermediate_size_mlp dense_intermediate_size prefix_dense_intermediate_size
  first_dense_intermediate_size mlp_only_intermediate_size
first_k_dense_replace num_dense_layers moe_layer_start_index n_dense_layers moe_layer_num_skipped
  num_dense_blocks moe.first_k_dense_replace
moe_layer_freq moe_layer_frequency moe_every_n_layer moe.route_every_n
enable_moe_block use_moe
decoder_sparse_step interleave_moe_layer_step moe_layer_interval
moe_layers moe_layers_enum
linear_num_heads linear_attn_config.num_heads
linear_head_dim linear_attn_config.head_dim
linear_conv_kernel_dim linear_attn_config.short_conv_kernel_size short_conv_kernel_size
swa_num_attention_heads attention_other_setting.num_attention_heads
swa_num_key_value_heads attention_other_setting.num_attention_groups
swa_head_dim attention_other_setting.head_dim
full_rank_output_gate linear_attn_config.use_full_rank_gate
mamba_ssm_dtype mamba_ssm_cache_dtype
indexer_types index_topk_pattern
mamba_d_state ssm_state_size state_size mamba_state_dim
mamba_d_conv conv_kernel
mamba_expand expand
mamba_n_heads mamba_num_heads
mamba_d_head mamba_head_dim
mamba_n_groups n_groups mamba_num_groups
mamba_dt_rank time_step_rank
num_nextn_predict_layers mtp_num_hidden_layers num_mtp_layers mtp_num_layers
"""
SPELLINGS = {
    names[0]: names for names in map(str.split, _SPELLINGS.replace("\n ", "").strip().split("\n"))
}
NESTED_TABLES = (
    "attn_config",
    "ffn_config",
    "linear_attn_config",
    "moe",
    "attention_other_setting",
    "sparse_attention_config",
)


class Keys:
    """Looks in the config, then in its family's defaults, and remembers what was asked for."""

    def __init__(self, config: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        self.config = _flattened(config)
        self.defaults = defaults
        self.asked: set[str] = set()
        self._layer: int | None = None
        self._layers = 0
        self._overrides = _per_layer_tables(self.get("per_layer_config") or {})

    def of_layer(self, layer: int, layers: int) -> "Keys":
        """A view in which a list with a size for each layer reads as this layer's size."""
        view = copy.copy(self)
        view._layer, view._layers = layer, layers
        view.config = self.config | self._overrides.get(layer, {})
        return view

    def get(self, key: str) -> Any:
        """The value, or None. A null in the config overrides the family's default."""
        return self._find(key)[1]

    def integer(self, key: str, default: int = 0, limit: int = MAX_SIZE) -> int:
        name, value = self._find(key)
        if self._layer is not None and isinstance(value, list) and len(value) >= self._layers:
            value = value[self._layer]
        return default if value is None else whole_number(name, value, limit)

    def size(self, key: str, default: int = 0, limit: int = MAX_SIZE) -> int:
        """A whole number above 0, which must be there unless it has a default."""
        if value := self.integer(key, limit=limit) or default:
            return value
        raise SweepError(f"{key} is missing or 0. Give it as a whole number above 0.")

    def number(self, key: str, default: float) -> float:
        name, value = self._find(key)
        if value is None:
            return default
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e6:
            raise SweepError(f"{name} is {quoted(value)}. Give a number above 0.")
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        name, value = self._find(key)
        if isinstance(value, str):
            value = {"true": True, "false": False}.get(value.strip().lower(), value)
        if value not in (None, True, False):
            raise SweepError(f"{name} is {quoted(value)}. Give true or false.")
        return default if value is None else bool(value)

    def text(self, key: str) -> str:
        name, value = self._find(key)
        if not isinstance(value, str | None):
            raise SweepError(f"{name} is {quoted(value)}. Give a name in quotes.")
        return (value or "").strip().lower()

    def indices(self, key: str) -> set[int] | None:
        """A set of layers, given as a list or as text with commas."""
        name, value = self._find(key)
        if value is None:
            return None
        if isinstance(value, str):
            value = value.replace(",", " ").split()
        if not isinstance(value, list):
            raise SweepError(f"{name} is {quoted(value)}. Give a list of layer numbers.")
        return {whole_number(name, each) for each in value}

    def per_layer(self, key: str, layers: int, meanings: Mapping[Any, Any]) -> list[Any]:
        """What each layer's entry means, or nothing where the config has no such list."""
        name, value = self._find(key)
        if not value:
            return []
        if not isinstance(value, list | str) or len(value) < layers:
            raise SweepError(
                f"{name} is {quoted(value)}. Give an entry for each of {layers} layers."
            )
        # Entries past the last layer belong to multi-token-prediction modules.
        entries = [each.lower() if isinstance(each, str) else each for each in value[:layers]]
        for entry in entries:
            if not isinstance(entry, str | int | float) or entry not in meanings:
                raise unreadable(f"{name} has a layer of the kind {quoted(entry)}")
        return [meanings[entry] for entry in entries]

    def unread(self) -> dict[str, Any]:
        tables = (self.config, *self._overrides.values())
        return {k: v for table in tables for k, v in table.items() if v and k not in self.asked}

    def _find(self, key: str) -> tuple[str, Any]:
        names = SPELLINGS.get(key, [key])
        self.asked.update(names)
        present = [name for name in names if name in self.config]
        for name in present:
            if self.config[name] is not None:
                return name, self.config[name]
        return key, None if present else self.defaults.get(key)


def whole_number(name: str, value: Any, limit: int = MAX_SIZE) -> int:
    number = value
    if isinstance(value, list) and value and all(each == value[0] for each in value):
        number = value[0]  # some families repeat a size for every layer
    if isinstance(number, str) and number.strip().isdecimal() and len(number) < 20:
        number = int(number)
    if isinstance(number, list) and number:
        raise unreadable(f"{name} is the list {quoted(value)}")
    if isinstance(number, int | float) and not isinstance(number, bool):
        if number > limit:
            raise SweepError(f"{name} is past the limit of {limit:,}. Give a smaller number.")
        if number >= 0 and number == int(number):
            return int(number)
    raise SweepError(f"{name} is {quoted(value)}. Give a whole number, 0 or more.")


def unreadable(cause: str) -> SweepError:
    return SweepError(
        f"{cause}, which is structure that sweep cannot read. Describe the model by its blocks "
        "in a [model.NAME] table of the grid file (see docs/models.md)."
    )


def _per_layer_tables(tables: Any) -> dict[int, dict[str, Any]]:
    if not isinstance(tables, Mapping) or not all(isinstance(t, Mapping) for t in tables.values()):
        raise unreadable(f"per_layer_config is {quoted(tables)}")
    return {whole_number("per_layer_config", at): lower_case(table) for at, table in tables.items()}


def lower_case(config: Mapping[str, Any]) -> dict[str, Any]:
    return {str(name).strip().lower(): value for name, value in config.items()}


def _flattened(config: Mapping[str, Any]) -> dict[str, Any]:
    flat = {}
    for name, value in lower_case(config).items():
        if name in NESTED_TABLES and isinstance(value, Mapping):
            flat.update({f"{name}.{inner}": each for inner, each in lower_case(value).items()})
        else:
            flat[name] = value
    return flat
