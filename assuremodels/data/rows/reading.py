"""Read and check the formula and the table of rows that are given to `am.estimates`."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data import columns
from assuremodels.data.checks import PROBLEM, REMEDY, missing_codes
from assuremodels.data.design import Design
from assuremodels.data.evaluator import BOOLEANS, EXACT, FLOATS, Evaluator, grouped, read_numbers
from assuremodels.data.expressions import Expression, no_column
from assuremodels.data.recipe import complete_rows
from assuremodels.data.repeats import check_repeated_rows
from assuremodels.data.syntax import parse, quoted, quoting_hint
from assuremodels.data.units import Floats, Ints
from assuremodels.errors import DataError, FormulaError

_EXAMPLE = 'am.estimates("score ~ lag + C(grade)", pupils, unit="teacher")'
_PLACEHOLDER = "_units"  # a rule term, without which `parse` reads no formula


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows from which units' effects are estimated, with no missing values or zero weights.

    Attributes
    ----------
    regressor
        The variable on which each unit has its own slope, or None if effects are means.
    unit, labels
        Each row's unit, as a position in the units' labels.
    block
        Each row's block, a group of one unit's rows that share a shock, or None.
    dropped
        How many of the data's rows were left out.
    """

    outcome: Floats
    controls: dict[str, Floats]
    regressor: Floats | None
    weight: Floats | None
    unit: Ints
    block: Ints | None
    labels: pd.Index
    dropped: int

    @property
    def binary(self) -> bool:
        """Whether the outcome takes exactly two values."""
        y = self.outcome
        return bool(np.all((y == y.min()) != (y == y.max())))


def read_rows(formula: str, data: Any, roles: Mapping[str, Any], scope: Mapping[str, Any]) -> Rows:
    """Evaluate the formula outcome ~ controls on `data`, and return the rows that can be used.

    `roles` names the columns of unit and, if given, of block, effect and weights. `scope` holds the
    caller's variables. Rows with a missing value or zero weight are dropped. Raises for negative
    weights, infinite values, codes for missing values, and rows that seem to be copies.
    """
    frame = columns.as_frame(data)
    known = columns.names_in(frame)

    def bind(text: str) -> Expression:
        """The expression `text`, with its names resolved as columns or the caller's variables."""
        return Expression.bind(text, known, scope, len(frame))

    try:
        outcome, terms = _parse(formula)
        factors = {code: bind(code) for term in terms for code in term}
        named = {"outcome": bind(outcome)}
    except FormulaError as error:
        raise FormulaError(f"{error}{quoting_hint(str(formula), known)}") from None
    for role, name in roles.items():
        if not isinstance(name, str):
            raise FormulaError(f"{role}= must be the name of one column, as in {_EXAMPLE}.")
        if name not in known and role in ("unit", "block"):
            raise FormulaError(no_column(name, known))
        named[role] = bind(quoted(name) if name in known else name)
    own = named["outcome"].numerator()
    if not own or any(own <= set(e.columns) for e in [*factors.values(), named["unit"]]):
        raise FormulaError(f"The outcome, {outcome}, must be a column, and not a control or unit.")
    if any(
        _is_term(t[0].removeprefix("C(").removesuffix(")"), roles["unit"])
        for t in terms
        if not t[1:]
    ):
        raise FormulaError(f"Remove {roles['unit']} from the formula: unit= gives its effects.")

    table, _ = complete_rows([*named.values(), *factors.values()], frame, scope)
    weight = None
    if "weights" in named and len(table.index):
        weight = _read_checked(Evaluator(named["weights"], scope), table, True)
        if (bad := weight < 0).any():
            remedy = "Weights must be zero or more."
            columns.refuse(roles["weights"], "is negative", remedy, bad, weight, table.index)
        if not weight.all():
            table, weight = table.take(weight > 0), weight[weight > 0]
    if not len(table.index):
        raise DataError(f"None of the data's {len(frame):,} rows is complete and has any weight.")

    def numbers(role: str) -> Any:
        """The finite values of the column given as `role`, such as "effect", or None if none is."""
        return _read_checked(Evaluator(named[role], scope), table) if role in named else None

    def labelled(role: str) -> tuple[Ints, pd.Index]:
        """Each row's code, and the sorted labels, of the column given as "unit" or "block"."""
        return grouped(Evaluator(named[role], scope, EXACT), table)

    unit, labels = labelled("unit")
    block = nested(unit, labelled("block")[0]) if "block" in named else None
    effect = named["effect"].label if "effect" in named else None
    controls = _controls(factors, terms, table, scope)
    controls = {k: v for k, v in controls.items() if effect is None or not _is_term(k, effect)}
    outcomes, label = numbers("outcome"), named["outcome"].label
    check_repeated_rows(outcomes, unit if block is None else block, label, table.index)
    given = outcomes, controls, numbers("effect"), weight
    return Rows(*given, unit, block, labels, len(frame) - len(unit))


def nested(unit: Ints, codes: Ints) -> Ints:
    """Number the combinations of `unit` and `codes` from 0, so that no block spans two units.

    A *block* is a group of rows that share a shock. A label such as a year, which many units have,
    thus becomes a separate block in each unit.
    """
    return pd.factorize(unit * (codes.max() + 1) + codes)[0]


def _parse(formula: str) -> tuple[str, list[tuple[str, ...]]]:
    """Split outcome ~ controls into the outcome's text and each term's tuple of factors.

    The parser of `am.assure`'s formulas is reused, with a placeholder for the rule term it needs.
    """
    sides = formula.partition("~") if isinstance(formula, str) else ("",)
    if not all(map(str.strip, sides)) or "|" in re.sub(r"\(.*\)", "", formula):
        raise FormulaError(
            f"The formula is outcome ~ controls, or outcome ~ 1, with no bar: {_EXAMPLE}"
        )
    parsed = parse(f"{sides[0]} ~ {_PLACEHOLDER}() + {sides[2]}", [_PLACEHOLDER], {})
    return parsed.estimate, [term for term in parsed.covariates if term]


def _is_term(column: str, label: str) -> bool:
    """Whether the design's `column` is the variable `label`, whatever its quoting and spaces.

    It finds controls that merely repeat the variable given as unit= or effect=.
    """
    spellings = {"".join(text.split()) for text in (label, quoted(label), f"Q({label!r})")}
    return "".join(column.removesuffix("[T.True]").split()) in spellings


def _read_checked(source: Evaluator, table: columns.Table, amounts: bool = False) -> Floats:
    """Evaluate `source` on the rows as floats, refusing infinities and codes for missing values.

    With `amounts`, as for weights, a short number such as 99 is too common to be taken for a code.
    """
    return _checked(read_numbers(source, table), source.label, table, amounts)


def _checked(values: Floats, name: str, table: columns.Table, amounts: bool = False) -> Floats:
    """Return `values`, or raise if any is infinite or looks like a code for a missing value.

    The error calls the column `name`, and points to the rows of `table`. With `amounts`, as for
    weights, a short number such as 99 is not taken for a code.
    """
    if (bad := np.isinf(values)).any():
        columns.refuse(name, "is infinite", "Correct these values.", bad, values, table.index)
    if (bad := missing_codes(values, amounts)).any():
        columns.refuse(name, PROBLEM, REMEDY + "give it in other units.", bad, values, table.index)
    return values


def _controls(
    factors: dict[str, Expression],
    terms: list[tuple[str, ...]],
    table: columns.Table,
    scope: Mapping[str, Any],
) -> dict[str, Floats]:
    """The controls' columns by name, as patsy would code these `terms`, less the intercept.

    `factors` holds the expression for each factor in them. A numeric column that is in no
    interaction bypasses patsy, so that it is not copied.
    """
    uses = Counter(code for term in terms for code in term)
    interacting = {code for term in terms if term[1:] for code in term}
    sources, controls = {}, {}
    for code in uses:
        source = Evaluator(factors[code], scope, BOOLEANS if code in interacting else FLOATS)
        if source.is_column and code not in interacting and isinstance(source(table), np.ndarray):
            controls[code] = read_numbers(source, table)
        else:
            sources[code] = source
    if sources:
        design = Design(sources, [(), *(t for t in terms if t[0] in sources)], {}, False)
        matrix = design(table)
        controls |= {name: matrix[:, j] for j, name in enumerate(design.names) if j}
    return {name: _checked(values, name, table) for name, values in controls.items()}
