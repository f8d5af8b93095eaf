"""Speed, cost and quality of LLM inference over millions of configurations.

The names in `__init__.pyi` are the whole public interface; every submodule is private.
"""

import importlib

import lazy_loader

# These folders share their names with public functions. Python binds a folder to its parent only
# on its first import, so importing and unbinding each one here leaves the name to the function.
for _folder in ("pareto", "replay", "search"):
    importlib.import_module(f"sweep.{_folder}")
    del globals()[_folder]

# JAX and xarray take seconds to import, and `sweep --help` must not wait for them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
