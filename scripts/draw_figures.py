"""Run each page of the manual that shows a figure of its own making, and keep that figure.

python -m scripts.draw_figures
"""

import re
import shutil
import tempfile
from pathlib import Path

from tests.test_docs import BLOCK, PAGES, run_page

for page in PAGES:
    figures = re.findall(r"\]\((figures/.*\.png)\)", page.read_text())
    if figures and BLOCK.search(page.read_text()):
        with tempfile.TemporaryDirectory() as folder:
            run_page(page, folder)
            for figure in figures:
                shutil.copy(next(Path(folder).rglob(Path(figure).name)), page.parent / figure)
