"""A selection problem: the units, the class of rules and the limits."""

from dataclasses import dataclass, field, replace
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

# These numbers only save time on large samples. benchmarks/constants.py varies none of them.
# The leverage above which a unit keeps a positive weight in every refit. It marks a category of
# under 30 units: a random half misses all of 30 once in a billion times.
_LEVERAGE = 1 / 30
_ZEROS_FROM = 1000  # units: with fewer, a refit is quick without dropping any
# The subsample for the posterior model has at least 20,000 units, 500 for each covariate, and one
# unit in ten, so that its precision still grows with the data.
_ENOUGH, _PER_COLUMN, _ONE_IN = 20_000, 500, 10


@dataclass(frozen=True, eq=False)
class Problem:
    """Units to choose from, a class of rules to choose them with, and a constraint to meet.

    Whatever several methods need of the same units, such as the posterior model, is computed here
    once. Sample `weights`, wherever they appear, are those of a refit on half of the units (see
    `data.halves`), or None for the whole sample. They are not the welfare weights, `Units.weight`.
    """

    family: Family
    units: Units
    rule: RuleClass
    constraint: Constraint
    own_method: str | None = None  # the method that the rule term names, if it names one
    _posterior_models: dict[bytes, PosteriorModel] = field(default_factory=dict, init=False)

    @cached_property
    def views(self) -> Units:
        """The rows at which a rule's thresholds are needed to estimate its welfare.

        They are the units and, with estimated standard errors, copies of the units at other values
        of the standard error (see `Family.views`).
        """
        return self.family.views(self.units)

    def posterior_model(self, weights: Floats | None = None) -> PosteriorModel:
        """The flexible prior of `auto`, fitted to the sample with these `weights`.

        It is the model of the true means from which posteriors are taken. The fit is slow, and
        `auto`, `fdr=`, welfare and each unit's posterior all use it. So it is cached, under a hash
        of the weights.
        """
        key = b"" if weights is None else blake2b(weights.tobytes()).digest()
        if key not in self._posterior_models:
            self._posterior_models[key] = PosteriorModel.fit(
                self.family, self.units, self.with_zeros(weights)
            )
        return self._posterior_models[key]

    @cached_property
    def subsample(self) -> Floats | None:
        """Sample weights of 0 and 1 that pick enough units to fit the flexible prior, or None.

        The units are spread evenly over the estimates, which saves time on very large samples. None
        means all units: there are too few to gain, or `auto` or `fdr=` fits the model to all
        anyway.
        """
        units = self.units
        enough = max(_ENOUGH, len(units) // _ONE_IN, _PER_COLUMN * units.x.shape[1])
        if self.constraint.discoveries or self.own_method or len(units) < 2 * enough:
            return None
        order, weights = units.known_order(), np.zeros(len(units))
        order = order[np.argsort(self.family.estimate(units)[order], kind="stable")]
        weights[order[evenly(len(units), enough)]] = 1.0
        return weights

    def on(self, units: Units) -> "Problem":
        """This problem for other values of the same units, such as other costs or estimates."""
        return replace(
            self, units=units, constraint=self.constraint.on(units, self.constraint.seed)
        )

    def seeded(self, seed: int) -> "Problem":
        """This problem, with ties under a limit broken by the lottery that `seed` draws.

        An analysis passes its own seed, so that its selection can be reproduced.
        """
        if self.constraint.seed == seed:
            return self
        return replace(self, constraint=self.constraint.on(self.units, seed))

    def conjugate(self, units: Units) -> LinearPrior:
        """The family's conjugate prior (normal, gamma or beta), fitted to `units`, unweighted.

        It serves where a quick, simple prior is enough, as for standardising residuals.
        """
        return conjugate_of(self.family).fit(self.family, units, None)

    def surplus(self, prior: Prior, units: Units) -> Floats:
        """Each unit's posterior mean under `prior` less its cost, by which a limit ranks the units.

        A prior without variance is given a little, so that the units do not all tie.
        """
        return PriorPolicy(self.family, prior=prior).for_ranking(units).surplus(units)

    @cached_property
    def blocks(self) -> Ints | None:
        """A code for each unit's block, or None if every unit stands alone.

        A block is a set of dependent units, such as a cluster or a small group whose units compete.
        Standard errors sum within blocks before they square.
        """
        return self.units.blocks()

    @cached_property
    def _high_leverage(self) -> Bools:
        """The units, such as a small category's, without which a coefficient might lack data.

        Leverage is that in a regression on the covariates and the cost: the greater with and
        without the welfare weights. Units that fall in the same half are judged by their total. A
        refit on half of the units keeps these at a tiny weight when it would otherwise drop them.
        """
        units, blocks = self.units, refit_blocks(self.units)
        x, leverage = np.c_[units.x, units.cost], np.zeros(len(units))
        for columns in [x, *[x * units.weight[:, None]] * bool(np.ptp(units.weight))]:
            basis = WeightedRows.of(replace(units, x=columns), None).basis
            leverage = np.maximum(leverage, np.einsum("jn,jn->n", basis, basis))
        return (leverage if blocks is None else np.bincount(blocks, leverage)[blocks]) > _LEVERAGE

    def with_zeros(self, weights: Any) -> Any:
        """A half's sample weights, with exact zeros for the units that can safely be dropped.

        A unit outside the half has the tiny weight `LEFT_OUT`, so that every coefficient keeps some
        data. Only units of high leverage need that, and fits run faster without the others.
        """
        if weights is None or len(weights) < _ZEROS_FROM:
            return weights
        return weights * ((weights != LEFT_OUT) | self._high_leverage)

    def decide(self, policy: Policy, extra: Extra = 0.0) -> Selection:
        """The selection that `policy` makes of these units, with `extra` added to each cost.

        The policy must have been fitted to these units: a cross-fitted rule uses its held-out
        predictions for them. The selection keeps the policy in its form for new units, for
        prediction.
        """
        return replace(policy.local.decide(self.units, extra, self.views), policy=policy)
