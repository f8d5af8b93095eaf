"""The commands that serve traffic request by request: replay and size."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sweep
from sweep.cli import options
from sweep.cli.answers import computing, keep_inputs, next_command, save, show
from sweep.cli.arguments import Arguments, read_arguments
from sweep.cli.options import Format, Formatted, Saved, SubjectTo


def replay(
    words: options.GridWords = None,
    subject_to: SubjectTo = None,
    requests: Annotated[
        bool, Option("--requests", help="Keep each request's times, for -o and --format.")
    ] = False,
    out: Saved = None,
    format: Formatted = Format.TABLE,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    cluster: options.Cluster = None,
) -> None:
    """Serve a request log on every configuration, and print the tails.

    \b
    sweep replay workload=requests.csv model=Qwen3-32B hardware=h100-sxm replicas=1,2,4
    """
    from sweep.views.terminal.traffic import replay_text

    arguments = _read(words, out)
    keywords: dict[str, Any] = arguments.settings | {
        "subject_to": subject_to or None,
        "requests": requests,
    }
    with computing(workers, scheduler, cluster) as client:
        result = sweep.replay(arguments.optional_file(), client=client, **keywords)
    save(result, out)
    show(result, format, replay_text)


def size(
    words: options.GridWords = None,
    subject_to: SubjectTo = None,
    confidence: Annotated[
        float, Option(metavar="CHANCE", help="That the limits hold. 0.5 takes no margin.")
    ] = 0.8,
    out: Saved = None,
    format: Formatted = Format.TABLE,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    cluster: options.Cluster = None,
) -> None:
    """Find the cheapest deployments that serve a workload, and their bills.

    It needs a model, some chips and a limit on a time, and tries the usual layouts and batches.
    `sweep workload --help` says what a log holds. request_rate=40 scales the traffic.

    \b
    sweep size workload=requests.csv model=Qwen3-32B hardware=h100-sxm,b200 precision=fp8 \\
      --subject-to "ttft_p99 <= 2 s" --subject-to "tpot_p95 <= 50 ms" -o size.nc
    """
    from sweep.views.terminal.traffic import sizing_text

    arguments = _read(words, out)
    keywords: dict[str, Any] = arguments.settings | {
        "subject_to": subject_to or None,
        "confidence": confidence,
    }
    with computing(workers, scheduler, cluster) as client:
        sizing = sweep.size(arguments.optional_file(), client=client, **keywords)
    save(sizing, out)
    show(sizing, format, partial(sizing_text, closing=[next_command(sizing, out, {})]))


def _read(words: list[str] | None, out: Path | None) -> Arguments:
    """`-o requests.csv` must not replace the log."""
    arguments = read_arguments(words)
    logs = arguments.settings.get("workload")
    named = [log for log in (logs if isinstance(logs, list) else [logs]) if isinstance(log, str)]
    keep_inputs(out, arguments.optional_file(), *named)
    return arguments
