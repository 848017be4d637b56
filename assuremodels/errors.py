"""The errors that users can catch."""


class FormulaError(ValueError):
    """The formula, or what it is combined with, cannot be understood."""


class DataError(ValueError):
    """The data cannot be used as given."""


class ConvergenceError(RuntimeError):
    """A solver stopped short of the optimum."""
