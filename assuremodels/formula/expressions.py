"""One Python expression of a formula: what its names mean, and its value on a table."""

import ast
import copy
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.errors import DataError, FormulaError
from assuremodels.formula.columns import Table, check_names, listing, refuse
from assuremodels.formula.scope import Absent, import_path, is_plain
from assuremodels.formula.syntax import parse_expression, quoted, suggestion
from assuremodels.formula.transforms import DEFAULTS, PATSY, CallSite

_HANDLES_MISSING = re.compile(r"\b(fillna|isna|isnan|isnull|notna|notnull|nan_to_num)\s*\(")
_NESTED_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOGIC = (ast.BitAnd, ast.BitOr, ast.Invert)


@dataclass(frozen=True, eq=False)
class Expression:
    """Its text, its name in messages, the columns it reads and the caller's variables it uses."""

    text: str
    label: str
    columns: tuple[str, ...]
    values: dict[str, Any]

    @classmethod
    def column(cls, name: str) -> "Expression":
        """One column."""
        return cls(quoted(name), name, (name,), {})

    @classmethod
    def constant(cls, value: Any, label: str | None = None) -> "Expression":
        """One value for all rows."""
        value = value.item() if isinstance(value, np.generic | np.ndarray) else value
        return cls("_value", str(value) if label is None else label, (), {"_value": value})

    @classmethod
    def bind(
        cls, text: str, known: Collection[str], scope: Mapping[str, Any], rows: int
    ) -> "Expression":
        """Look names up among the `known` columns, then in `scope`, then among the built-ins.

        A name that is called is never a column. A vector in `scope` of `rows` values is one.
        """
        tree = parse_expression(text)
        columns, values = [], {}
        for node, name, called in _names(tree):
            variable = isinstance(node, ast.Name) and name in scope
            value = scope.get(name) if variable else DEFAULTS.get(name)
            if called:
                if variable and callable(value) and name not in ("C", "I"):
                    values[name] = value
                elif not callable(DEFAULTS.get(name)):
                    raise FormulaError(
                        f"'{name}' in {text} is not a function that is defined here."
                        + (f" Write np.{name}." if name in vars(np) else suggestion(name, PATSY))
                    )
            elif name in known or (variable and _is_vector(value, rows)):
                columns.append(name)
            elif value is None or (node is tree and _is_code(value)):
                if not variable or node is tree:
                    raise FormulaError(no_column(name, known))
                values[name] = None
            elif variable:
                values[name] = copy.deepcopy(value) if is_plain(value) else value
            elif not isinstance(node, ast.Name):
                raise FormulaError(no_column(name, known))
        values = {name: v for name, v in values.items() if v is not PATSY.get(name, Absent)}
        return cls(text, _column_name(tree) or text, tuple(dict.fromkeys(columns)), values)

    @property
    def is_plain(self) -> bool:
        """Whether it is a bare column or is made of single numbers, and so suits any rows."""
        if self.columns:
            return self.label in self.columns
        return all(map(np.isscalar, self.values.values()))

    @property
    def required(self) -> tuple[str, ...]:
        """The columns in which a missing value makes the expression missing."""
        return () if _HANDLES_MISSING.search(self.text) else self.columns

    def numerator(self) -> set[str]:
        """The columns that it does not merely divide by."""
        nodes, names = [parse_expression(self.text)], set()
        for node in nodes:
            names.add(_column_name(node))
            divides = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)
            nodes.extend([node.left] if divides else ast.iter_child_nodes(node))  # type: ignore
        return {name for name in self.columns if name in names} or set(self.columns)

    def state(self) -> dict[str, Any]:
        """Built-ins and arrays from which `from_state` rebuilds it."""
        plain = {name: value for name, value in self.values.items() if is_plain(value)}
        return {
            "text": self.text,
            "label": self.label,
            "columns": self.columns,
            "constants": plain,
            "imports": {k: import_path(v) for k, v in self.values.items() if k not in plain},
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Expression":
        """The saved expression. Nothing is imported or run until it is evaluated."""
        absent = {name: Absent(path) for name, path in state["imports"].items()}
        return cls(
            state["text"], state["label"], tuple(state["columns"]), state["constants"] | absent
        )


def no_column(name: str, known: Collection[str]) -> str:
    """The message for a column that is not there."""
    hint = suggestion(name, known) or f" Its columns are: {listing(known) or 'none'}."
    return f"The data has no column '{name}'.{hint}"


def _is_vector(value: Any, rows: int) -> bool:
    listed = isinstance(value, list) and len(value) == rows
    return listed or getattr(value, "shape", None) == (rows,)


def _is_code(value: Any) -> bool:
    return callable(value) or isinstance(value, ModuleType)


def _callee(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def _column_name(node: ast.AST) -> str | None:
    """The name in `name` or `Q("name")`."""
    if isinstance(node, ast.Call) and _callee(node) == "Q":
        if len(node.args) != 1 or not isinstance(node.args[0], ast.Constant):
            raise FormulaError('Q() takes a column\'s name in quotes, as in Q("std err").')
        return str(node.args[0].value)
    return node.id if isinstance(node, ast.Name) else None


def _names(tree: ast.expr) -> Iterator[tuple[ast.AST, str, bool]]:
    """Each free name's node, the name, and whether it is called."""
    nodes = list(ast.walk(tree))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    bound = {"Q"} if any(_callee(node) == "Q" for node in nodes) else set()
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    for node in nodes:
        name = _column_name(node)
        if name is not None and name not in local and not (name in bound and node in called):
            yield node, name, node in called


class Evaluator:
    """A compiled expression. Its first evaluation fixes what its calls learn from the data."""

    def __init__(self, expression: Expression, scope: Mapping[str, Any], exact: bool = False):
        self.label = expression.label
        self._columns = expression.columns
        self._names = DEFAULTS | {
            name: value.find(name, scope) if isinstance(value, Absent) else value
            for name, value in expression.values.items()
        }
        self._inputs: dict[str, tuple[str, bool]] = {}
        tree = parse_expression(expression.text)
        self.is_column = _column_name(tree) in self._columns
        self._references = {n: name for n, name, call in _names(tree) if not call}
        try:
            body = ast.Expression(self._rewrite(tree, exact, nested=False))
            self._code = compile(ast.fix_missing_locations(body), "<formula>", "eval")
        except (SyntaxError, RecursionError, ValueError) as error:
            raise FormulaError(f"Cannot read '{self.label[:200]}': {error}") from None

    def _rewrite(self, node: Any, exact: bool, nested: bool) -> Any:
        """Give columns names that hide nothing, and send calls through a `CallSite`.

        Integers and booleans become floats, except where `exact` says that they are labels,
        positions or truth values.
        """
        if self._references.get(node) in self._columns:
            alias = f"_column{len(self._inputs)}"
            self._inputs[alias] = (self._references[node], exact)
            return ast.Name(alias, ast.Load())
        nested = nested or isinstance(node, _NESTED_SCOPES)
        exact = exact or _callee(node) == "C" or isinstance(node, ast.Subscript)
        direct = exact or isinstance(getattr(node, "op", None), _LOGIC)
        for field, value in ast.iter_fields(node):
            children = [
                self._rewrite(child, direct, nested) if isinstance(child, ast.AST) else child
                for child in (value if isinstance(value, list) else [value])
            ]
            setattr(node, field, children if isinstance(value, list) else children[0])
        if isinstance(node, ast.Call) and not nested:
            site = f"_call{len(self._names)}"
            self._names[site] = CallSite()
            return ast.Call(ast.Name(site, ast.Load()), [node.func, *node.args], node.keywords)
        return node

    def __call__(self, table: Table) -> Any:
        """The expression's value on the table's rows."""
        if self.is_column:
            return table.columns[self._columns[0]]
        names = dict(self._names)
        for alias, (name, exact) in self._inputs.items():
            column = table.columns[name]
            dtype = float if isinstance(column, np.ndarray) and not exact else None
            names[alias] = pd.Series(column, table.index, dtype, name, copy=True)
        try:
            with np.errstate(all="ignore"):
                value = eval(self._code, names)
        except (DataError, FormulaError) as error:
            raise type(error)(f"In {self.label}: {error}") from None
        except Exception as error:
            self.blame_columns(table)
            hint = " A power is written I(x**2)." if "^" in self.label else ""
            reason = f"{type(error).__name__}: {error}".removesuffix(".")
            raise FormulaError(f"Cannot evaluate {self.label}: {reason}.{hint}") from error
        if _is_code(value) or value is None or isinstance(value, Mapping | Iterator | set):
            raise FormulaError(f"{self.label} is neither a number nor a column.")
        if isinstance(value, str):
            hint = f" Write a column as {quoted(value)}, not as text." if value else ""
            raise FormulaError(f"{self.label} is the text {value[:60]!r}.{hint}")
        return value

    def blame_columns(self, table: Table) -> None:
        """Raise the error of a column that explains why the expression failed, if one does."""
        for name in self._columns:
            column = table.columns[name]
            check_names(column, name, table.index)
            if isinstance(column, np.ndarray) and (bad := np.isinf(column)).any():
                refuse(name, "is infinite", "Correct these values.", bad, column, table.index)
