"""Build an aiconfigurator session once for a layout, as its own `cli_estimate` does each call."""

import logging
import warnings
from dataclasses import dataclass

from aiconfigurator.sdk import common, models, perf_database
from aiconfigurator.sdk.backends.factory import get_backend
from aiconfigurator.sdk.config_builders import build_model_config
from aiconfigurator.sdk.inference_session import InferenceSession


@dataclass(frozen=True)
class Layout:
    """All that fixes a session, in aiconfigurator's names. A mode of None is the checkpoint's."""

    checkpoint: str
    system: str
    backend: str
    version: str = "current"
    database_mode: str = "SILICON"
    tp: int = 1
    pp: int = 1
    dp: int = 1
    ep: int = 1
    gemm: str | None = None
    moe: str | None = None
    cache: str | None = None
    attention: str | None = None


def silence() -> None:
    """Its log lines would cost it time and spoil the JSON."""
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")


def is_bundled(checkpoint: str) -> bool:
    """Any other checkpoint would be fetched from the Hub."""
    return checkpoint in common.DefaultHFModels


def open_session(layout: Layout) -> InferenceSession:
    if not is_bundled(layout.checkpoint):
        raise ValueError(f"no bundled config for {layout.checkpoint}")
    database = perf_database.get_database_view(
        layout.system,
        layout.backend,
        layout.version,
        database_mode=layout.database_mode,
        allow_missing_data=layout.database_mode != "SILICON",
    )
    if database is None:
        raise ValueError(f"no tables for {layout.backend} on {layout.system}")
    config = build_model_config(
        tp_size=layout.tp,
        pp_size=layout.pp,
        attention_dp_size=layout.dp,
        moe_tp_size=layout.tp * layout.dp // layout.ep,
        moe_ep_size=layout.ep,
        gemm_quant_mode=layout.gemm,
        moe_quant_mode=layout.moe,
        kvcache_quant_mode=layout.cache,
        fmha_quant_mode=layout.attention,
    )
    models.resolve_context_fmha_by_data(
        config, layout.checkpoint, database, layout.backend, is_context_role=True
    )
    models.resolve_nvfp4_for_system(
        config, layout.system, layout.checkpoint, backend_name=layout.backend
    )
    model = models.get_model(layout.checkpoint, config, layout.backend)
    return InferenceSession(model, database, get_backend(layout.backend))
