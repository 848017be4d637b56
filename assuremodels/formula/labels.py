"""The user's names for the parts of a model."""

from dataclasses import dataclass

from assuremodels.records import record


@record("labels")
@dataclass(frozen=True)
class Labels:
    """Names for messages, tables and plots.

    Attributes
    ----------
    formula
        The formula, or None for a model made from arrays.
    estimate, scale, cost, weights, cluster, spend
        A column's name or an expression's text. `scale` is empty for counts without exposure.
    covariates
        The names of the columns of x.
    candidates
        The thresholds that the user gave.
    constants
        The numbers taken from the caller's variables.
    """

    formula: str | None
    estimate: str
    scale: str
    covariates: tuple[str, ...]
    cost: str
    weights: str | None
    cluster: str | None
    spend: str | None
    candidates: tuple[str, ...]
    constants: dict[str, float]
