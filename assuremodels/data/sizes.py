"""Sizes beyond which a model is refused before anything large is built."""

from assuremodels.errors import FormulaError

MAX_CHARACTERS = 30_000  # 500 terms of 60 characters
MAX_COEFFICIENTS = 1_000  # twice the largest models in real use
MAX_CELLS = 1_000_000_000  # rows times coefficients: a matrix of 8 GB


def check_width(count: int, what: str) -> None:
    """Refuse `what` if it needs too many coefficients."""
    if count > MAX_COEFFICIENTS:
        raise FormulaError(
            f"{what} needs about {count:,} coefficients or more, and the limit is "
            f"{MAX_COEFFICIENTS:,}. Use fewer terms or coarser categories."
        )
