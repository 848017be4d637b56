"""What the data say of each unit's mean, whichever rule selects: `auto`'s posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from assuremodels.data import Floats, Ints, Units
from assuremodels.families import Family
from assuremodels.priors.auto.prior import AutoPrior, Mixed
from assuremodels.priors.base import Prior
from assuremodels.priors.peers import Peers, peers_of

P = TypeVar("P", bound=Prior)
_SCALES = (np.arange(9) + 0.5) / 9  # quantiles that stand for a scale which is missing


@dataclass(frozen=True, eq=False)
class PosteriorModel:
    """The model behind every statement about single units: `auto`'s fitted `prior`.

    With `shared=`, its `peers` first clear each estimate of what the unit's group shows of the
    common noise.
    """

    prior: AutoPrior
    peers: Peers | None

    @classmethod
    def fit(cls, family: Family, units: Units, weights: Floats | None) -> "PosteriorModel":
        """Fit `auto`'s prior to `units`, after clearing them of any noise that groups share.

        The result supplies each unit's posterior in reports, whichever rule made the selection.
        """
        return cls(*fit_among_peers(AutoPrior, family, units, weights))

    def seen(self, units: Units) -> Units:
        """The units as the prior takes them: with `shared=`, cleared of their groups' noise.

        The prior assumes independent noise, so the error that a group's estimates have in common,
        as from one control arm, must be taken out before it is applied.
        """
        return self.peers.isolate(units).units if self.peers else units

    def posteriors(self, units: Units) -> "Posteriors":
        """The posteriors of the fitted `units`, allowing for estimated scales and shared noise."""
        common = self.peers.unknown(units) if self.peers else np.zeros(len(units))
        return Posteriors(self.prior, self.seen(units), self.prior.family.blur(units), common)

    def before(self, rows: Units, fitted: Units) -> Iterator[tuple[slice, Mixed]]:
        """Slices of `rows`, which have no estimate, each with those units' predictive priors.

        This says what can be expected of units that have covariates but are not yet measured. For a
        row without a valid scale, the prior is averaged over quantiles of the `fitted` units'
        scales.
        """
        scales, even = np.quantile(self.seen(fitted).scale, _SCALES), _SCALES**0 / len(_SCALES)
        for block in self.prior.blocks(len(rows)):
            some = rows.take(block)
            known = np.isfinite(some.scale) & (some.scale > 0)
            filled = (np.where(known, some.scale, scale) for scale in scales)
            each = (
                replace(some, scale=s, noise=some.noise.as_given(free_variance=s**2))
                for s in filled
            )
            yield block, Mixed.of([self.prior.distribution(one, True) for one in each], even)


@dataclass(frozen=True, eq=False)
class Posteriors:
    """The posteriors of some `units`, which are worked out for a few at a time to save memory."""

    prior: AutoPrior
    units: Units
    blur: Floats | None  # the standard deviation of each log scale, if scales were estimated
    common: Floats  # the variance of an error that many of them have in common

    def take(self, rows: Ints | slice) -> "Posteriors":
        """The posteriors of the units in `rows`, still not worked out."""
        blur = None if self.blur is None else self.blur[rows]
        return Posteriors(self.prior, self.units.take(rows), blur, self.common[rows])

    def of(self, rows: Ints | slice) -> Mixed:
        """Work out the posteriors of the units in `rows`, widened for error in the prior."""
        some = self.take(rows)
        return self.prior.widened_posterior(some.units, some.blur, some.common)

    def risks(self) -> Floats:
        """Each unit's posterior chance of not paying its cost."""
        blocks, below = self.prior.blocks(len(self.units)), self.prior.family.below
        return 1 - np.concatenate([self.of(block).pays(below) for block in blocks])


def fit_among_peers(
    kind: type[P], family: Family, units: Units, weights: Floats | None, **options: Any
) -> tuple[P, Peers | None]:
    """Fit a prior of the class `kind`, and return it with the `Peers` that it needs, if any.

    Priors assume independent noise. `Peers` is a model of groups that removes the error which a
    group's estimates have in common, as from one control arm. With `shared=`, the prior is fitted
    to the estimates that `Peers.isolate` gives.
    """
    peers = peers_of(family, units, weights) if units.noise.control is not None else None
    seen = peers.isolate(units).units if peers else units
    return kind.fit(family, seen, weights, **options), peers
