"""Labels of groups and categories: their codes and order, and spellings that would split them."""

import re
import unicodedata
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data.columns import EXACT_UNTIL, distinct_values, refuse
from assuremodels.data.units import Bools, Floats, Ints

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")  # soft hyphens and the like


def _spelling(text: str) -> str:
    """`text` without its case, invisible characters, or variants of spaces and of Unicode.

    Two labels with the same result are probably one label, written in two ways.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return " ".join(text.casefold().split())


def check_labels(codes: Ints, labels: pd.Index, name: str, index: pd.Index) -> None:
    """Refuse one label that is written in two ways, and long numbers that a float may have merged.

    Either would silently change the groups. `labels` are distinct, and `codes` has each row's
    position among them. `name` and `index` label the column and its rows in the message.
    """
    values = np.asarray(labels)
    if values.dtype.kind == "f" and (rounded := _are_rounded(values)).any():
        problem = "has labels that are too long for a float, which may have merged them"
        remedy = 'Read the column from its source as text, or with dtype="Int64".'
        refuse(name, problem, remedy, rounded[codes], labels[codes], index)
    if values.dtype != object:
        return
    spelled = pd.Index([_spelling(v) if isinstance(v, str) else str(v) for v in values], object)
    if spelled.has_duplicates:
        first, second = (ascii(v) for v in values[spelled == spelled[spelled.duplicated()][0]][:2])
        problem = "has labels that differ from others only by spaces, case or Unicode form"
        problem += ", or as text and as numbers" * (labels.inferred_type != "string")
        remedy = (
            f"If {first} and {second} are one label, write it one way, as with .astype(str)"
            '.str.normalize("NFKC").str.strip().str.lower(). If they are truly distinct, number '
            "the labels with pd.factorize."
        )
        refuse(name, problem, remedy, spelled.duplicated()[codes], labels[codes], index)


def _are_rounded(labels: Floats) -> Bools:
    """Which numeric `labels` are too large for their floating-point type to hold every integer.

    Rounding may have merged such labels, and so their groups. They are taken to have been stored in
    single precision if all the large ones are exact in it and some are adjacent there.
    """
    size = np.abs(labels, dtype=float)
    single = np.sort(size[(size >= EXACT_UNTIL[np.float32]) & (size < EXACT_UNTIL[np.float64])])
    adjacent = np.diff(single) == np.spacing(single[:-1].astype(np.float32))
    narrow = adjacent.any() and np.array_equal(single, single.astype(np.float32))
    return np.isfinite(size) & (size >= EXACT_UNTIL[np.float32 if narrow else np.float64])


def check_matchable(fitted: pd.Index, labels: pd.Index, name: str) -> None:
    """Refuse `labels` that would fail to match the `fitted` ones only for how they are written.

    Examples are "Ohio " for "Ohio", and long numbers rounded to floats. Messages call the labels
    `name`.
    """
    missed = fitted[~fitted.isin(labels)] if fitted.dtype.kind == "O" else fitted[:0]
    if labels.dtype.kind == "f" or (len(missed) and labels.nlevels == fitted.nlevels == 1):
        both = (missed.append(labels) if len(missed) else labels).dropna()
        check_labels(*distinct_values(both, name), name, both)


def sort_order(values: pd.Index) -> Ints:
    """The positions that sort `values`: a categorical by its own order, and numbers before text."""
    try:
        return values.argsort()
    except TypeError:
        keys = [(0, v, "") if isinstance(v, Real) else (1, 0, str(v)) for v in values]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.intp)


def sorted_codes(column: Any, name: str, index: pd.Index) -> tuple[Ints, pd.Index]:
    """Each row's position among the sorted labels of `column`, and those labels, once checked.

    Sorting makes the codes independent of the rows' order. The check refuses a label that is
    written in two ways, or rounded; `name` and `index` label the column and its rows in its
    message.
    """
    codes, labels = distinct_values(column, name)
    check_labels(codes, labels, name, index)
    order = sort_order(labels)
    return np.argsort(order)[codes], labels[order].rename(name)
