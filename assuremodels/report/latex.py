"""LaTeX for tables, with users' text escaped so that it prints as it was written."""

import re
import unicodedata
from collections.abc import Sequence

_ESCAPES = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end these two would be read as its options
    "*": "{*}",
    '"': r"\texttt{\char34}",
    "\n": " ",
    "\N{THIN SPACE}": r"\,",
    "\N{NARROW NO-BREAK SPACE}": r"\,",
    "\N{MODIFIER LETTER TURNED COMMA}": "`",
    "\N{MINUS SIGN}": "$-$",
    "\N{PRIME}": "$'$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≠": r"$\neq$",
    "≈": r"$\approx$",
    "∞": r"$\infty$",
    "√": r"$\surd$",
}
_CAPITALS = ("gamma", "delta", "theta", "lambda", "xi", "pi", "sigma", "phi", "psi", "omega")
for _letter in map(chr, range(0x3B1, 0x3CA)):  # pdfLaTeX has the Greek letters only in maths
    _name = unicodedata.name(_letter).removeprefix("GREEK SMALL LETTER ").lower()
    _name = {"lamda": "lambda", "final sigma": "varsigma"}.get(_name, _name)
    _ESCAPES[_letter] = "o" if _name == "omicron" else f"$\\{_name}$"
    if _name in _CAPITALS:
        _ESCAPES[_letter.upper()] = f"$\\{_name.title()}$"
_TABLE = str.maketrans(_ESCAPES)
_MINUS = re.compile(r"(?<![^\s(])-(?=\d|inf\b)")  # a hyphen that is the sign of a number
_POWER = re.compile(r"(?<![^\s($])(\d(?:\.\d+)?)e\+?(-?)0*(\d+)(?!\w)")  # a number such as 1.5e-07


def escaped(text: str) -> str:
    """`text` made safe for LaTeX, with real minus signs, and hyphens that do not join as dashes."""
    # pdfLaTeX knows accented letters, and not a letter followed by a combining accent.
    text = _MINUS.sub("$-$", unicodedata.normalize("NFC", text).translate(_TABLE))
    return re.sub("-(?=-)", "-{}", text)


def _cell(text: str) -> str:
    """A table cell's text, escaped, with a number such as 1e-07 written as a power of ten."""
    return _POWER.sub(r"\1${}\\cdot10^{\2\3}$", escaped(text))


def tabular(
    head: Sequence[str], body: Sequence[Sequence[str]], footer: int, booktabs: bool, panel: bool
) -> str:
    """One LaTeX table: columns of figures under `head` or, without one, labelled paragraphs.

    The last `footer` rows are ruled off. `booktabs` uses that package's rules, and a `panel` is
    stretched to the width of the line.
    """
    columns = "l" + ("r" * (len(head) - 1) if head else r"p{0.8\linewidth}")
    rules = (r"\toprule", r"\midrule", r"\bottomrule") if booktabs else (r"\hline",) * 3
    rows = [" & ".join([escaped(label), *map(_cell, cells)]) + r" \\" for label, *cells in body]
    if footer:
        rows.insert(-footer, rules[1])
    if head:
        rows[:0] = [" & ".join(map(escaped, head)) + r" \\", rules[1]]
    kind = "tabular*" if panel else "tabular"
    filling = r"{\linewidth}{@{\extracolsep{\fill}}" + columns + "@{}}"
    layout = filling if panel else f"{{{columns}}}"
    return "\n".join([rf"\begin{{{kind}}}{layout}", rules[0], *rows, rules[2], rf"\end{{{kind}}}"])


def centred(tables: list[str], panel: bool) -> str:
    """LaTeX `tables` centred one under another, in small type if `panel`, so as to fit a page."""
    size = r"\footnotesize\setlength{\tabcolsep}{2pt}" * panel
    body = "\\par\\smallskip\n".join(tables)
    return "\n".join([r"{\par\medskip\centering" + size, body + r"\par\medskip}"])


def framed(body: str, notes: list[str], title: str, caption: str | None, label: str | None) -> str:
    """A LaTeX `body` and its `notes`, under a bold `title` or as a floating table.

    It floats if it has a `caption` or a `label`. A label cannot be escaped, so an unsafe one is
    refused.
    """
    if label is not None and not re.fullmatch(r"[\w:./ -]+", label):
        raise ValueError(f"label={label!r} may hold letters, digits and : . / _ - alone.")
    parts = [body, *(rf"{{\footnotesize\noindent {escaped(note)}\par}}" for note in notes)]
    heading = escaped(title if caption is None else caption)
    if caption is None and label is None:
        return "\n".join([rf"\centerline{{\textbf{{{heading}}}}}"] * bool(title) + parts)
    opening = [r"\begin{table}[htbp]", rf"\caption{{{heading}}}"]
    return "\n".join([*opening, *[rf"\label{{{label}}}"] * bool(label), *parts, r"\end{table}"])
