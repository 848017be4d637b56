"""One Python expression of a formula, and what its names mean, worked out before it is evaluated.

A name is a column of the data, a variable of the caller's or a built-in. `Expression` records
which, the functions on values say what may be copied or saved, and those on syntax trees find the
names.
"""

import ast
import copy
import importlib
import sys
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data.columns import is_plain, listing
from assuremodels.data.syntax import parse_expression, quoted, suggestion
from assuremodels.data.transforms import DEFAULTS, PATSY
from assuremodels.errors import FormulaError

NESTED_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_PARTS = (ast.Attribute, ast.Subscript, ast.Call)
# Functions that fill in a missing value, or test for one.
_HANDLE_GAPS = {
    *("fillna", "nan_to_num", "combine_first", "ffill", "bfill", "interpolate"),
    *("isna", "isnan", "isnull", "notna", "notnull", "isfinite"),
}
_OTHER_ROWS = {"shift", "transform", "cumcount", "ngroup"}  # need no value in the row itself
_LIBRARIES = ("builtins", "math", "numpy", "pandas", "patsy")  # that formulas are written with


@dataclass(frozen=True, eq=False)
class Expression:
    """An expression's `text`, its `label` in messages and tables, and the `columns` it reads."""

    text: str
    label: str
    columns: tuple[str, ...]
    # What it takes from the caller: variables by name, and parts such as `cfg.cost` by text.
    values: dict[str, Any]
    # What its calls made of whole columns in the fit, such as `x.mean()`, by text.
    learned: dict[str, Any] = field(default_factory=dict)
    optional: bool = False  # whether a row in which it is missing is kept, with the value NaN

    @classmethod
    def column(cls, name: str) -> "Expression":
        """The expression that reads the column `name`, whatever characters that has."""
        return cls(quoted(name), name, (name,), {})

    @classmethod
    def constant(cls, value: Any, label: str | None = None) -> "Expression":
        """The expression that has one `value` on all rows. By default its label is that value."""
        value = value.item() if isinstance(value, np.generic | np.ndarray) else value
        return cls("_value", str(value) if label is None else label, (), {"_value": value})

    @classmethod
    def bind(
        cls, text: str, known: Collection[str], scope: Mapping[str, Any], rows: int
    ) -> "Expression":
        """The expression `text`, with each name looked up as a column, a variable or a built-in.

        The `known` columns come first, then the caller's `scope`, then patsy's and Python's
        built-ins. A name that is called is never a column. A vector in `scope` with a value for
        each of the data's `rows` is one. Other variables are copied, so that later edits cannot
        change the model.
        """
        tree, values = _take_parts(text, known, scope, rows)
        columns = []
        for node, name, called in [use for use in free_names(tree) if use[1] not in values]:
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
            elif node is tree and (value is None or is_code(value)):  # it cannot stand alone
                raise FormulaError(no_column(name, known))
            elif variable:
                values[name] = value
            elif value is None or not isinstance(node, ast.Name):  # it is no built-in either
                raise FormulaError(no_column(name, known))
        values = {k: _snapshot(v) for k, v in values.items() if v is not PATSY.get(k, Absent)}
        return cls(text, column_name(tree) or text, tuple(dict.fromkeys(columns)), values)

    def tree(self) -> ast.expr:
        """Parse the expression anew, with a plain name in place of each part whose value is stored.

        Such parts are values taken from the caller, as ``cfg.cost``, and statistics of the fitted
        rows, as ``x.mean()``. Evaluating this tree reuses them, and does not compute them again.
        """
        tree, known = parse_expression(self.text), self.values | self.learned
        return _collapse(self.text, tree, lambda part, _: part in known)

    @property
    def is_plain(self) -> bool:
        """Whether the expression is a bare column, or is made of single numbers alone.

        Such an expression cannot give other values later, so a prediction need not test it.
        """
        if self.columns:
            return self.label in self.columns
        return all(map(np.isscalar, self.values.values()))

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The columns in which a missing value drops the row.

        They are all that the expression reads, except those whose gaps it fills in or tests for, or
        that it reads only on other rows. An `optional` expression, which may be NaN, has none.
        """
        optional = self.columns if self.optional else _optional_names(self.text)
        return tuple(name for name in self.columns if name not in optional)

    def numerator(self) -> set[str]:
        """The columns that are not merely divided by, such as events in ``events / hours``.

        In an estimate these hold the noise, whereas a denominator may also be a covariate or a
        weight.
        """
        nodes, names = [parse_expression(self.text)], set()
        for node in nodes:
            names.add(column_name(node))
            divides = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)
            nodes.extend([node.left] if divides else ast.iter_child_nodes(node))  # type: ignore
        return {name for name in self.columns if name in names} or set(self.columns)


def no_column(name: str, known: Collection[str]) -> str:
    """The message for a column `name` that the data lack, with a guess among the `known` ones."""
    hint = suggestion(name, known) or f" Its columns are: {listing(known) or 'none'}."
    return f"The data has no column '{name}'.{hint}"


def _is_vector(value: Any, rows: int) -> bool:
    """Whether `value` is a list or a one-dimensional array with exactly `rows` entries.

    A caller's variable of that shape is treated as a column of the data.
    """
    listed = isinstance(value, list) and len(value) == rows
    return listed or getattr(value, "shape", None) == (rows,)


def _take_parts(
    text: str, known: Collection[str], scope: Mapping[str, Any], rows: int
) -> tuple[ast.expr, dict[str, Any]]:
    """Evaluate now the parts of `text` that only take a value from the caller's objects.

    An example is ``cfg.cost``: the model then keeps that number, and not all of ``cfg``. Returns
    the syntax tree in which each such part has become a name, and their values by text. `known` are
    the data's columns and `rows` their length.
    """
    tree, values = parse_expression(text), dict[str, Any]()
    variables = ChainMap(scope, DEFAULTS)  # type: ignore[arg-type]
    free = {
        node: name
        for node, name, called in free_names(tree)
        if isinstance(node, ast.Name) and name in variables and (called or name not in known)
    }
    holders = {
        node
        for node, name in free.items()
        if name in scope and not np.isscalar(scope[name]) and not is_library(scope[name])
    }

    def settled(part: str, node: Any) -> bool:
        """Whether `node`, whose text is `part`, only takes data from the caller's objects.

        An example is ``cfg.cost``. If so, its value is stored in `values`, so that the model keeps
        that value and not the whole object.
        """
        inside = [n for n in ast.walk(node) if isinstance(n, ast.Name)]
        if holders.isdisjoint(inside) or not all(n in free for n in inside):
            return False
        names = {n.id: variables[n.id] for n in inside}
        try:
            value = eval(compile(ast.Expression(node), "<formula>", "eval"), dict(names))
        except Exception:  # the evaluation of the whole will report it
            return False
        if any(_is_vector(v, rows) for v in names.values()):  # a column, but for one item of it
            taken = isinstance(node, ast.Subscript) and pd.api.types.is_scalar(value)
        elif isinstance(node, ast.Call) and getattr(value, "shape", ())[:1] == (rows,):
            taken = False  # center(df.x) must see which rows are used
        else:
            data = isinstance(value, Mapping | pd.Series | np.ndarray)
            taken = data or is_plain(value) or pd.api.types.is_scalar(value)
        if taken:
            values[part] = value
        return taken

    return _collapse(text, tree, settled), values


def caller_scope(depth: int) -> Mapping[str, Any]:
    """The variables `depth` frames above the function that calls this; 1 is its caller.

    A formula may use the user's own variables and functions, which are looked up here.
    """
    frame = sys._getframe(1)
    for _ in range(depth):
        frame = frame.f_back or frame
    return ChainMap(dict(frame.f_locals), frame.f_globals)


@dataclass(frozen=True)
class Absent:
    """Stands for an object, such as a function, that a saved formula uses but its file lacks.

    `path` is its import path, if it has one.
    """

    path: str | None

    def find(self, name: str, scope: Mapping[str, Any]) -> Any:
        """The object that the formula calls `name`: imported, or else taken from `scope`."""
        if self.path:
            module, _, attribute = self.path.partition(":")
            with suppress(ImportError, AttributeError):
                found = importlib.import_module(module)
                return getattr(found, attribute) if attribute else found
        try:
            return eval(name, {"__builtins__": {}}, scope)  # a name, or a part such as cfg.prices
        except Exception:
            raise FormulaError(
                f"The formula uses '{name}', which could not be saved with the model. "
                f"Define {name} as it was for the fit, where you call predict."
            ) from None


def is_code(value: Any) -> bool:
    """Whether `value` is a function or a module."""
    return callable(value) or isinstance(value, ModuleType)


def is_library(value: Any) -> bool:
    """Whether `value` is a function or module of the built-ins, math, NumPy, pandas or patsy.

    Such code is what formulas are normally written with, and is not treated as the user's own.
    """
    path = import_path(value) if is_code(value) else None
    return (path or "").replace(":", ".").partition(".")[0] in _LIBRARIES


def _snapshot(value: Any) -> Any:
    """A copy of `value` if it is data, so that later edits leave it alone. Code is not copied."""
    if is_plain(value):
        return copy.deepcopy(value)
    return value.copy() if isinstance(value, dict | list | set | pd.Series | np.ndarray) else value


def import_path(value: Any) -> str | None:
    """Where another process could import `value` from, as "module" or "module:name", or None."""
    if isinstance(value, Absent):
        return value.path
    if isinstance(value, ModuleType):
        return value.__name__
    name = str(getattr(value, "__name__", ""))
    # Compiled functions of NumPy and SciPy may not know their module.
    for module in (str(getattr(value, "__module__", "")), "numpy", "scipy.special"):
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is value:
            return f"{module}:{name}"
    return None


def callee(node: ast.AST) -> str | None:
    """The function's name if `node` is a call ``name(...)``, or else None."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def column_name(node: ast.AST) -> str | None:
    """The name that `node` spells, as ``name`` or ``Q("name")``, or None for any other node."""
    if isinstance(node, ast.Call) and callee(node) == "Q":
        if len(node.args) != 1 or not isinstance(node.args[0], ast.Constant):
            raise FormulaError('Q() takes a column\'s name in quotes, as in Q("std err").')
        return str(node.args[0].value)
    return node.id if isinstance(node, ast.Name) else None


def free_names(tree: ast.AST) -> Iterator[tuple[ast.AST, str, bool]]:
    """Yield the node, the name and whether it is called, for each name that `tree` does not define.

    Those are the names that must be found among the data's columns, the caller's variables or the
    built-ins. Names that a lambda or a comprehension defines are left out. ``Q("a b")`` counts as
    the name "a b".
    """
    nodes = list(ast.walk(tree))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    for node in nodes:
        name = column_name(node)
        if name is not None and name not in local and not (name == "Q" and node in called):
            yield node, name, node in called


def part_of(text: str, node: ast.expr) -> str:
    """The part of `text` from which `node` was parsed. Stored values are keyed by such text."""
    return text.strip().encode()[node.col_offset : node.end_col_offset].decode(errors="replace")


def _collapse(text: str, tree: ast.expr, settled: Callable[[str, ast.expr], bool]) -> ast.expr:
    """`tree`, parsed from `text`, with a plain name in place of each part whose value is known.

    A part is an attribute, item or call, and `settled(its text, its node)` says whether it is
    known. Outer parts are tried first. The new name is the part's own text, under which its value
    is stored.
    """
    nodes: list[ast.AST] = [root := ast.Expression(tree)]

    def visit(child: object) -> object:
        """A plain name in place of the node `child` if its value is known, so it is not recomputed.

        Otherwise `child` itself, which is queued so that the nodes inside it are searched.
        """
        if isinstance(child, _PARTS) and settled(part := part_of(text, child), child):
            return ast.Name(part, ast.Load())
        if isinstance(child, ast.AST) and not isinstance(child, ast.JoinedStr | ast.Name):
            nodes.append(child)
        return child

    for node in nodes:
        for name, value in ast.iter_fields(node):
            setattr(node, name, [*map(visit, value)] if isinstance(value, list) else visit(value))
    return root.body


def _optional_names(text: str) -> set[str]:
    """The names in the expression `text` that may be missing in a row without making it missing.

    They are those inside a call such as ``fillna`` or ``isna``, and those that are read only on
    other rows, as by ``shift``. A gap in such a column need not drop its row.
    """
    tree, handled, elsewhere = parse_expression(text), set[ast.AST](), set[ast.AST]()
    for node in ast.walk(tree):
        function = getattr(node.func, "attr", callee(node)) if isinstance(node, ast.Call) else None
        if function in _HANDLE_GAPS:
            handled.update(ast.walk(node))
        elif function in _OTHER_ROWS:
            while isinstance(node, ast.Call | ast.Attribute) and column_name(node) is None:
                node = node.func if isinstance(node, ast.Call) else node.value
            elsewhere.add(node)
    uses = [(node, name) for node, name, _ in free_names(tree)]
    own_row = {name for node, name in uses if node not in elsewhere}
    return {name for node, name in uses if node in handled or name not in own_row}


def constants_in(expressions: Sequence[Expression]) -> dict[str, float]:
    """The single numbers that `expressions` take from the caller's variables, by name.

    They are recorded with the model's labels, since the formula's text does not show their values.
    """
    values = {name: value for e in expressions for name, value in e.values.items()}
    return {k: float(v) for k, v in values.items() if isinstance(v, Real) and k != "_value"}
