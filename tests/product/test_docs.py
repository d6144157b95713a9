"""Runs the Python blocks of each page, in order, as one script. Also checks the links between pages."""

import ast
import importlib.util
import os
import re

import pytest

import numba_ka as ka
from tests.product.support import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
BACKEND = re.compile(r"""(?:backend=|ka\.backend\(|ka\.use\(|device=)"(cuda|opencl|python)((?::\d)?)\"""")
NOT_IN_CI = {"cuda", "cuda:1", "cupy"}


def page_name(page):
    return str(page.relative_to(ROOT))


def blocks(page):
    """Each with the number of lines before it."""
    text = page.read_text(encoding="utf-8")
    return [(text.count("\n", 0, match.start(1)), match[1]) for match in BLOCK.finditer(text)]


def lacks(code):
    """The packages and back ends that a block names, and that this machine does not have."""
    packages, backends = set(), set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [name.name for name in node.names]
            packages |= {name.partition(".")[0] for name in names}
    for line in code.splitlines():
        for family, index in BACKEND.findall(line):
            if family == "cuda" and ".inspect(" in line:
                packages.add("numba_cuda")
            else:
                backends.add(family + index)
    return {name for name in packages if not importlib.util.find_spec(name)} | backends - set(ka.backends())


def script(page):
    """It has the page's line numbers. A block that is left out takes with it those that build on it."""
    lines, left_out = [], False
    for start, code in blocks(page):
        lacking = lacks(code)
        assert not (os.environ.get("CI") and lacking - NOT_IN_CI), f"line {start} needs {lacking}"
        left_out = bool(lacking) or (left_out and "import numba_ka" not in code)
        if not left_out:
            lines += [""] * (start - len(lines)) + code.splitlines()
    return "\n".join(lines)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=page_name)
def test_blocks_run(page, tmp_path):
    source = script(page)
    if not source:
        pytest.skip("each block needs a GPU or a package that is missing")
    path = tmp_path / f"{page.stem}_page.py"
    path.write_text(source, encoding="utf-8")
    python(path, cwd=tmp_path)


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("CONTRIBUTING.md"), *ROOT.glob("[be]*/README.md")], ids=page_name
)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page_and_ci_runs_its_test_command():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    (command,) = re.findall(r"^python3 .*pytest.*$", readme, re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()
