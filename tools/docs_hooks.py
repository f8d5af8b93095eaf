"""MkDocs hooks. Pages link as a checkout needs them to, and the site holds what they link to."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
_TOP_PAGES = {"index.md": "README.md", "CONTRIBUTING.md": "CONTRIBUTING.md"}
_LINKED = ("LICENSE", "examples/*.*", "grids/*.toml")


def on_files(files: Files, config: Any) -> Files:
    linked = [path.relative_to(ROOT).as_posix() for glob in _LINKED for path in ROOT.glob(glob)]
    sources = _TOP_PAGES | {name: name for name in linked}
    for name, source in sources.items():
        files.append(File.generated(config, name, abs_src_path=str(ROOT / source)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return markdown.replace("](../", "](").replace("](docs/", "](")
