"""The matrix of covariates, with patsy's coding and column names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy

from assuremodels.data.columns import (
    Table,
    as_series,
    check_categories,
    distinct_values,
    floats,
    listing,
    numbers,
    refuse,
    show,
)
from assuremodels.data.evaluator import BOOLEANS, Evaluator, as_column, check_defined
from assuremodels.data.labels import check_labels, sort_order
from assuremodels.data.syntax import check_size
from assuremodels.data.transforms import Categories
from assuremodels.data.units import Floats
from assuremodels.errors import DataError, FormulaError

_KEEP_ROWS = patsy.NAAction("raise", NA_types=[])  # missing values have been dealt with already
# The contrasts that leave one level out, and the attribute that names it.
_SINGLED_OUT = {patsy.Treatment: "reference", patsy.Sum: "omit"}


@dataclass(eq=False)
class _Factor:
    """One factor of the covariates: an expression that gives numbers or categories.

    `code` is its text. `references` is shared with `Recipe.references`, where the fit records
    reference levels. `name`, `origin`, `memorize_passes_needed` and `eval` are patsy's protocol for
    factors.
    """

    source: Evaluator
    code: str
    references: dict[str, int]
    checked: bool  # whether the fit has accepted its values before
    levels: list[Any] | None = None
    contrast: Any = None
    width: int = 0  # of its values, or the number of levels; 0 until it has seen data
    origin = None

    def name(self) -> str:
        """The factor's text, from which patsy makes the names of its columns."""
        return self.code

    def memorize_passes_needed(self, state: Any, environment: Any) -> int:
        """Tell patsy that this factor needs no preliminary pass over the data.

        patsy makes such passes to find means and knots, which the factor's `Evaluator` keeps
        itself.
        """
        return 0

    def eval(self, state: Any, data: dict["_Factor", Any]) -> Any:
        """Hand patsy this factor's values, which `read` has already put in `data`."""
        return data[self]

    def example(self) -> Any:
        """Values with no rows, but with the width or levels that patsy needs to choose a coding."""
        if self.levels is None:
            return np.empty((0, self.width))
        return patsy.builtins.C([], self.contrast, self.levels)

    def read(self, table: Table) -> Any:
        """The factor's values on `table`: an array of numbers, or a Categorical.

        The first table decides which. Text and C() are categories, and so are booleans, unless they
        are a bare column that enters no interaction.
        """
        value, label = self.source(table), self.source.label
        marked = value if isinstance(value, Categories) else None
        if getattr(value, "ndim", 1) == 2:
            matrix = numbers(value, label)
            if len(matrix) != len(table.index) or not matrix.size:
                raise FormulaError(f"{label} must give one row for each row of the data.")
            check_defined(np.isnan(matrix).any(axis=1), matrix[:, 0], self.source, table)
            self.width = self.width or matrix.shape[1]
            return matrix
        column = as_column(marked.data if marked else value, self.source, table)
        if self.width:
            categorical = self.levels is not None
        elif isinstance(column, np.ndarray):
            number = self.source.is_column and self.source.kinds != BOOLEANS
            categorical = bool(marked) or (column.dtype == bool and not number)
        else:
            categorical = True
            if not marked and not self.checked:
                check_categories(column, label, table.index)
        if categorical:
            return self._categories(column, marked or Categories(column), table)
        self.width = 1
        return floats(column, label, table.index)

    def _categories(self, column: Any, marked: Categories, table: Table) -> pd.Categorical:
        """`column` as a Categorical with the fitted levels, refusing any other value.

        The first call fixes those levels and the contrast, from the column and the arguments of C()
        in `marked`.
        """
        label = self.source.label
        codes, seen = distinct_values(column, label)
        if self.levels is None:
            check_size(len(seen), f"{label}, with {len(seen):,} categories,")
            if not self.checked:
                check_labels(codes, seen, label, table.index)
            self.levels = self._ordered(seen[sort_order(seen)].tolist(), marked.levels)
            self.contrast, self.width = self._contrast(marked, self.levels), len(self.levels)
        position = {level: i for i, level in enumerate(self.levels)}
        codes = np.array([position.get(v, -1) for v in seen.tolist()], dtype=np.intp)[codes]
        if (unseen := codes < 0).any():
            remedy = f"Use one of {listing(map(show, self.levels))}."
            refuse(
                label, "has a category that the model lacks", remedy, unseen, column, table.index
            )
        return pd.Categorical.from_codes(codes, pd.Index(self.levels, object, tupleize_cols=False))

    def _ordered(self, seen: list[Any], given: Any) -> list[Any]:
        """The levels `seen` in the rows, in the order of the user's ``levels=`` if that is `given`.

        In a new fit, a given level that no row has is an error, since it could have no coefficient.
        """
        if given is None:
            return seen
        try:
            levels = list(dict.fromkeys(given))
        except TypeError:
            raise FormulaError(f"In {self.code}, levels= must be a list of labels.") from None
        if not self.checked and (empty := [show(v) for v in levels if v not in seen]):
            raise DataError(
                f"In {self.code}, no row used has the level {listing(empty)}. Remove it from "
                f"levels=. The rows have {listing(map(show, seen))}."
            )
        return [v for v in levels if v in seen]

    def _contrast(self, marked: Categories, levels: list[Any]) -> Any:
        """The contrast given in C(), with its reference or omitted level named by label.

        The user may give that level by position, which patsy counts among all the data's levels,
        before any row is dropped. The fit finds its position among `levels`, those of the rows
        used, and records it in `references` for saved models.
        """
        contrast = marked.contrast
        wanted = getattr(contrast, _SINGLED_OUT.get(type(contrast), ""), None)
        if wanted is not None and not self.checked:
            every = levels
            if marked.levels is None:
                data = marked.data if marked.whole is None else marked.whole
                labels = distinct_values(as_series(data, self.code), self.code)[1]
                every = getattr(labels, "categories", labels[sort_order(labels)]).tolist()
            if wanted not in every and type(wanted) is int and -len(every) <= wanted < len(every):
                wanted = every[wanted]
            if wanted not in levels:
                raise (DataError if wanted in every else FormulaError)(
                    f"In {self.code}, the reference level {show(wanted)} is not found among the "
                    f"rows used. Name one of {listing(map(show, levels))}."
                )
            self.references[self.code] = levels.index(wanted)
        if self.code in self.references:
            return type(contrast)(levels[self.references[self.code]])
        return contrast


class Design:
    """Builds the matrix of covariates, x. The first table fixes the categories and the columns.

    `sources` has an evaluator for each factor, by its text, and each of the `terms` lists its
    factors. `references` and `checked` are as in `Recipe` and `Reader`.
    """

    def __init__(
        self,
        sources: dict[str, Evaluator],
        terms: Sequence[Sequence[str]],
        references: dict[str, int],
        checked: bool,
    ) -> None:
        """Set up patsy's terms, from which the matrix of covariates will be built.

        `sources` has the compiled expression of each factor, by its text, and each of `terms` lists
        its factors. `references` records categorical factors' reference levels, and `checked` says
        that a fit has already accepted the rows. The columns are chosen when a table is first read.
        """
        self._factors = {k: _Factor(s, k, references, checked) for k, s in sources.items()}
        self._terms = [patsy.Term([self._factors[code] for code in term]) for term in terms]
        self._info: Any = None
        self.names: tuple[str, ...] = ()
        self.ends: tuple[int, ...] = ()  # of each term's columns

    def __call__(self, table: Table) -> Floats:
        """The matrix of covariates for the rows of `table`."""
        values = {factor: factor.read(table) for factor in self._factors.values()}
        try:
            if self._info is None:
                self._choose_coding()
            check_size(len(self.names), "The model", len(table.index))
            with np.errstate(all="ignore"):
                return np.asarray(patsy.build_design_matrices([self._info], values, _KEEP_ROWS)[0])
        except (DataError, FormulaError):
            raise
        except Exception as error:  # contrasts are the user's code
            reason = getattr(error, "message", error)
            raise FormulaError(f"Cannot code {listing(self._factors)}: {reason}") from error

    def _choose_coding(self) -> None:
        """Have patsy choose each term's columns, and record their names and where each term ends.

        The number of columns is bounded first, since patsy would try to build a design of any size.
        """
        least = 0
        for term in self._terms:
            sizes = [(f.width, f.levels is not None) for f in term.factors]
            check_size(math.prod(max(n, 1 + coded) for n, coded in sizes), term.name())
            least += math.prod(n - coded for n, coded in sizes)
        check_size(least, "The formula")
        examples = {factor: factor.example() for factor in self._factors.values()}
        (self._info,) = patsy.design_matrix_builders(
            [self._terms], lambda: iter([examples]), patsy.EvalEnvironment([]), _KEEP_ROWS
        )
        self.names = tuple(self._info.column_names)
        self.ends = tuple(columns.stop for columns in self._info.term_slices.values())
