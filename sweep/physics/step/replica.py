"""One replica under one traffic: the step times that every way of batching is built from."""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_least, at_most, materialize, roofline
from sweep.physics.placement.memory import stage_share
from sweep.physics.records.configuration import Configuration, Pool, Traffic
from sweep.physics.records.constants import Constants
from sweep.physics.records.model import Model
from sweep.physics.step.attention import AttentionTime, decode_attention, prompt_attention
from sweep.physics.step.decoding import Stride, stride
from sweep.physics.step.host import host_costs
from sweep.physics.step.timing import StepCosts, StepWork, TimeBreakdown, step, step_costs

GRAPH_TOKENS = 512.0
"""The largest step for which vLLM captures a graph, by default."""


def busy_stages(pool: Pool) -> Array:
    """The most stages that decode at once."""
    serial = pool.engine.one_stage_busy
    return pool.shard.pp if serial is None else xp.where(serial > 0, 1.0, pool.shard.pp)


class Replica(NamedTuple):
    pool: Pool
    traffic: Traffic
    costs: StepCosts
    attending: AttentionTime
    stride: Stride
    draft: tuple[StepCosts, AttentionTime] | None
    prompt_tokens: Array  # of one request, that need prefill
    prompt_attention: Array
    slowest_stage: Array  # its share of a step
    launching: Array  # host time to launch the kernels of a step that holds a prompt
    intricate_layers: Array  # expert, latent and recurrent ones, which take the host longest

    @property
    def steps(self) -> Array:
        """Steps that one request takes."""
        return at_least(self.traffic.output_tokens / self.stride.kept, 1.0)

    def micro_batches(self, requests: Array) -> Array:
        return at_most(at_least(requests * self.traffic.samples, 1.0), busy_stages(self.pool))

    def _decode_work(self, requests: Array, queries: Array, attending: AttentionTime) -> StepWork:
        sequences = requests * self.traffic.samples / self.micro_batches(requests)
        on_rank = materialize(
            at_least(sequences * (1 / self.pool.shard.dp), at_most(sequences, 1.0))
        )
        return StepWork(
            tokens=sequences * queries,
            rank_tokens=on_rank * queries,
            outputs=on_rank * queries,
            sequences=on_rank,
            cache=on_rank * attending.cache - at_least(on_rank - 1, 0.0) * attending.spared,
            attention=on_rank * attending.compute,
        )

    def _with_prompts(self, work: StepWork, prompts: Array, on_rank: Array) -> StepWork:
        return work._replace(
            tokens=materialize(work.tokens + prompts * self.prompt_tokens),
            rank_tokens=materialize(work.rank_tokens + on_rank * self.prompt_tokens),
            attention=work.attention + on_rank * self.prompt_attention,
        )

    def _drafting(self, requests: Array) -> TimeBreakdown:
        if self.draft is None:
            return TimeBreakdown()
        costs, attending = self.draft
        return step(costs, self._decode_work(requests, 1.0, attending)).times(self.stride.drafted)

    def _waiting_on_stages(self, requests: Array) -> Array:
        """Once micro-batches fill the stages, the slowest stage sets the pace."""
        return materialize(at_least(self.micro_batches(requests) * self.slowest_stage, 1.0))

    def decode(self, requests: Array) -> TimeBreakdown:
        """The time between two steps of a sequence, with `requests` decoding and no prompt."""
        parts = step(self.costs, self._decode_work(requests, self.stride.queries, self.attending))
        return parts.plus(self._drafting(requests)).times(self._waiting_on_stages(requests))

    def mixed(self, requests: Array, prompts: Array, on_rank: Array) -> Array:
        """The same for a step that also holds `prompts`, `on_rank` of them on the busiest rank.

        Both may be fractions, for a prompt that is cut into chunks.
        """
        work = self._decode_work(requests, self.stride.queries, self.attending)
        device = step(self.costs, self._with_prompts(work, prompts, on_rank)).total
        if self.draft is not None:
            catching_up = self.draft[0].dense_per_token * on_rank * self.prompt_tokens
            device = device + self._drafting(requests).total
            device = device + xp.where(self.stride.drafted > 0, catching_up, 0.0)
        launching = self.launching * at_most(self.prompt_tokens, 1.0)
        return roofline(device, launching) * self._waiting_on_stages(requests)

    def prefill(self, prompts: Array, on_rank: Array) -> Array:
        """A step of prompts alone, through every stage."""
        work = self._with_prompts(StepWork(0.0, 0.0, 1.0, 1.0, 0.0, 0.0), prompts, on_rank)
        return roofline(step(self.costs, work).total, self.launching)

    @property
    def prompts_a_chunk(self) -> Array:
        """Prompts that one rank takes in one step."""
        return self.pool.engine.prefill_chunk / at_least(self.prompt_tokens, 1.0)

    def packed(self) -> Array:
        """One prompt's share of the replica's time when prompts fill every step and stage."""
        prompts = self.prompts_a_chunk * self.pool.shard.dp
        return self.prefill(prompts, self.prompts_a_chunk) * self.slowest_stage / prompts

    def prefill_alone(self, prompts: Array) -> Array:
        """From the first of `prompts` entering an idle replica to the last leaving it."""
        on_rank = at_least(prompts / self.pool.shard.dp, 1.0)
        chunks = at_least(on_rank / self.prompts_a_chunk, 1.0)
        passes = 1 + (chunks - 1) * self.slowest_stage
        return passes * self.prefill(prompts / chunks, on_rank / chunks)


def _launching(model: Model, constants: Constants, prompt_tokens: Array) -> Array:
    """Engines replay a captured graph for a short prompt, and launch each kernel of a long one."""
    size = prompt_tokens / GRAPH_TOKENS
    captured = 1 / (1 + size * size)
    return constants.launch_time * model.sublayers / 2 * (1 - constants.graph_saving * captured)


def _with_engine_rates(pool: Pool) -> Pool:
    if pool.engine.half_sums is None:
        return pool
    rate = at_least(pool.chip.flops_bf16, pool.engine.half_sums * pool.chip.flops_int8 / 2)
    return pool._replace(chip=pool.chip._replace(flops_bf16=rate))


def _costs(config: Configuration, pool: Pool, offload: Array) -> StepCosts:
    costs = step_costs(config.model, config.formats, pool, offload)
    if config.offload is None or (kind := config.offload.host) is None:
        return costs
    return costs._replace(
        dense_stream=costs.dense_stream * (1 - kind.experts),
        host=host_costs(config.model, config.formats, pool, kind, offload),
    )


def replica(config: Configuration, pool: Pool, traffic: Traffic, offload: Array) -> Replica:
    pool = _with_engine_rates(pool)
    model, constants, pace = config.model, pool.constants, stride(config.decoding)
    context = traffic.input_tokens + traffic.output_tokens / 2
    cached = xp.maximum(traffic.cached_tokens, traffic.shared_tokens)
    cached = xp.minimum(cached, traffic.input_tokens)
    shared = xp.minimum(traffic.shared_tokens, traffic.input_tokens) / at_least(context, 1.0)
    draft = None
    if config.decoding is not None:
        small = config.decoding.draft
        drafting = pool._replace(
            shard=pool.shard._replace(pp=1.0, ep=at_most(pool.shard.ep, small.model.experts)),
            constants=constants._replace(step_time=constants.draft_time),
        )
        draft = (
            step_costs(small.model, small.formats, drafting, 0.0),
            decode_attention(small.model, config.kv_bytes, drafting, context, 1.0, shared),
        )
    return Replica(
        pool=pool,
        traffic=traffic,
        costs=materialize(_costs(config, pool, offload)),
        attending=materialize(
            decode_attention(model, config.kv_bytes, pool, context, pace.queries, shared)
        ),
        stride=pace,
        draft=materialize(draft),
        prompt_tokens=traffic.input_tokens - cached,
        prompt_attention=materialize(prompt_attention(model, pool, traffic.input_tokens, cached)),
        slowest_stage=materialize(stage_share(model, pool.shard)),
        launching=_launching(model, constants, traffic.input_tokens - cached),
        intricate_layers=model.expert_layers + model.latent_layers + model.recurrent_layers,
    )
