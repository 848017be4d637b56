"""The problem, and the one interface to its solution that inference sees."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np

from assuremodels._tools.arrays import evenly
from assuremodels.constraints import Constraint
from assuremodels.data import Bools, Floats, Ints, Units
from assuremodels.data.halves import LEFT_OUT, refit_blocks
from assuremodels.families import Family
from assuremodels.priors.base import LinearPrior, Prior, conjugate_of
from assuremodels.priors.belief import PosteriorModel
from assuremodels.priors.weighted import WeightedRows
from assuremodels.procedures.policy import Policy, PriorPolicy, Selection
from assuremodels.rules import Extra, RuleClass

_LEVERAGE = 1 / 30  # a half misses all of so many units once in a billion times
_ZEROS_FROM = 1000  # units
# A belief may come from a part of the units: at least so many, so many a column, and one in ten.
_ENOUGH, _PER_COLUMN, _THINNEST = 20_000, 500, 10


@dataclass(frozen=True, eq=False)
class Problem:
    """Units to choose from, a class of rules to choose them with, and a constraint to meet."""

    family: Family
    units: Units
    rule: RuleClass
    constraint: Constraint
    own_method: str | None = None  # the method that the rule term names, if it names one

    @cached_property
    def views(self) -> Units:
        """The rows on which a rule is evaluated for its summands."""
        return self.family.views(self.units)

    @cached_property
    def _beliefs(self) -> dict[bytes, PosteriorModel]:
        return {}

    def posterior_model(self, weights: Floats | None = None) -> PosteriorModel:
        """What a sample says of the means. `auto`, `fdr=` and each unit's posterior share it."""
        key = b"" if weights is None else blake2b(weights.tobytes()).digest()
        if key not in self._beliefs:
            self._beliefs[key] = PosteriorModel.fit(
                self.family, self.units, self.with_zeros(weights)
            )
        return self._beliefs[key]

    @cached_property
    def subsample(self) -> Floats | None:
        """With very many units, the sample weights of a part that is enough to form a belief.

        It is spread evenly over the estimates. A rule that fits the belief itself needs no part.
        """
        units = self.units
        enough = max(_ENOUGH, len(units) // _THINNEST, _PER_COLUMN * units.x.shape[1])
        if self.constraint.discoveries or self.own_method or len(units) < 2 * enough:
            return None
        order, weights = units.known_order(), np.zeros(len(units))
        order = order[np.argsort(self.family.estimate(units)[order], kind="stable")]
        weights[order[evenly(len(units), enough)]] = 1.0
        return weights

    def on(self, units: Units) -> "Problem":
        """The same problem for other values of the same units."""
        constraint = self.constraint.on(units, self.constraint.seed)
        return replace(self, units=units, constraint=constraint)

    def seeded(self, seed: int) -> "Problem":
        """The same problem, with its ties broken by the lottery that `seed` draws."""
        if self.constraint.seed == seed:
            return self
        return replace(self, constraint=self.constraint.on(self.units, seed))

    def conjugate(self, units: Units) -> LinearPrior:
        """The family's conjugate prior, fitted to the units with these covariates."""
        return conjugate_of(self.family).fit(self.family, units, None)

    def surplus(self, prior: Prior, units: Units) -> Floats:
        """Each unit's surplus under a prior, from which the constraint can be priced."""
        return PriorPolicy(self.family, prior=prior).for_ranking(units).surplus(units)

    @cached_property
    def blocks(self) -> Ints | None:
        """Codes for the sets of units that stay together in a standard error, if any do."""
        return self.units.blocks()

    @cached_property
    def _needed(self) -> Bools:
        """The units, such as a small category's, without which a coefficient might have no data."""
        units, blocks = self.units, refit_blocks(self.units)
        x, leverage = np.c_[units.x, units.cost], np.zeros(len(units))
        for columns in [x, *[x * units.weight[:, None]] * bool(np.ptp(units.weight))]:
            basis = WeightedRows.of(replace(units, x=columns), None).basis
            leverage = np.maximum(leverage, np.einsum("jn,jn->n", basis, basis))
        return (leverage if blocks is None else np.bincount(blocks, leverage)[blocks]) > _LEVERAGE

    def with_zeros(self, weights: Any) -> Any:
        """Sample weights that are zero, which is quicker, for units that are safely left out."""
        if weights is None or len(weights) < _ZEROS_FROM:
            return weights
        return weights * ((weights != LEFT_OUT) | self._needed)

    def decide(self, policy: Policy, extra: Extra = 0.0) -> Selection:
        """What a policy that was fitted to these units does with them."""
        return replace(policy.local.decide(self.units, extra, self.views), policy=policy)
