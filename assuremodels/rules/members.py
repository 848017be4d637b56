"""The members of an ensemble: the predictions of mu that it combines.

A fitted member has `predict`, and says in `straight` whether its prediction is linear in, or free
of, the unit's own estimate.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from assuremodels._tools.foreign import Foreign
from assuremodels.data import Floats, Ints, Units
from assuremodels.families import Family
from assuremodels.priors.base import PRIORS, LinearPrior, Prior, conjugate_of, priors_for
from assuremodels.search import Frame

DEFAULT_MEMBERS = ("close-gauss", "regression")  # the pair in (D.1)


@dataclass(frozen=True, eq=False)
class PriorMember:
    """A member that predicts by a fitted prior's posterior mean, with or without `covariates`."""

    prior: Prior
    covariates: bool

    @property
    def straight(self) -> bool:
        """Whether the prediction is linear in a unit's own estimate.

        If all its predictors' are, an ensemble finds thresholds from two hypothetical estimates
        instead of a long table.
        """
        return isinstance(self.prior, LinearPrior)

    def predict(self, units: Units, estimates: Floats) -> Floats:
        """The posterior means that the units would have at each column of hypothetical `estimates`.

        An ensemble interpolates in this table to find the estimate at which a unit reaches its
        cost.
        """
        units = units if self.covariates else units.without_covariates()
        return np.column_stack(
            [self.prior.posterior_mean(replace(units, y=y)) for y in estimates.T]
        )


@dataclass(frozen=True, eq=False)
class RegressionMember:
    """A member that predicts by x'`coef`, from a regression of Y on x with weights 1 / sigma^2."""

    coef: Floats
    straight = True

    def predict(self, units: Units, estimates: Floats) -> Floats:
        """The fitted values, as one column: they do not depend on a unit's own `estimates`.

        They are this regression's prediction of each true mean, which an ensemble combines with
        others.
        """
        return np.dot(units.x, self.coef)[:, None]


@dataclass(frozen=True, eq=False)
class LearnerMember:
    """A member that predicts by a user's estimator, fitted to the given `columns` of x."""

    estimator: Foreign
    columns: Ints
    straight = True

    def predict(self, units: Units, estimates: Floats) -> Floats:
        """The estimator's predictions from the covariates, checked and as one column.

        They do not depend on a unit's own `estimates`.
        """
        values = np.asarray(self.estimator.get().predict(units.x[:, self.columns]), dtype=float)
        if values.size != len(units) or not np.isfinite(values).all():
            raise ValueError(f"{self.estimator.name} must predict one finite number for each unit.")
        return values.reshape(-1, 1)


Member = PriorMember | RegressionMember | LearnerMember


def name_members(members: Any, family: Family) -> dict[str, str | Foreign]:
    """The user's ``members=``, a list or a dict, checked and keyed by distinct names.

    A member is a prior's name, "plugin", "regression", or an object with `fit` and `predict`, of
    which a seeded copy is kept.
    """
    members = DEFAULT_MEMBERS if members is None else members
    if not isinstance(members, Mapping | list | tuple) or len(members) < 2:
        raise ValueError("members= takes a list or a dict of at least two members.")
    given = members.items() if isinstance(members, Mapping) else ((None, m) for m in members)
    named: dict[str, str | Foreign] = {}
    names = [*priors_for(family), "plugin", "regression"]
    for label, member in given:
        known = isinstance(member, str) and member in names
        learns = hasattr(member, "fit") and hasattr(member, "predict")
        if not known and (not learns or isinstance(member, type)):
            raise ValueError(
                f"The ensemble member {member!r} is unknown. Use one of "
                f"{names}, or an object with fit and predict methods."
            )
        name = str(label) if label is not None else member if known else type(member).__name__
        name = f"{name} {len(named) + 1}" if name in named else name
        named[name] = member if known else Foreign(name, live=_seeded_copy(member))
    return named


def _seeded_copy(estimator: Any) -> Any:
    """A deep copy of an estimator, with any unset scikit-learn `random_state` set to 0.

    Repeating a call then gives the same fit, and the user's own object is not changed.
    """
    estimator = copy.deepcopy(estimator)
    if hasattr(estimator, "get_params") and hasattr(estimator, "set_params"):
        settings = estimator.get_params().items()
        unset = [k for k, v in settings if k.split("__")[-1] == "random_state" and v is None]
        estimator.set_params(**dict.fromkeys(unset, 0))
    return estimator


def fit_member(member: str | Foreign, family: Family, units: Units, training: Ints) -> Member:
    """Fit one member of an ensemble to the rows `training`.

    A user's estimator is copied, and sees the covariates that vary. "regression" is weighted least
    squares, and "plugin" is the family's conjugate prior. Any other name is a prior without
    covariates.
    """
    seen = units.take(training)
    if isinstance(member, Foreign):
        varying = np.flatnonzero(np.ptp(units.x, axis=0) > 0)
        columns = varying if len(varying) else np.arange(units.x.shape[1])
        estimator = copy.deepcopy(member.get())
        estimator.fit(seen.x[:, columns], seen.y)
        return LearnerMember(Foreign(member.name, live=estimator), columns)
    if member == "regression":
        frame = Frame.of(seen.x.T, 1 / seen.scale)
        return RegressionMember(frame.basis @ frame.project(seen.y))
    if member == "plugin":  # the one prior that sees the covariates
        return PriorMember(conjugate_of(family).fit(family, seen, None), True)
    return PriorMember(PRIORS[member].fit(family, seen.without_covariates(), None), False)
