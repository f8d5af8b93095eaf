"""Speed, cost and quality of LLM inference over millions of configurations.

These names are the whole public interface; every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sweep.errors import SweepError, SweepWarning
from sweep.version import VERSION as __version__

if TYPE_CHECKING:
    from sweep.calibration.calibrate import calibrate
    from sweep.calibration.validate import validate
    from sweep.compute.function import function
    from sweep.compute.points import evaluate
    from sweep.compute.sweeps import run
    from sweep.optimize.composing import compose
    from sweep.optimize.fleets import plan
    from sweep.optimize.fronts import pareto
    from sweep.optimize.searching import search
    from sweep.views.explaining import explain
    from sweep.views.launching import export
    from sweep.views.plots import plot
    from sweep.views.reports import report

__all__ = [
    "SweepError",
    "SweepWarning",
    "__version__",
    "calibrate",
    "compose",
    "evaluate",
    "explain",
    "export",
    "function",
    "pareto",
    "plan",
    "plot",
    "report",
    "run",
    "search",
    "validate",
]

# JAX and xarray take seconds to import, and `sweep --help` must not wait for them.
_HOMES = {
    "calibrate": "calibration.calibrate",
    "compose": "optimize.composing",
    "evaluate": "compute.points",
    "explain": "views.explaining",
    "export": "views.launching",
    "function": "compute.function",
    "pareto": "optimize.fronts",
    "plan": "optimize.fleets",
    "plot": "views.plots",
    "report": "views.reports",
    "run": "compute.sweeps",
    "search": "optimize.searching",
    "validate": "calibration.validate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sweep' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sweep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
