"""The README's and the manual's examples run, and so do the vignettes, at a reduced size."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = runpy.run_path(str(ROOT / "docs" / "examples.py"))
DECIMAL = r"-?\d+\.\d+(?:e[-+]\d+)?"


def differences(shown, printed):
    """The words that differ. Another machine's rounding may move a decimal's last digit by one."""

    def same(a, b):
        if not re.fullmatch(DECIMAL, a) or not re.fullmatch(DECIMAL, b):
            return a == b
        return abs(Decimal(a) - Decimal(b)) <= Decimal(1).scaleb(Decimal(a).as_tuple().exponent)

    words = (re.findall(rf"{DECIMAL}|\w+|\S", text) for text in (shown, printed))
    return [pair for pair in zip_longest(*words, fillvalue="") if not same(*pair)]


@pytest.mark.parametrize("page", EXAMPLES["pages"](), ids=lambda page: page.name)
def test_examples_print_what_the_page_shows(page):
    text = page.read_text(encoding="utf-8")
    assert not differences(text, EXAMPLES["refreshed"](text, page.name)), "Run make docs."


def test_a_wrong_figure_is_a_difference():
    assert not differences("b = -6.407,  n 4,270 1.5e-05", "b = -6.408, n 4,270 1.6e-05")
    for wrong in ("b = -6.409, n 4,270", "b = 6.407, n 4,270", "b = -6.407, n 4,271", "b = -6.407"):
        assert differences("b = -6.407, n 4,270", wrong)


def test_the_quickstart_prints_a_summary(capsys):
    runpy.run_path(str(ROOT / "vignettes" / "quickstart.py"))
    assert "Corrected for tuning" in capsys.readouterr().out


def test_the_replication_runs(public_data, tmp_path):
    for name in ("opportunity_atlas", "firms", "experiments", "kidney_cancer"):
        public_data(name)
    page = shutil.copy(ROOT / "docs" / "replication.md", tmp_path)
    command = [
        sys.executable,
        ROOT / "vignettes" / "replicate.py",
        "--out",
        tmp_path,
        "--page",
        page,
    ]
    subprocess.run(command, env=os.environ | {"RUNS": "2"}, check=True)
    assert {f"figure-{k:02}.png" for k in range(2, 12)} <= {
        path.name for path in tmp_path.iterdir()
    }
    assert "| 32 | 32, at b = 9.168 |" in Path(page).read_text(encoding="utf-8")
    rows = [line.split(" | ") for line in (tmp_path / "figure-12.md").read_text().splitlines()[2:]]
    first = {row[0][2:]: float(row[1].split(" / ")[0]) for row in rows}
    assert first["ASSURE shrinkage"] > first["Plug-in shrinkage"] + 5
    assert first["Ensemble"] > first["CLOSE-GAUSS"] > first["NPMLE"]
    assert abs(first["ASSURE CLOSE-GAUSS"] - first["CLOSE-GAUSS"]) < 3
