"""The errors that users can catch."""

from typing import Any


class FormulaError(ValueError):
    """The formula, or what it is combined with, cannot be understood."""


class DataError(ValueError):
    """The data cannot be used as given. Where some rows are at fault, `rows` marks them."""

    rows: Any = None


class ConvergenceError(RuntimeError):
    """A solver stopped short of the optimum."""
