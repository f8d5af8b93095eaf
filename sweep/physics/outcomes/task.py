"""Whole tasks: an agent's many steps, and a turn of speech."""

from typing import NamedTuple

from sweep.physics.arrays import Array, xp
from sweep.physics.numerics import at_least
from sweep.physics.records.configuration import Task, Traffic


class RequestResults(NamedTuple):
    """One request, as its user sees it."""

    ttft: Array
    tpot: Array
    latency: Array
    dollars: Array


class TaskResults(NamedTuple):
    task_success: Array
    task_time: Array
    task_cost: Array
    task_tokens_in_deadline: Array


def steps(task: Task) -> Array:
    return xp.where(task.agent > 0, task.steps, 1.0)


def _after(traffic: Traffic, task: Task, steps_done: Array) -> Traffic:
    """Each step adds its answer and a tool's reply to the context. Only the reply is new."""
    length = traffic.input_tokens + steps_done * (traffic.output_tokens + task.tool_tokens)
    cached = at_least(length - task.tool_tokens, 0.0)
    later = steps_done > 0
    return traffic._replace(
        input_tokens=length, cached_tokens=xp.where(later, cached, traffic.cached_tokens)
    )


def later_step(traffic: Traffic, task: Task) -> Traffic:
    """The mean of the steps after the first."""
    return _after(traffic, task, task.agent * task.steps / 2)


def last_step(traffic: Traffic, task: Task) -> Traffic:
    return _after(traffic, task, steps(task) - 1)


def task_results(
    task: Task, quality: Array, first: RequestResults, later: RequestResults
) -> TaskResults:
    count = steps(task)
    mistakes = count * (1 - quality)
    waiting = task.agent * (count * task.tool_time + mistakes * task.mistake_time)
    generated = 1 - task.voice * task.precomputed
    overhead = task.voice * task.overhead
    return TaskResults(
        # The floor keeps the gradient finite at a quality of 0.
        task_success=at_least(quality, 1e-12) ** count,
        task_time=overhead + waiting + generated * (first.latency + (count - 1) * later.latency),
        task_cost=generated * (first.dollars + (count - 1) * later.dollars),
        task_tokens_in_deadline=at_least(task.deadline - overhead - first.ttft, 0.0) / first.tpot,
    )
