"""Tell one build of the package from another, so that their blocks never mix."""

import functools
import hashlib
from pathlib import Path

from sweep.version import __version__

# All that stands between a job's numbers and the bytes of a block.
_SOURCES = (
    "physics/**/*.py",
    "dataset/masking.py",
    "dataset/derived.py",
    "dataset/chunks.py",
    "grid/expressions.py",
    "compute/kernel.py",
    "compute/two_stages.py",
    "compute/folding.py",
    "compute/job.py",
    "compute/tiling.py",
)


def build() -> str:
    """The version, and a digest of the formulas, which a checkout changes under one version."""
    return f"{__version__} (formulas {_digest()})"


@functools.cache
def _digest() -> str:
    digest = hashlib.sha256()
    for pattern in _SOURCES:
        for path in sorted(Path(__file__).parents[1].glob(pattern)):
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]
