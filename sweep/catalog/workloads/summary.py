"""A workload's statistics in a few sentences."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sweep.catalog.workloads.workload import Lengths, Workload

_SPANS = ((2 * 86_400, 86_400, "days"), (2 * 3600, 3600, "hours"), (120, 60, "minutes"))


def sentences(workload: "Workload") -> list[str]:
    load = f"{workload.label}: {workload.requests:,} request{'s' * (workload.requests != 1)}"
    if workload.duration:
        load += (
            f" over {_span(workload.duration)}; {_figure(workload.rate)} a second, and "
            f"{_figure(workload.peak_rate)} in the busiest minute; arrival_cv "
            f"{workload.arrival_cv:.2f}."
        )
    else:
        load += ", all at once."
    lengths = [_lengths("Input", workload.input), _lengths("Output", workload.output)]
    return [load, *lengths, _reuse(workload), *workload.notes]


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _span(seconds: float) -> str:
    size, name = next((span[1:] for span in _SPANS if seconds >= span[0]), (1, "seconds"))
    return f"{_figure(seconds / size)} {name}"


def _lengths(title: str, lengths: "Lengths") -> str:
    tails = ", ".join(f"p{level} {lengths.quantile(level / 100):,.0f}" for level in (50, 90, 99))
    longest = lengths.quantile(1)
    spread = f"mean {lengths.mean:,.0f}, cv {lengths.cv:.2f}"
    return f"{title} tokens: {spread}, {tails}, longest {longest:,.0f}."


def _reuse(workload: "Workload") -> str:
    if not workload.hit_rates:
        return "Reuse: unknown, since the log has no sessions, cached tokens or hashes."
    most, size = workload.hit_rates[-1], workload.cache_size_for(0.9)
    needs = f"; a cache of {size:,.0f} tokens finds nine tenths of that" if size else ""
    return f"Reuse: {most:.0%} of the input was seen before{needs}."
