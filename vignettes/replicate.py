"""Run every vignette, save its figures and output, and refresh the replication page's tables.

python vignettes/replicate.py [--out build/replication] [--page docs/replication.md]

The environment variable RUNS lowers the simulations' numbers of runs from the paper's.
"""

import argparse
import contextlib
import runpy
from pathlib import Path
from types import SimpleNamespace

import claims
import matplotlib.pyplot as plt

HERE = Path(__file__).parent
VIGNETTES = (
    "quickstart",
    "atlas",
    "experiments",
    "platform_arms",
    "firms",
    "counts",
    "teachers",
    "atlas_simulation",
    "experiments_simulation",
)


def run(name, out):
    """Run one vignette, and return its variables."""
    with (out / f"{name}.txt").open("w") as log, contextlib.redirect_stdout(log):
        variables = runpy.run_path(str(HERE / f"{name}.py"))
    for figure in map(plt.figure, plt.get_fignums()):
        figure.savefig(out / f"{figure.get_label()}.png", dpi=130)
    plt.close("all")
    return SimpleNamespace(**variables)


def markdown(header, *rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=HERE.parent / "build" / "replication")
    parser.add_argument("--page", type=Path, default=HERE.parent / "docs" / "replication.md")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    plt.switch_backend("Agg")
    page = options.page.read_text(encoding="utf-8")
    for name in VIGNETTES:
        print(f"Running {name}", flush=True)
        variables = run(name, options.out)
        for key, table in claims.TABLES.get(name, {}).items():
            text = markdown(*table(variables))
            (options.out / f"{key}.md").write_text(text, encoding="utf-8")
            before, rest = page.split(f"<!-- {key} -->\n")
            page = f"{before}<!-- {key} -->\n\n{text}\n{rest[rest.index('<!-- end -->') :]}"
    options.page.write_text(page, encoding="utf-8")
    print(f"Figures and tables are in {options.out}")


if __name__ == "__main__":
    main()
