"""What a source of other evidence supplies: a forecast of each unit's true mean.

Stein's identity, and so the summand (2.5), holds if a unit's threshold is independent of the noise
in its own estimate. A source must therefore make its forecast free of that noise. The forecast can
then serve as a covariate of any prior or class of rules, and welfare needs no further theory.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from assuremodels.data import Fault, Floats, Recipe, Units
from assuremodels.data.expressions import Expression, callee, part_of
from assuremodels.data.recipe import EvidenceTerm
from assuremodels.data.syntax import parse_expression
from assuremodels.errors import FormulaError
from assuremodels.families import Family

Arguments = dict[str, Floats]  # a term's arguments by name, each with a value for every unit


class Forecast(NamedTuple):
    """For each unit, a mean and a standard deviation for its true mean, given other evidence."""

    centre: Floats
    spread: Floats


@dataclass(frozen=True, eq=False)
class EvidenceSource(ABC):
    """A fitted source of evidence, which a formula writes as a term: ``y ~ auto(se) + name(z)``.

    A subclass is a frozen dataclass whose fields hold all that `fit` learned, as arrays and
    built-ins: a saved file keeps those fields. Welfare takes the forecasts as given, and resamples
    do not fit the source again, so it should learn only a few parameters from the estimates.

    The units that a source sees have their stated scales, and the formula's own covariates without
    any forecast.

    Attributes
    ----------
    name
        The name of the term, and the source's key in `EVIDENCE`.
    optional
        The arguments that may be missing in a row. Such a row is kept, and the source sees NaN.
    reads_estimate
        Whether a unit's forecast reads its own estimate, as it must to remove correlated noise.
        If not, `predict` gives the thresholds of new rows that have no estimate.
    """

    family: Family

    name: ClassVar[str]
    optional: ClassVar[tuple[str, ...]] = ()
    reads_estimate: ClassVar[bool] = True

    @staticmethod
    @abstractmethod
    def arguments(*positional: Any, **keywords: Any) -> dict[str, str]:
        """The expression for each of the source's arguments, by name, from those in the formula.

        A subclass gives this method the signature of its term, such as ``(z, se, corr="0")``. It
        is called with the text of each argument, and may fill in more or raise a `FormulaError`.
        """

    @staticmethod
    def faults(arguments: Arguments) -> Iterable[Fault]:
        """The ways in which a row's arguments can be invalid. A fault's role names its argument."""
        return ()

    @classmethod
    @abstractmethod
    def fit(cls, family: Family, units: Units, arguments: Arguments) -> Self:
        """The source, with what it needs for forecasts learned from the fitted `units`."""

    @abstractmethod
    def forecast(self, units: Units, arguments: Arguments) -> Forecast:
        """The forecast for new `units`, each from its own row and from the source's fields alone.

        It is also asked of the rows that were dropped for having no estimate. Their `y`, and
        perhaps their `scale`, is NaN, and a forecast of NaN leaves them out of `posterior()`.
        """

    def forecast_fitted(self, units: Units, arguments: Arguments) -> Forecast:
        """The forecast for all the fitted `units`, in their order. By default it is `forecast`.

        A source whose fields hold the fitted estimates, as neighbours' would, overrides this to
        leave out each unit's own. If standard errors are estimated, it is called again with the
        other scales at which welfare evaluates the rule.
        """
        return self.forecast(units, arguments)

    @abstractmethod
    def describe(self, names: dict[str, str]) -> str:
        """The summary's sentence on this source. `names` has the user's name for each argument."""

    @classmethod
    def added_to(cls, recipe: Recipe, label: str, bind: Callable[[str], Expression]) -> Recipe:
        """`recipe`, with this source's term whose text is `label`, and a role for each argument.

        `bind` makes an expression from text, by looking its names up in the data.
        """
        call = parse_expression(label)
        if not isinstance(call, ast.Call) or callee(call) != cls.name:
            raise FormulaError(f"Cannot read {label}. Write one call, as in {cls.name}(column).")
        keywords = {str(each.arg): part_of(label, each.value) for each in call.keywords}
        if len(keywords) < len(call.keywords):
            raise FormulaError(f"Cannot read {label}: an argument is given twice.")
        try:
            texts = cls.arguments(*(part_of(label, each) for each in call.args), **keywords)
        except TypeError as error:
            reason = str(error).rpartition("() ")[2]  # without the name of the method
            raise FormulaError(f"Cannot read {label}: {cls.name}() {reason}.") from None
        term = EvidenceTerm(cls.name, label, {k: f"{k} of {label}" for k in texts})
        roles = {
            role: replace(bind(texts[name]), optional=name in cls.optional)
            for name, role in term.roles.items()
        }
        return replace(recipe, roles=recipe.roles | roles, evidence=(*recipe.evidence, term))
