"""Several fits in one table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from assuremodels._tools import number
from assuremodels.report.tables import Report, ReportTable

_STARS = (0.1, 0.05, 0.01)
FOOTER: dict[str, Callable[[Any], str]] = {
    "Method": lambda results: results.method,
    "N": lambda results: str(results.nobs),
    "Selected": lambda results: str(results.n_selected),
    "Welfare": lambda results: number(results.welfare),
    "Welfare (s.e.)": lambda results: f"({number(results.welfare_se)})",
    "Welfare in sample": lambda results: number(results.welfare_insample),
}


def _cells(results: Any, stars: bool) -> dict[str, tuple[str, str]]:
    columns = results.params.index, results.params, results.bse, results.pvalues
    return {
        name: (
            number(value) + "*" * sum(stars and p < level for level in _STARS),
            "" if se != se else f"({number(se)})",
        )
        for name, value, se, p in zip(*columns, strict=True)
    }


def summary_col(
    results: Sequence[Any] | Mapping[str, Any], model_names: Sequence[str] = (), stars: bool = False
) -> Report:
    """Fits side by side, with their welfare.

    statsmodels' function of this name accepts the results too. This one keeps four significant
    digits at any scale, and escapes names in LaTeX, HTML and CSV.

    Parameters
    ----------
    results
        A list of results, or a dict of them by column heading.
    model_names
        Column headings. By default the columns are numbered.
    stars
        Whether to mark p-values under 0.1, 0.05 and 0.01.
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
    cells, rows = [_cells(fit, stars) for fit in results], []
    for name in dict.fromkeys(name for column in cells for name in column):
        values, errors = zip(*(column.get(name, ("", "")) for column in cells), strict=True)
        rows += [[name, *values], ["", *errors]]
    rows += [[label, *map(figure, results)] for label, figure in FOOTER.items()]
    notes = ["Standard errors in parentheses. Welfare is per unit, and corrected for tuning."]
    notes += ["* p<0.1, ** p<0.05, *** p<0.01"] * stars
    return Report("", [ReportTable(rows, ["", *names])], notes)
