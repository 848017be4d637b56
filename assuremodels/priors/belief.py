"""What the data say of each unit's mean, whichever rule selects: `auto`'s posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from assuremodels.data import Floats, Ints, Units
from assuremodels.families import Family
from assuremodels.priors.auto.mixed import Mixed
from assuremodels.priors.auto.prior import AutoPrior
from assuremodels.priors.peers import Peers, fit_among_peers

_SCALES = (np.arange(9) + 0.5) / 9  # quantiles that stand for a scale which is missing


@dataclass(frozen=True, eq=False)
class PosteriorModel:
    """With `shared=`, its `peers` clear each estimate of what its group shows of the noise."""

    prior: AutoPrior
    peers: Peers | None

    @classmethod
    def fit(cls, family: Family, units: Units, weights: Floats | None) -> "PosteriorModel":
        return cls(*fit_among_peers(AutoPrior, family, units, weights))

    def seen(self, units: Units) -> Units:
        """The units as the prior reads them."""
        return self.peers.isolate(units).units if self.peers else units

    def posteriors(self, units: Units) -> "Posteriors":
        """Of the fitted units."""
        common = self.peers.unknown(units) if self.peers else np.zeros(len(units))
        return Posteriors(self.prior, self.seen(units), self.prior.family.blur(units), common)

    def before(self, rows: Units, fitted: Units) -> Iterator[tuple[slice, Mixed]]:
        """The prior of some `rows` at a time. One without a scale may have any fitted unit's."""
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
    """Those of some `units`, which are worked out for a few at a time."""

    prior: AutoPrior
    units: Units
    blur: Floats | None  # as in `Family.blur`
    common: Floats  # the variance of an error that many of them have in common

    def take(self, rows: Ints | slice) -> "Posteriors":
        blur = None if self.blur is None else self.blur[rows]
        return Posteriors(self.prior, self.units.take(rows), blur, self.common[rows])

    def of(self, rows: Ints | slice) -> Mixed:
        some = self.take(rows)
        return self.prior.cautious(some.units, some.blur, some.common)

    def risks(self) -> Floats:
        """Each unit's chance of not paying its cost."""
        blocks, below = self.prior.blocks(len(self.units)), self.prior.family.below
        return 1 - np.concatenate([self.of(block).pays(below) for block in blocks])
