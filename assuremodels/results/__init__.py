"""The one type of results, whatever chose the rule."""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

from assuremodels import storage
from assuremodels.report.side_by_side import FOOTER
from assuremodels.results.comparisons import Comparisons
from assuremodels.results.paths import Paths
from assuremodels.storage import files


def load(path: str | os.PathLike[str]) -> "Results":
    """Open results that `Results.save` wrote, in this version or an earlier one.

    The file is a pickle, and opening one can run code: load only files that you trust.
    """
    if not isinstance(results := files.load(path), Results):
        raise ValueError(f"{path} holds a {type(results).__name__}, not saved results.")
    return results


class Results(Comparisons, Paths):
    """A selection, the rule behind it, and what it pays.

    Where a method takes `others`, each is other results on the same rows, a method of
    `Assure.fit`, or a prior's name, such as ``"auto"``, ``"npmle"``, ``"close-gauss"``,
    ``"close-npmle"`` or ``"robbins"``. A keyword gives one a label of your own.
    """

    default_model_infos: ClassVar[dict[str, Callable[[Any], str]]] = FOOTER  # for summary_col

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the results, with the columns that the model used, for `load`."""
        files.save(self, path)

    load = staticmethod(load)

    def __copy__(self) -> "Results":
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "Results":
        """The copy shares the data and the user's functions, which nothing writes to."""
        figures = copy.deepcopy(self._findings.figures, memo)
        return Results(copy.copy(self.model), replace(self._findings, figures=figures))

    def __reduce__(self) -> tuple[Any, ...]:
        if self._problem.rule.runs_foreign_code:  # which may be gone when the results are opened
            self.summary()
            self.cov_params()
        return storage.reduced(self.model._saved._replace(findings=self._findings))

    def __repr__(self) -> str:
        return f"<Results of {self.method}: {self.n_selected:,} of {self.nobs:,} units selected>"
