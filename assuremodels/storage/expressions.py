"""Expressions as plain state, with no more of the caller's variables than they used."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from assuremodels.data.batches import same
from assuremodels.data.columns import Table, is_plain, is_single, show
from assuremodels.data.evaluator import Evaluator
from assuremodels.data.expressions import Absent, Expression, free_names, import_path
from assuremodels.errors import DataError
from assuremodels.storage import arrays

_CONTAINERS = (Mapping, pd.Series, list, tuple, np.ndarray)


class Lookup(dict[Any, Any]):
    """Stands in for a container that a formula reads by key, and holds only the entries read.

    A file then reveals no more of a user's table than the model used. With a `source`, it gathers
    entries as they are read: in `found` or, if there are none, in `lacking`. Without, any other key
    is an error, never a missing value. It is a dict, though an empty one, so that pandas asks it
    for one key at a time.
    """

    def __init__(self, name: str, source: Any = None, found: Any = (), lacking: Any = ()) -> None:
        """Stand in for the container that a formula calls `name`, to save only the entries read.

        `source` is the user's real container while a model is being saved, and None once it is
        loaded. `found` holds the entries read so far, and `lacking` the keys that had none.
        """
        self.name, self.source, self.found, self.lacking = name, source, dict(found), set(lacking)

    def __contains__(self, key: Any) -> bool:
        """Whether the user's container has `key`, recording the answer so that it can be saved.

        A new key is looked up in the real container, `source`. A loaded model has none, so there a
        new key is an error.
        """
        if key not in self.found and key not in self.lacking and pd.isna(key) is not True:
            if self.source is None:
                raise DataError(
                    f"A saved model holds only the entries of {self.name} that its rows used, and "
                    f"not {show(key)}. Fit it with these values as a column of the data."
                )
            try:
                self.found[key] = self.source[key]
            except KeyError:
                self.lacking.add(key)
        return key in self.found

    def get(self, key: Any, default: Any = None) -> Any:
        """The entry for `key`, or `default` if the container has none."""
        return self.found[key] if key in self else default

    def __getitem__(self, key: Any) -> Any:
        """The entry for `key`, or an array of entries for an array of keys. Absent ones are NaN."""
        if isinstance(key, pd.Series | np.ndarray | list):
            return np.array([self.get(k, np.nan) for k in key])
        return self.get(key, np.nan)

    __missing__ = __getitem__  # pandas asks a dict for each key only if it has this method

    def _whole(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuse any use of the container as a whole, which its few entries could not reproduce."""
        raise TypeError(f"{self.name} is read as a whole.")

    __iter__ = __len__ = __array__ = keys = items = values = copy = _whole

    def state(self) -> tuple[str, str]:
        """The entries that were found, and the keys that had none, each as JSON text.

        This is all that a saved model keeps of the user's container.
        """
        return arrays.dumps(self.found.items()), arrays.dumps(self.lacking)

    @classmethod
    def from_state(cls, name: str, state: tuple[str, str]) -> "Lookup":
        """Rebuild, for a loaded model, the saved entries of the user's container `name`.

        `state` is what the method `state` returned. The real container is gone, so any other key is
        an error.
        """
        return cls(name, None, *map(arrays.loads, state))


def _entries_read(expression: Expression, name: str, table: Table) -> Lookup | None:
    """The entries of the container `name` that `expression` reads on the rows of `table`.

    Saving only those keeps the rest of a user's lookup table out of the file. The result is None
    unless those entries are single values and alone give the rows the same values.
    """
    values = expression.values | expression.learned

    def evaluate(stand_in: Any) -> Any:
        """The expression's value on the table, with `stand_in` in place of the container."""
        changed = replace(expression, values=values | {name: stand_in}, learned={})
        return Evaluator(changed, {})(table)

    with suppress(Exception):  # it is not read by key, or needs a function that is not here
        evaluate(reads := Lookup(name, values[name]))
        kept = Lookup.from_state(name, reads.state())
        flat = reads.found and all(map(is_single, reads.found.values()))
        if flat and same(evaluate(values[name]), evaluate(kept)):
            return kept
    return None


def _holds_mapping(value: Any) -> bool:
    """Whether `value` is a dict or other mapping, or a list or tuple with one at any depth.

    Such a value may hold entries that a formula never read, which a saved file should not reveal.
    """
    listed = isinstance(value, list | tuple)
    return any(map(_holds_mapping, value)) if listed else isinstance(value, Mapping)


def expression_state(expression: Expression, table: Table) -> dict[str, Any]:
    """`expression` as plain state, with only what the rows of `table` need of its variables.

    A container is saved whole only if it is used whole, as knots are. One that is read by key is
    cut down to the entries read. Failing that it is left out, as a function is, and must be
    importable or defined again for a prediction.
    """
    saved: dict[str, Any] = {"constants": {}, "imports": {}, "packed": {}, "lookups": {}}
    values, tree = expression.values | expression.learned, expression.tree()
    nodes = list(ast.walk(tree))
    picked = {n.value for n in nodes if isinstance(n, ast.Subscript | ast.Attribute)}
    spread = {n.value for n in nodes if isinstance(n, ast.keyword) and n.arg is None}
    uses = [(node, name) for node, name, _ in free_names(tree) if name in values]
    for name in dict.fromkeys(name for _, name in uses):
        value, places = values[name], {node for node, other in uses if other == name}
        whole, entries = True, value if isinstance(value, Lookup) else None
        if entries is None and isinstance(value, _CONTAINERS):
            entries = _entries_read(expression, name, table)
            keyed = _holds_mapping(value) or isinstance(value, pd.Series) or places & picked
            whole = name in expression.learned or places <= spread or not keyed
            if entries is not None and type(value) is dict and is_plain(value):
                whole = len(entries.found) == len(value)
                entries = None if whole else entries
        if entries is not None:
            saved["lookups"][name] = entries.state()
        elif whole and is_plain(value):
            saved["constants"][name] = value
        elif whole and (pd.api.types.is_scalar(value) or name in expression.learned):
            saved["packed"][name] = arrays.pack_value(value)
        else:
            saved["imports"][name] = import_path(value)
    return saved | {
        key: getattr(expression, key) for key in ("text", "label", "columns", "optional")
    }


def restore_expression(state: Mapping[str, Any]) -> Expression:
    """The expression that `expression_state` saved.

    Nothing is imported or run until it is evaluated.
    """
    values = state["constants"] | {name: Absent(path) for name, path in state["imports"].items()}
    values |= {k: Lookup.from_state(k, v) for k, v in state.get("lookups", {}).items()}
    packed = {name: arrays.unpack_value(v) for name, v in state.get("packed", {}).items()}
    columns, optional = tuple(state["columns"]), state.get("optional", False)
    return Expression(state["text"], state["label"], columns, values, packed, optional)


def without_unused_categories(table: Table, expressions: list[Expression]) -> Table:
    """`table` without the categories that no row has, which could reveal rows filtered out.

    An ordered category is kept if one of `expressions` names it, as in ``grade > "B"``.
    """
    columns = dict(table.columns)
    for name, column in table.columns.items():
        if isinstance(column, pd.Categorical):
            users = [e for e in expressions if name in e.columns and column.ordered]
            named = [n.value for e in users for n in ast.walk(e.tree()) if type(n) is ast.Constant]
            named += [v for e in users for v in e.values.values() if pd.api.types.is_scalar(v)]
            kept = set(named) | set(column.remove_unused_categories().categories)
            labels = column.categories[[label in kept for label in column.categories]]
            columns[name] = column.set_categories(labels)
    return Table(table.index, columns)
