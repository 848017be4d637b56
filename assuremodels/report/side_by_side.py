"""Several fits in one table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from assuremodels._tools import arguments
from assuremodels.data.syntax import term_of
from assuremodels.report.tables import Report, ReportTable, number

# A p-value gets a star for each of these that it is under, by convention.
_STARS = (0.1, 0.05, 0.01)


def footer(digits: int = 4) -> dict[str, Callable[[Any], str]]:
    """The rows under the coefficients: each label, with a function from results to its text."""
    return {
        "Method": lambda results: results.method,
        "N": lambda results: str(results.nobs),
        "Selected": lambda results: str(results.n_selected),
        "Welfare": lambda results: number(results.welfare, digits),
        "Welfare (s.e.)": lambda results: f"({number(results.welfare_se, digits)})",
        "Welfare in sample": lambda results: number(results.welfare_insample, digits),
    }


def _cells(results: Any, stars: bool, digits: int) -> dict[str, tuple[str, str]]:
    """One fit's column: for each coefficient, its value with any stars, and its standard error.

    A standard error is in parentheses, and is blank if it is NaN.
    """
    columns = results.params.index, results.params, results.bse, results.pvalues
    return {
        name: (
            number(value, digits) + "*" * sum(stars and p < level for level in _STARS),
            "" if se != se else f"({number(se, digits)})",
        )
        for name, value, se, p in zip(*columns, strict=True)
    }


def _matching(names: list[str], given: str | Sequence[str], argument: str) -> list[str]:
    """The row `names` that the user's `given` names or terms pick out, in the order given.

    A term such as C(zone) picks all its levels. One that matches nothing is an error in `argument`.
    """
    found = []
    for term in [given] if isinstance(given, str) else given:
        own = [name for name in names if term in (name, term_of(name))]
        if not own:
            raise ValueError(f"{argument}= names {term!r}, which is not among {names}.")
        found += own
    return list(dict.fromkeys(found))


def summary_col(
    results: Sequence[Any] | Mapping[str, Any],
    model_names: Sequence[str] = (),
    stars: bool = False,
    *,
    digits: int = 4,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
) -> Report:
    """Fits side by side, with their welfare.

    statsmodels' function of this name accepts the results too. This one keeps its significant
    digits at any scale, and escapes names in LaTeX, HTML and CSV.

    Parameters
    ----------
    results
        A list of results, or a dict of them by column heading.
    model_names
        Column headings. By default the columns are numbered.
    stars
        Whether to mark p-values under 0.1, 0.05 and 0.01.
    keep, drop
        Coefficients to show, in this order, or rows to leave out. A term such as ``"C(zone)"``
        stands for all its levels.

    Returns
    -------
    statsmodels.iolib.summary.Summary
        It has `as_text`, `as_html`, `as_csv` and ``as_latex(caption, label, booktabs)``.

    Examples
    --------
    >>> table = am.summary_col({"ASSURE": results, "Plug-in": model.fit("plugin")}, digits=3)
    >>> latex = table.as_latex(caption="Two rules", label="tab:rules")
    """
    if isinstance(results, Mapping):
        results, model_names = list(results.values()), model_names or list(results)
    if not isinstance(results, list | tuple) or not all(
        hasattr(fit, "n_selected") for fit in results
    ):
        raise TypeError("summary_col takes a list or a dict of this package's results.")
    names = list(map(str, model_names)) or [f"({k + 1})" for k in range(len(results))]
    if not results or len(names) != len(results):
        raise ValueError("summary_col needs at least one fit, and one heading for each.")
    cells, rows = [_cells(fit, stars, arguments.digits(digits)) for fit in results], []
    below = footer(digits)
    every = [*dict.fromkeys(name for column in cells for name in column)]
    dropped = [] if drop is None else _matching([*every, "Coefficients", *below], drop, "drop")
    for name in every if keep is None else _matching(every, keep, "keep"):
        if name not in dropped:
            values, errors = zip(*(column.get(name, ("", "")) for column in cells), strict=True)
            rows += [[name, *values], ["", *errors]]
    if rows:
        below = {"Coefficients": lambda fit: fit._role if len(fit.params) else ""} | below
    below = {k: figure for k, figure in below.items() if k in every or k not in dropped}
    rows += [[label, *map(figure, results)] for label, figure in below.items()]
    notes = ["Standard errors in parentheses. Welfare is per unit, and corrected for tuning."]
    notes += ["* p<0.1, ** p<0.05, *** p<0.01"] * stars
    return Report("", [ReportTable(rows, ["", *names], len(below))], notes)
