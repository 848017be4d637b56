"""Run the Python examples of the README and the manual, and refresh the output shown under them.

python docs/examples.py

A page's examples share their variables. A `text` block straight after one holds what it prints.
"""

import contextlib
import io
import re
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parent
EXAMPLE = re.compile(r"(?ms)^```python\n(.*?)^```\n(\n```text\n.*?^```\n)?")


def pages():
    """The pages that have examples."""
    found = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
    return [page for page in found if EXAMPLE.search(page.read_text(encoding="utf-8"))]


def refreshed(text, name):
    """The page's text, after running its examples in a scratch folder."""
    variables = {}

    def run(match):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(match[1], name, "exec"), variables)
        plt.close("all")
        output = f"\n```text\n{printed.getvalue()}```\n" if match[2] else ""
        return f"```python\n{match[1]}```\n{output}"

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return EXAMPLE.sub(run, text)


if __name__ == "__main__":
    plt.switch_backend("Agg")
    for page in pages():
        page.write_text(refreshed(page.read_text(encoding="utf-8"), page.name), encoding="utf-8")
