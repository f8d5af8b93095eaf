"""What only a program may do to its process: streams, warnings, exit status, caches."""

import _thread
import io
import logging
import os
import platform
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import platformdirs

from sweep.errors import SweepError, SweepWarning
from sweep.views.terminal.words import plain

NO_ANSWER, BAD_INPUT = 1, 2
INTERRUPTED, CLOSED_PIPE = 130, 141  # as a shell reports those signals

_CACHE_VARIABLE = "JAX_COMPILATION_CACHE_DIR"
_CACHE_BYTES = 256 * 2**20


def tell(message: str) -> None:
    """One line on standard error."""
    print(plain(" ".join(message.splitlines())), file=sys.stderr)


def emit(text: str) -> None:
    """Results, on standard output."""
    try:
        print(text, flush=True)
    except OSError as error:
        # Python flushes again as it exits, and would complain a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(CLOSED_PIPE)
        raise SweepError(
            f"standard output cannot be written ({error.strerror}). Send it somewhere else."
        ) from None


class _TellOnce(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.told: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.told:
            self.told.add(message)
            for line in message.splitlines():
                tell(line)


@contextmanager
def _telling_what_was_read() -> Iterator[None]:
    """The library logs what it made of users' files."""
    logger, handler = logging.getLogger("sweep"), _TellOnce()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def exit_status(command: Callable[[], object]) -> int:
    told: set[str] = set()

    def show_once(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in told:
            told.add(str(message))
            tell(f"warning: {message}")

    with warnings.catch_warnings(), _telling_what_was_read():
        warnings.simplefilter("always", SweepWarning)
        warnings.showwarning = show_once
        try:
            command()
        except SystemExit as leaving:
            return int(leaving.code or 0)
        except SweepError as error:
            tell(f"error: {error}")
            return BAD_INPUT
        except KeyboardInterrupt:
            return INTERRUPTED
    return 0


def take_over() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    sys.unraisablehook = _repeat_dropped_ctrl_c
    _cache_compiled_kernels()


def _repeat_dropped_ctrl_c(dropped: "sys.UnraisableHookArgs") -> None:
    """Python drops what a callback raises, and JAX has a callback at every garbage collection."""
    if dropped.exc_type is KeyboardInterrupt:
        # Sent at once, it would be raised in this hook, and dropped again.
        threading.Timer(0.05, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(dropped)


def _cache_compiled_kernels() -> None:
    """JAX reads these as it is imported. Machine code suits one machine, and homes are shared."""
    folder = platformdirs.user_cache_path("sweep") / "kernels" / platform.node()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK) and _CACHE_VARIABLE not in os.environ:
            os.environ[_CACHE_VARIABLE] = str(folder)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
    # A damaged or full cache costs a compilation, and nothing else.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def hide_cache_from_workers() -> None:
    """A cluster's jobs inherit the environment, but not the processor."""
    import jax  # noqa: F401  (this process reads the variable now)

    if os.environ.get(_CACHE_VARIABLE, "").endswith(os.sep + platform.node()):
        del os.environ[_CACHE_VARIABLE]
