"""What every model holds: its data, its class of rules, and the problem that they pose."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.errors import FormulaError
from assuremodels.formula import Sample
from assuremodels.procedures.base import Problem
from assuremodels.procedures.limit import Limit
from assuremodels.procedures.methods import SIMPLE, Method
from assuremodels.rules import RULES
from assuremodels.rules.base import Names, RuleClass
from assuremodels.rules.user import Rule, UserRule


@dataclass(frozen=True, eq=False)
class Specification:
    """A sample and a class of rules.

    Attributes
    ----------
    parametric
        Whether the model's results are members of the class, and so have parameters.
    """

    sample: Sample
    rule: RuleClass
    parametric: bool = True

    @classmethod
    def of(cls, sample: Sample, user: Rule | None = None, members: Any = None) -> "Specification":
        """The class that the sample's rule term names, which may be the user's."""
        if members is not None and sample.term != "ensemble":
            raise FormulaError("members= lists what ensemble() mixes, and no other rule takes it.")
        if user is not None and sample.term != user.name:
            raise FormulaError(f"rule= was given, so the rule term must be {user.name}().")
        kind = RULES[sample.term] if user is None else UserRule
        options = {"convex": sample.convex, "members": members, "rule": user}
        return cls(sample, kind.build(sample.family, sample.term, sample.units, **options))

    @cached_property
    def problem(self) -> Problem:
        family, units, limit = self.sample.family, self.sample.units, self.sample.limit
        return Problem(family, units, limit and Limit(family, units, *limit))

    @property
    def names(self) -> Names:
        labels = self.sample.labels
        return Names(
            labels.estimate, labels.scale, labels.cost, labels.covariates, labels.candidates
        )

    @property
    def param_names(self) -> list[str]:
        return self.rule.param_names(self.names) if self.parametric else []

    def fixed_at(self, thresholds: Any, scope: Mapping[str, Any]) -> tuple["Specification", Method]:
        """The specification and method of a rule that is given, by its thresholds or its name."""
        if isinstance(thresholds, str) and not self.sample.has_column(thresholds):
            name = thresholds.replace(" ", "")
            if name in SIMPLE:
                return replace(self, parametric=False), Method(name)
        sample = self.sample.with_thresholds(thresholds, scope)
        rule = (
            Specification.of(replace(sample, convex=False)).rule
            if sample.term == "among"
            else self.rule
        )
        return Specification(sample, rule, parametric=False), Method("fixed")

    def on_rows(self, values: np.ndarray, name: str) -> pd.Series:
        """The units' values on every row of the data."""
        return spread(values, self.sample.used, self.sample.index, name)


def spread(values: np.ndarray, used: np.ndarray, index: pd.Index, name: str) -> pd.Series:
    """Values on the rows that were `used`. The other rows are False or missing."""
    full = np.full(len(index), False if values.dtype == bool else np.nan)
    full[used] = values
    return pd.Series(full, index=index, name=name, copy=False)
