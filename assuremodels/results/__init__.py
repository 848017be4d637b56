"""The one type of results, whatever chose the rule."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

from assuremodels import storage
from assuremodels.inference.curves import without_curve
from assuremodels.report.side_by_side import footer
from assuremodels.results.comparisons import Comparisons
from assuremodels.results.paths import Paths
from assuremodels.storage import files


def load(path: str | os.PathLike[str]) -> Results:
    """Open results that `Results.save` wrote, in this version or an earlier one.

    The file is a pickle, and opening one can run code: load only files that you trust.

    Returns
    -------
    Results

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "fit.pickle")
    >>> results.save(path)
    >>> again = am.load(path)
    """
    if not isinstance(results := files.load(path), Results):
        raise ValueError(f"{path} holds a {type(results).__name__}, not saved results.")
    return results


class Results(Comparisons, Paths):
    """A selection, the rule behind it, and what it pays.

    It is what `Assure.fit`, `Assure.evaluate` and `EmpiricalBayes.fit` return.

    Attributes
    ----------
    selected, n_selected, thresholds
        The decisions.
    welfare, welfare_se, welfare_total
        What they pay, corrected for tuning.
    mistakes
        The expected share of selected units that do not pay.
    params, bse, pvalues
        The rule's coefficients.

    Notes
    -----
    Start with `summary`. `compare`, `sensitivity` and `validate` test the payoff, `posterior` and
    `to_frame` describe each unit, and `predict` decides on new ones.

    Examples
    --------
    >>> chosen = tracts[results.selected]
    >>> total = results.welfare_total
    """

    default_model_infos: ClassVar[dict[str, Callable[[Any], str]]] = footer()  # for summary_col

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the results, with the columns that the model used, for `load`.

        Returns
        -------
        None

        Examples
        --------
        >>> import pathlib, tempfile
        >>> results.save(pathlib.Path(tempfile.mkdtemp(), "fit.pickle"))
        """
        files.save(self, path)

    load = staticmethod(load)

    def __copy__(self) -> Results:
        """A shallow copy, which must not go through `__reduce__` and so the saved format."""
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Results:
        """A copy with its own figures. The data and functions, which never change, are shared."""
        figures = copy.deepcopy(self._analysis.figures, memo)
        return Results(copy.copy(self.model), replace(self._analysis, figures=figures))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle in the saved format of `storage`.

        If the rule runs a user's code, the figures that need refits are computed first.
        """
        if self._problem.rule.runs_foreign_code:  # which may be gone when the results are opened
            self.summary()
            self.cov_params()
        return storage.reduced(self.model._saved._replace(analysis=self._analysis))

    def __dir__(self) -> list[str]:
        """The attributes' names for tab completion, without those that do not apply to this fit."""
        absent = ["prior", "posterior_mean", "posterior_sd"] * (
            self._selection.policy.prior is None
        )
        absent += ["by_group"] * (self._data.groups is None)
        absent += ["cost_path", "implied_cost", "plot_cost_path"] * bool(self._without_costs())
        absent += ["welfare_curve", "plot_welfare"] * bool(without_curve(self._analysis))
        return [name for name in super().__dir__() if name not in absent]

    def _repr_html_(self) -> str:
        """The summary as HTML, which notebooks display."""
        return self.summary().as_html()

    def __repr__(self) -> str:
        return f"<Results of {self.method}: {self.n_selected:,} of {self.nobs:,} units selected>"
