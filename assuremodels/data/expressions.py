"""One Python expression of a formula, and what its names mean."""

import ast
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data.columns import listing
from assuremodels.data.scope import Absent, is_code, is_library, is_plain, snapshot
from assuremodels.data.syntax import parse_expression, quoted, suggestion
from assuremodels.data.transforms import DEFAULTS, PATSY
from assuremodels.data.trees import collapse, column_name, free_names, optional_names
from assuremodels.errors import FormulaError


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
            elif value is None or (node is tree and is_code(value)):
                if not variable or node is tree:
                    raise FormulaError(no_column(name, known))
                values[name] = None
            elif variable:
                values[name] = value
            elif not isinstance(node, ast.Name):
                raise FormulaError(no_column(name, known))
        values = {k: snapshot(v) for k, v in values.items() if v is not PATSY.get(k, Absent)}
        return cls(text, column_name(tree) or text, tuple(dict.fromkeys(columns)), values)

    def tree(self) -> ast.expr:
        """A new syntax tree, in which each part whose value is known has become a name."""
        tree, known = parse_expression(self.text), self.values | self.learned
        return collapse(self.text, tree, lambda part, _: part in known) if known else tree

    @property
    def is_plain(self) -> bool:
        """Whether it is a bare column or is made of single numbers."""
        if self.columns:
            return self.label in self.columns
        return all(map(np.isscalar, self.values.values()))

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The columns in which a missing value makes the expression missing."""
        optional = optional_names(self.text)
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
    if "." not in text and "[" not in text and "(" not in text:
        return tree, values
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

    return collapse(text, tree, settled) if holders else tree, values
