"""The command line: arguments in, views out.

Help must not wait for JAX, xarray, pandas or NumPy, so each command imports what it needs.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from sweep.cli import catalog, fronts, measured, parts, process, single, traffic
from sweep.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

_COMMANDS: dict[str, Callable[..., None]] = {
    "run": fronts.run,
    "search": fronts.search,
    "pareto": fronts.pareto,
    "evaluate": fronts.evaluate,
    "replay": traffic.replay,
    "size": traffic.size,
    "report": fronts.report,
    "explain": single.explain,
    "export": single.export,
    "compose": parts.compose,
    "plan": parts.plan,
    "compare": measured.compare,
    "validate": measured.validate,
    "calibrate": measured.calibrate,
    "workload": catalog.workload,
    "list": catalog.show,
    "init": catalog.init,
}
for _name, _command in _COMMANDS.items():
    # Left alone, the list of commands cuts a long summary short.
    app.command(_name, short_help=(_command.__doc__ or "").partition("\n")[0])(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sweep {__version__}")
        raise typer.Exit


@app.callback()
def _sweep(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Speed, cost and quality of LLM inference over millions of configurations.

    \b
    sweep init fast-modes && sweep run grids/fast-modes.toml
    sweep run model=DeepSeek-R1 hardware=b200,mi355x batch=1,8,64
    sweep explain model=Qwen3-32B hardware=h100-sxm batch=32
    """


def run_command(arguments: Sequence[str]) -> int:
    """Run one command and give its exit status."""
    return process.exit_status(lambda: app(list(arguments), prog_name="sweep"))


def main() -> None:
    process.take_over()
    sys.exit(run_command(sys.argv[1:]))
