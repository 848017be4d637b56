"""Evaluate one expression of a formula on a table, and read its value as numbers or labels."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data import transforms
from assuremodels.data.batches import is_rowwise, same
from assuremodels.data.columns import (
    Table,
    check_categories,
    floats,
    is_single,
    missing_rows,
    numbers,
    on_rows,
    refuse,
    show,
    tidy,
)
from assuremodels.data.expressions import (
    NESTED_SCOPES,
    Absent,
    Expression,
    callee,
    column_name,
    free_names,
    is_code,
    is_library,
    part_of,
)
from assuremodels.data.labels import sorted_codes
from assuremodels.data.syntax import quoted
from assuremodels.data.transforms import CallSite, Categories
from assuremodels.data.units import Bools, Floats, Ints
from assuremodels.errors import DataError, FormulaError

_UNDEFINED = "Change the expression, or make it a column, whose missing values drop their rows."
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant)
_LOGIC = (ast.BitAnd, ast.BitOr, ast.Invert)
# The dtype kinds of the columns that an expression sees unchanged. It sees other numbers as floats.
EXACT, BOOLEANS, FLOATS = "biO", "b", ""


class Evaluator:
    """A compiled expression, to be called with a table.

    Its first evaluation, on the fitted rows, fixes what its calls learn from the data, such as
    ``x.mean()`` or a spline's knots. `scope` supplies whatever a saved model could not keep, and
    `kinds` is `EXACT`, `BOOLEANS` or `FLOATS`. Afterwards `is_column` says whether it is a bare
    column, and `is_elementwise` whether it is known to read no row but each one's own.
    """

    def __init__(self, expression: Expression, scope: Mapping[str, Any], kinds: str = FLOATS):
        """Compile one `expression` of a formula, so that it can be evaluated on many tables.

        A function or variable that a saved model could not keep is imported, or found among the
        caller's variables, `scope`. `kinds` lists the dtype kinds of the columns that the
        expression sees unchanged; it sees other numbers as floats.
        """
        self.expression, self.label, self.kinds = expression, expression.label, kinds
        self._names = transforms.DEFAULTS | {
            name: value.find(name, scope) if isinstance(value, Absent) else value
            for name, value in expression.values.items()
        }
        self._sites: dict[str, CallSite] = {}
        self._fitted = False
        self._compile()

    def _compile(self) -> None:
        """Turn the expression into the code that `_run` evaluates on each table.

        Parts whose values are already known, such as a fitted ``x.mean()``, become constants. It
        also notes the simple cases (a bare column, C(column), row-by-row arithmetic), for which
        evaluation or its checks can be skipped.
        """
        tree, columns = self.expression.tree(), self.expression.columns
        self.is_column = column_name(tree) in columns
        self._inputs: dict[str, tuple[str, str]] = {}
        self._calls: dict[str, str] = {}
        self._is_labels = any(self.expression.text == f"C({quoted(name)})" for name in columns)
        self.is_elementwise = self.is_column or self._is_labels or self._reads_one_row(tree)
        self._references = {n: k for n, k, call in free_names(tree) if k in columns and not call}
        try:
            body = ast.Expression(self._rewrite(tree, self.kinds, nested=False))
            self._code = compile(ast.fix_missing_locations(body), "<formula>", "eval")
        except (SyntaxError, RecursionError, ValueError) as error:
            raise FormulaError(f"Cannot read '{self.label[:200]}': {error}") from None

    def _reads_one_row(self, tree: ast.expr) -> bool:
        """Whether the syntax `tree` shows that a row's value depends on that row alone.

        Such an expression is safe on new rows without being tested on batches of them. It may have
        only columns, single numbers, operators other than the matrix product, and calls that are
        known to work row by row. False means only that this could not be shown.
        """
        names, nodes = self._names | self.expression.learned, [tree]
        for node in nodes:
            if column_name(node) in self.expression.columns:
                continue
            if isinstance(node, ast.Call):
                module = getattr(node.func, "value", None)
                if isinstance(module, ast.Name) and module.id not in self.expression.columns:
                    function = names.get(module.id) is np and vars(np).get(node.func.attr)  # type: ignore[attr-defined]
                else:
                    function = names.get(callee(node) or "")
                if not transforms.is_rowwise_call(function, len(node.args) + len(node.keywords)):
                    return False
                nodes += [*node.args, *(keyword.value for keyword in node.keywords)]
            elif isinstance(node, ast.Name):
                if not np.isscalar(names.get(node.id)):
                    return False
            elif isinstance(node, _OPERATIONS):
                nodes += [n for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)]
            else:
                return False
        return "@" not in self.expression.text

    def _rewrite(self, node: Any, kinds: str, nested: bool) -> Any:
        """Rewrite the syntax tree under `node` for evaluation, and return its new root.

        Each use of a column gets an alias in `_inputs`, so that it cannot hide a function of the
        same name. Each call goes through a `CallSite`, which remembers what the call took from the
        fitted rows (a mean, a spline's knots), unless it is `nested` in a lambda, comprehension or
        f-string. `kinds` are the types of column that this node sees unchanged: integers and
        booleans become floats, except where they are labels, positions or truth values.
        """
        if node in self._references:
            alias = f"_column{len(self._inputs)}"
            self._inputs[alias] = (self._references[node], kinds)
            return ast.Name(alias, ast.Load())
        nested = nested or isinstance(node, (*NESTED_SCOPES, ast.JoinedStr))
        operator = getattr(node, "op", None)
        if callee(node) == "C" or isinstance(node, ast.Subscript) or isinstance(operator, _LOGIC):
            kinds = EXACT
        elif kinds == BOOLEANS and operator and not isinstance(operator, ast.Mult):
            kinds = FLOATS
        for field, value in ast.iter_fields(node):
            numeric = kinds == BOOLEANS and field == "args" and callee(node) != "I"
            inner = FLOATS if numeric else kinds
            children = [
                self._rewrite(child, inner, nested) if isinstance(child, ast.AST) else child
                for child in (value if isinstance(value, list) else [value])
            ]
            setattr(node, field, children if isinstance(value, list) else children[0])
        if isinstance(node, ast.Call) and not nested:
            site = f"_call{len(self._calls)}"
            self._calls[site] = part_of(self.expression.text, node)
            return ast.Call(ast.Name(site, ast.Load()), [node.func, *node.args], node.keywords)
        return node

    def __call__(self, table: Table) -> Any:
        """The expression's value on the table's rows.

        The first call must be on the fitted rows. It fixes any statistics of whole columns, such as
        ``x.mean()``, which later calls reuse so that new rows are treated as the fitted ones were.
        """
        if self.is_column:
            return table.columns[self.expression.columns[0]]
        if self._is_labels:
            return Categories(table.columns[self.expression.columns[0]])
        if self._fitted:
            return self._run(table, table)
        if table.whole is None or self.is_elementwise:
            return self._keep(self._try(table, table, None))
        try:
            return self._keep(self._try_whole(table, *table.whole))
        except (DataError, FormulaError):
            # Dropped rows may hold what it cannot take, which is harmless if it reads no other row.
            value = self._keep(self._try(table, table, None))
            if not is_rowwise(self, self.expression.columns, table):
                raise
            return value

    def _try_whole(self, table: Table, whole: Table, used: Bools) -> Any:
        """Evaluate for the first time on `whole`, all the data's rows, and return the rows `used`.

        `table` holds the rows used, those not dropped for missing values. As in patsy, a statistic
        such as ``x.mean()`` or a lag sees the dropped rows too. But if the expression's own missing
        values make it fail or make a statistic missing (*spoiled*), it sees only the rows where its
        columns are present.
        """
        present = ~missing_rows(whole, self.expression.required)
        if present.all():
            return self._try(whole, table, used)
        try:
            value = self._try(whole, table, used)
            spoiled = any(site.spoiled for site in self._sites.values())
        except (DataError, FormulaError):
            spoiled = True
        if spoiled:
            return self._try(whole.take(present), table, used[present])
        # A function from elsewhere may hide a spoiled statistic, or may need every row.
        if any(is_code(v) and not is_library(v) for v in self.expression.values.values()):
            sites = self._sites
            if not same(value, self._try(whole.take(present), table, used[present])):
                raise FormulaError(
                    f"{self.label} depends on whether the rows in which it meets a missing value "
                    "are counted. Make it a column of the data."
                )
            self._sites = sites
        return value

    def _try(self, seen: Table, table: Table, used: Bools | None) -> Any:
        """Make one attempt at the first evaluation, on the table `seen`; return the rows `used`.

        The first evaluation fixes the statistics that calls take from the data, such as
        ``x.mean()`` or a spline's knots. Each call gets a new, empty memory of them (a `CallSite`),
        so that the caller can try again on other rows if missing values ruin this attempt. `used`
        marks the rows of `seen` that the model keeps, and `table` holds just those. If `used` is
        None, the two tables are the same.
        """
        self._sites = {part: CallSite(len(seen.index), used) for part in self._calls.values()}
        value = self._run(seen, table)
        return value if used is None else self._on_used(value, seen.index, used)

    def _on_used(self, value: Any, index: pd.Index, used: Bools) -> Any:
        """The rows `used` of a `value` that was computed on all the rows in `index`.

        An expression is first evaluated with the dropped rows too, so that lags and means see them.
        This cuts its result down to the rows that the model keeps. A single number is left as it
        is.
        """
        if isinstance(value, Categories):
            return replace(value, data=self._on_used(value.data, index, used), whole=value.data)
        if getattr(value, "ndim", 1) == 2:
            if not transforms.is_rows(value, len(index)):
                raise FormulaError(f"{self.label} must give one row for each row of the data.")
            return transforms.take(value, used)
        listed = pd.api.types.is_list_like(value)
        return on_rows(value, self.label, index)[used] if listed else value

    def _keep(self, value: Any) -> Any:
        """End the first evaluation, and return its `value`.

        Summaries of whole columns, such as ``x.mean()``, are stored in the expression and compiled
        in as constants, so that new rows are evaluated with the fitted ones.
        """
        self._fitted = True
        if learned := {k: v for k, site in self._sites.items() if (v := site.close()) is not None}:
            self.expression.learned.update(learned)
            self._compile()
        return value

    def _run(self, seen: Table, table: Table) -> Any:
        """Run the compiled code on the columns of `seen`, turning any failure into a clear error.

        `seen` may include rows that were dropped for missing values. `table` holds only the rows
        that the model uses, which decide each column's type and the rows that a message names.
        """
        names = self._names | self.expression.learned
        names |= {alias: self._sites[part] for alias, part in self._calls.items()}
        try:
            for alias, (name, kinds) in self._inputs.items():
                values, dtype = _typed(seen.columns[name], table.columns[name], kinds)
                names[alias] = pd.Series(values, seen.index, dtype, name, copy=True)
            with np.errstate(all="ignore"):
                value = eval(self._code, names)
        except (DataError, FormulaError) as error:
            raise type(error)(f"In {self.label}: {error}") from None
        except Exception as error:
            self.check_columns(table)
            hint = " A power is written I(x**2)." if "^" in self.label else ""
            reason = f"{type(error).__name__}: {error}".removesuffix(".")
            raise FormulaError(f"Cannot evaluate {self.label}: {reason}.{hint}") from error
        if is_code(value) or value is None or isinstance(value, Mapping | Iterator | set):
            raise FormulaError(f"{self.label} is neither a number nor a column.")
        if isinstance(value, str):
            hint = f" Write a column as {quoted(value)}, not as text." if value else ""
            raise FormulaError(f"{self.label} is the text {value[:60]!r}.{hint}")
        return value

    def check_columns(self, table: Table) -> None:
        """After the expression has failed, raise a clearer error if one of its columns is why.

        That is a column with dates, numbers held as text or infinite values. Otherwise do nothing.
        """
        for name in self.expression.columns:
            column = table.columns[name]
            check_categories(column, name, table.index)
            if isinstance(column, np.ndarray) and (bad := np.abs(column) == np.inf).any():
                refuse(name, "is infinite", "Correct these values.", bad, column, table.index)


def _typed(column: Any, used: Any, kinds: str) -> tuple[Any, Any]:
    """A `column` that may include dropped rows, and the dtype in which an expression is to see it.

    `used` is the same column on the rows used. Its type is kept if it is among `kinds`, and other
    numbers become floats. Gaps or stray text in dropped rows thus change nothing.
    """
    if not isinstance(used, np.ndarray):
        return column, None
    if not isinstance(column, np.ndarray):  # only dropped rows hold text
        column = pd.to_numeric(np.asarray(column, dtype=object), errors="coerce")
    if used.dtype.kind not in kinds:
        return column, float
    nullable = "boolean" if used.dtype == bool else "Int64"
    return column, None if column.dtype == used.dtype else nullable


def as_column(value: Any, source: Evaluator, table: Table) -> Any:
    """`value`, which the expression `source` gave on `table`, as an array with an entry a row.

    This gives an expression's many possible results the one form that a model stores. One number is
    repeated on all rows. A missing result, such as the log of a negative number, is an error unless
    the expression is *optional*, that is, allowed to be NaN.
    """
    if isinstance(value, Categories):
        raise FormulaError(f"{source.label} gives categories where numbers are needed.")
    if any(value is table.columns[name] for name in source.expression.required):
        return value
    if is_single(value):
        column = np.full(len(table.index), as_number(value, source.label))
    else:
        column = tidy(on_rows(value, source.label, table.index))
    check_defined(np.asarray(pd.isna(column)), column, source, table)
    return column


def as_number(value: Any, label: str) -> float:
    """A single `value` as a float, or a `FormulaError` about `label` if it is no number."""
    try:
        return float(numbers(value, label))
    except DataError:
        raise FormulaError(f"{label} must be a number, not {show(value)}.") from None


def check_defined(bad: Any, values: Any, source: Evaluator, table: Table) -> None:
    """Raise if the expression `source` gave missing `values`, on the rows marked in `bad`.

    Rows with missing inputs were dropped earlier, so this catches results such as the log of a
    negative number. An *optional* expression, one that is allowed to be NaN, passes.
    """
    if bad.any() and not source.expression.optional:
        source.check_columns(table)
        refuse(source.label, "is undefined", _UNDEFINED, bad, values, table.index)


def grouped(source: Evaluator, table: Table) -> tuple[Ints, pd.Index]:
    """Read `source` as labels: each row's position among the sorted labels, and those labels.

    This turns a column of clusters, groups or units into integer codes from 0.
    """
    value = source(table)
    column = as_column(value.data if isinstance(value, Categories) else value, source, table)
    return sorted_codes(column, source.label, table.index)


def read_numbers(source: Evaluator, table: Table) -> Floats:
    """Evaluate the expression `source` on `table` as a float for each row, or say why not."""
    return floats(as_column(source(table), source, table), source.label, table.index)
