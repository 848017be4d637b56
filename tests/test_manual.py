"""The README's and the manual's examples run, and so do the vignettes, at a reduced size."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = runpy.run_path(str(ROOT / "docs" / "examples.py"))


@pytest.mark.parametrize("page", EXAMPLES["pages"](), ids=lambda page: page.name)
def test_examples_run_and_only_their_output_is_rewritten(page):
    text = page.read_text(encoding="utf-8")
    fresh = EXAMPLES["refreshed"](text, page.name)
    assert fresh.count("```") == text.count("```") and "```text\n```" not in fresh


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
