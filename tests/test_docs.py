"""Every Python block of the manual runs: a page's blocks in order, as one script."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("packages/*/README.md")]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    sorted(page for page in PAGES if BLOCK.search(page.read_text("utf-8"))),
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_examples_run(page, tmp_path):
    text = page.read_text("utf-8")
    for modules in re.findall(r"<!-- needs: (.*?) -->", text):
        for module in modules.split():
            pytest.importorskip(module)
    script = tmp_path / "page.py"
    script.write_text("\n".join(BLOCK.findall(text)), "utf-8")
    run = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("script", "function", "output"),
    [("make_api.py", "page", "api.md"), ("make_chart.py", "chart", "performance.svg")],
)
def test_generated_files_are_current(script, function, output):
    make = runpy.run_path(str(ROOT / "docs" / script))[function]
    assert (ROOT / "docs" / output).read_text("utf-8") == make(), f"run docs/{script}"
