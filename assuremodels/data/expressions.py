"""One Python expression of a formula, and what its names mean."""

import ast
import copy
import importlib
import sys
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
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
    """Its text, its name in messages and the columns that it reads."""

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
        tree, values = _take_parts(text, known, scope, rows)
        parts, columns = set(values), []
        for node, name, called in free_names(tree):
            if name in parts:
                continue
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
        """A new syntax tree, in which each part whose value is known has become a name."""
        tree, known = parse_expression(self.text), self.values | self.learned
        return _collapse(self.text, tree, lambda part, _: part in known)

    @property
    def is_plain(self) -> bool:
        """Whether it is a bare column or is made of single numbers."""
        if self.columns:
            return self.label in self.columns
        return all(map(np.isscalar, self.values.values()))

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The columns in which a missing value makes the expression missing."""
        optional = self.columns if self.optional else _optional_names(self.text)
        return tuple(name for name in self.columns if name not in optional)

    def numerator(self) -> set[str]:
        """The columns that it does not merely divide by."""
        nodes, names = [parse_expression(self.text)], set()
        for node in nodes:
            names.add(column_name(node))
            divides = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)
            nodes.extend([node.left] if divides else ast.iter_child_nodes(node))  # type: ignore
        return {name for name in self.columns if name in names} or set(self.columns)


def no_column(name: str, known: Collection[str]) -> str:
    """The message for a column that is not there."""
    hint = suggestion(name, known) or f" Its columns are: {listing(known) or 'none'}."
    return f"The data has no column '{name}'.{hint}"


def _is_vector(value: Any, rows: int) -> bool:
    listed = isinstance(value, list) and len(value) == rows
    return listed or getattr(value, "shape", None) == (rows,)


def _take_parts(
    text: str, known: Collection[str], scope: Mapping[str, Any], rows: int
) -> tuple[ast.expr, dict[str, Any]]:
    """Work out the parts that only take a value from the caller's objects, as `cfg.cost` does."""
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
    """The variables `depth` frames above the function that calls this; 1 is its caller."""
    frame = sys._getframe(1)
    for _ in range(depth):
        frame = frame.f_back or frame
    return ChainMap(dict(frame.f_locals), frame.f_globals)


@dataclass(frozen=True)
class Absent:
    """Something that a formula uses but that was not saved, with its import path if it has one."""

    path: str | None

    def find(self, name: str, scope: Mapping[str, Any]) -> Any:
        """The object, by import or else from `scope`."""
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
    """Whether `value` is a function or module of those that formulas are written with."""
    path = import_path(value) if is_code(value) else None
    return (path or "").replace(":", ".").partition(".")[0] in _LIBRARIES


def _snapshot(value: Any) -> Any:
    """A copy of data, which later edits then leave alone. Other objects are not copied."""
    if is_plain(value):
        return copy.deepcopy(value)
    return value.copy() if isinstance(value, dict | list | set | pd.Series | np.ndarray) else value


def import_path(value: Any) -> str | None:
    """The path, as module or module:name, if another process could import `value`."""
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
    """The name in `name(...)`."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def column_name(node: ast.AST) -> str | None:
    """The name in `name` or `Q("name")`."""
    if isinstance(node, ast.Call) and callee(node) == "Q":
        if len(node.args) != 1 or not isinstance(node.args[0], ast.Constant):
            raise FormulaError('Q() takes a column\'s name in quotes, as in Q("std err").')
        return str(node.args[0].value)
    return node.id if isinstance(node, ast.Name) else None


def free_names(tree: ast.AST) -> Iterator[tuple[ast.AST, str, bool]]:
    """Each free name's node, the name, and whether it is called."""
    nodes = list(ast.walk(tree))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    for node in nodes:
        name = column_name(node)
        if name is not None and name not in local and not (name == "Q" and node in called):
            yield node, name, node in called


def part_of(text: str, node: ast.expr) -> str:
    """The text of one node. Saved values are found by it."""
    return text.strip().encode()[node.col_offset : node.end_col_offset].decode(errors="replace")


def _collapse(text: str, tree: ast.expr, settled: Callable[[str, ast.expr], bool]) -> ast.expr:
    """Make each outermost attribute, item or call that is `settled` a name, spelt as its text."""
    nodes: list[ast.AST] = [root := ast.Expression(tree)]

    def visit(child: object) -> object:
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
    """The names that may be missing in a row: those filled, tested, or read on other rows."""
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
