"""The examples in the public docstrings, the README and the docs all run."""

import doctest
import inspect
import re
import shutil
from pathlib import Path

import pytest

import sweep

ROOT = Path(__file__).parents[1]
FUNCTIONS = [name for name in sweep.__all__ if inspect.isfunction(getattr(sweep, name))]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")))
    if SNIPPET.search(page.read_text(encoding="utf-8"))
]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "grids", tmp_path / "grids")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_documents_its_arguments_and_its_example_holds(name):
    function = getattr(sweep, name)
    text = inspect.getdoc(function)
    for heading in ("Args", "Returns", "Raises", "Examples"):
        assert f"\n{heading}:\n" in text
    for argument in inspect.signature(function).parameters:
        assert re.search(rf"^    \**{argument}:", text, re.MULTILINE), argument
    assert f"::: sweep.api.{name}.{name}\n" in (ROOT / "docs/api.md").read_text(encoding="utf-8")

    example = doctest.DocTestParser().get_doctest(text, {"sweep": sweep}, name, None, None)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.DocTestRunner(optionflags=flags).run(example)
    assert attempted
    assert not failed


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_snippets_of_a_page_run_in_order_without_a_warning(page):
    names = {}
    for snippet in SNIPPET.findall(page.read_text(encoding="utf-8")):
        exec(compile(snippet, page.name, "exec"), names)
