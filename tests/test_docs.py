"""Runs the manual's commands and Python, page by page."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT

BLOCK = re.compile(r"```(console|python)\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_page(page, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for language, code in BLOCK.findall(page.read_text()):
        words = [sys.executable, "-c", code] if language == "python" else ["bash", "-ec", re.sub(r"(?m)^\$ ", "", code)]
        result = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, timeout=280)
        assert result.returncode == 0, f"{code}\n{result.stderr}"


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_a_pages_examples_run_and_draw_its_figures(page, tmp_path):
    run_page(page, tmp_path)
    assert set(re.findall(r"\]\(figures/(.*)\)", page.read_text())) <= {path.name for path in tmp_path.rglob("*.png")}


def test_links_lead_to_pages_and_headings():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                    f"{page.name}: {anchor}"
                )
