"""Tables that print as text, HTML, LaTeX and CSV, with users' text escaped for each format."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from assuremodels.report import latex

WIDTH = 78  # characters across a text report, as in statsmodels' summaries
_PAGE = 64  # characters across a line of LaTeX's article class
_GAP = 2  # spaces between columns, where there is room
_NUMBER = re.compile(r"-?(\d[\d.,]*(e[-+]\d+)?|inf)\**")


def number(value: float, digits: int = 4) -> str:
    """`value` as text with `digits` significant digits, for summaries and tables.

    Whole parts longer than `digits` are written out with commas, up to ten million.
    """
    if value == 0 or 10**digits - 0.5 <= abs(value) < 1e7:
        return f"{float(f'{value:.{digits}g}') + 0.0:,.0f}"
    return f"{value:#.{digits}g}".replace(".e", "e").removesuffix(".")


def _inert(text: str) -> str:
    """A CSV cell, with an apostrophe in front if a spreadsheet would run it as a formula."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return "'" + text if risky else text


def wrap(text: str, width: int, indent: str = "") -> list[str]:
    """`text` as lines of at most `width`, all but the first indented. Empty text gives one line."""
    return textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False) or [""]


class ReportTable(SimpleTable):
    """Labelled rows of figures under a header or, without one, labelled lines of prose."""

    def __init__(
        self, rows: Sequence[Sequence[str]], header: Sequence[str] = (), footer: int = 0
    ) -> None:
        """Keep the text of `rows` and `header`. LaTeX rules off the last `footer` rows."""
        self.footer = footer
        self.head, self.body = list(header), [list(row) for row in rows]
        super().__init__(self._rows())

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the table as its arguments, from which statsmodels' cells are rebuilt."""
        return ReportTable, (self.body, self.head, self.footer)

    def _rows(self) -> list[list[str]]:
        """All rows of text, with the header first if there is one."""
        return [self.head] * bool(self.head) + self.body

    def _widths(self) -> Any:
        """The length of the longest text in each column."""
        return np.array([max(map(len, column)) for column in zip(*self._rows(), strict=True)])

    @property
    def is_wide(self) -> bool:
        """Whether the table could overrun a LaTeX page in type of the usual size."""
        return bool(np.sum(self._widths() + _GAP) > _PAGE)

    def as_text(self, **options: Any) -> str:
        """The table as plain text, `WIDTH` characters wide if its figures allow.

        Without a header, each row's prose is wrapped beside its label. With one, figures are
        aligned right, and the labels are wrapped in the room that is left.
        """
        widths = self._widths()
        if not self.head:
            first = widths[0] + _GAP
            return "\n".join(
                f"{label if k == 0 else '':<{first}}{line}".rstrip()
                for label, text in self.body
                for k, line in enumerate(wrap(text, WIDTH - first))
            )
        cells = widths[1:] + _GAP
        if widths[0] + cells.sum() > WIDTH:
            cells -= 1
        cells += np.clip((WIDTH - widths[0] - cells.sum()) // len(cells), 0, _GAP)
        first, lines = max(WIDTH - cells.sum(), min(widths[0], WIDTH // 6)), []
        for label, *figures in self._rows():
            text = "".join(f.rjust(width) for f, width in zip(figures, cells, strict=True))
            parts = zip_longest(wrap(label, first, " "), [text], fillvalue="")
            lines += [(part.ljust(first) + rest).rstrip() for part, rest in parts]
            if [label, *figures] == self.head:
                lines.append("-" * (first + cells.sum()))
        return "\n".join(lines)

    def as_html(self, **options: Any) -> str:
        """The table as HTML, with text escaped, labels aligned left and figures right."""

        def cell(tag: str, align: str, text: str) -> str:
            style = f"text-align:{align};padding:0.15em 0.6em"
            return f'<{tag} style="{style}">{html.escape(text)}</{tag}>'

        def row(cells: list[str], tag: str) -> str:
            figures = (cell(tag, "right" if self.head else "left", text) for text in cells[1:])
            return f"<tr>{cell('th', 'left', cells[0])}{''.join(figures)}</tr>"

        rows = [row(cells, "th" if cells is self.head else "td") for cells in self._rows()]
        # The classes keep Jupyter's MathJax from reading text between dollar signs as maths.
        opening = '<table class="simpletable tex2jax_ignore mathjax_ignore" style="margin:0.8em 0">'
        return "\n".join([opening, *rows, "</table>"])

    def as_latex_tabular(self, center: bool = True, booktabs: bool = False, **options: Any) -> str:
        """The bare LaTeX `tabular`, centred by default, under the name that statsmodels uses."""
        text = latex.tabular(self.head, self.body, self.footer, booktabs, panel=False)
        return f"\\begin{{center}}\n{text}\n\\end{{center}}" if center else text

    def as_latex(
        self, caption: str | None = None, label: str | None = None, booktabs: bool = False
    ) -> str:
        """This table alone, with the arguments of the whole report's `as_latex`."""
        return Report("", [self], []).as_latex(caption, label, booktabs)

    def as_csv(self, **options: Any) -> str:
        """The table as CSV, with any cell that a spreadsheet would run as a formula made inert."""
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in self._rows())
        return text.getvalue()


class Report(Summary):
    """A title, tables and notes. It prints as text, and shows as HTML in a notebook."""

    def __init__(self, title: str, tables: list[ReportTable], notes: list[str]) -> None:
        """Keep the parts where statsmodels' `Summary` has them, with each note on one line."""
        super().__init__()
        self.title, self.tables = title, tables
        self.extra_txt = "\n".join(" ".join(note.splitlines()) for note in notes)

    def _notes(self) -> list[str]:
        """The notes, one for each line of `extra_txt`, where statsmodels keeps them."""
        return (self.extra_txt or "").splitlines()

    def as_text(self) -> str:
        """The report within 78 columns."""
        blocks = [table.as_text() for table in self.tables]
        rule = "=" * max(WIDTH, *(len(line) for block in blocks for line in block.splitlines()))
        lines = [self.title.center(len(rule)).rstrip()] * bool(self.title)
        lines += [part for block in blocks for part in (rule, block)]
        notes = [line for note in self._notes() for line in wrap(note, WIDTH, "    ")]
        return "\n".join([*lines, rule, *notes])

    def as_html(self) -> str:
        """The report as an HTML fragment."""
        parts = [f"<p><strong>{html.escape(self.title)}</strong></p>"] * bool(self.title)
        parts += [table.as_html() for table in self.tables]
        parts += [f"<p>{html.escape(note)}</p>" for note in self._notes()]
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])

    def as_latex(
        self, caption: str | None = None, label: str | None = None, booktabs: bool = False
    ) -> str:
        """The report as a LaTeX fragment.

        Parameters
        ----------
        caption, label
            Either makes it a floating table. The caption is plain text.
        booktabs
            True uses that package's rules. Otherwise no package is needed.

        Returns
        -------
        str
        """
        panel = len(self.tables) > 1 or self.tables[0].is_wide
        tables = [latex.tabular(t.head, t.body, t.footer, booktabs, panel) for t in self.tables]
        return latex.framed(latex.centred(tables, panel), self._notes(), self.title, caption, label)

    def as_csv(self) -> str:
        """The tables one under another, then the notes."""
        notes = [ReportTable([[note] for note in self._notes()])] if self.extra_txt else []
        return "\n".join(table.as_csv() for table in [*self.tables, *notes])
