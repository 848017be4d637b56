"""Variances from clusters that may differ greatly in size.

Both corrections are Bell and McCaffrey's (2002), for the case in which they matter most: each
cluster's errors move as one. For equal clusters they are G / (G - 1), and G - 1 degrees of freedom.
"""

import numpy as np
from scipy import special

from assuremodels._tools import arguments
from assuremodels.data import Floats, Ints


class Clusters:
    """Groups of units, given each unit's cluster and share of the welfare weights.

    They are `apart` if their units' noise is independent, and only their decisions are linked.

    Attributes
    ----------
    shares
        Each cluster's share.
    freedom
        Satterthwaite's degrees of freedom. A cluster that holds most of the weight leaves about 1.
    """

    def __init__(self, codes: Ints, share: Floats, apart: bool = False) -> None:
        self.codes, self.shares, self.apart = codes, np.bincount(codes, share), apart
        h = self.shares
        # A large cluster pulls the mean towards itself, which leaves this much of its variance.
        left = np.maximum(1 - 2 * h + h @ h, np.finfo(float).eps)
        self._widening = left**-0.5
        # The squared covariances of the widened totals sum to `squares`.
        if apart:
            h = np.sqrt(np.bincount(codes, share**2))
            squares = np.sum(h**4)
        else:
            own, centred = h**2 / left, h @ h / 2 - h
            squares = 2 * own.sum() * (own @ centred**2) + 2 * (own @ centred) ** 2
            squares += np.sum(h**4 - (2 * own * centred) ** 2)
        freedom = np.round((h @ h) ** 2 / (squares or np.inf), 6)
        self.freedom = float(np.clip(freedom, 1, len(h) - 1))

    def __len__(self) -> int:
        return len(self.shares)

    def totals(self, pieces: Floats) -> Floats:
        """The sum of each cluster's deviations from the mean, widened for its part in that mean."""
        return np.bincount(self.codes, pieces) * self._widening


def critical(freedom: float, alpha: float) -> float:
    """The multiple of a standard error in a two-sided interval. `freedom` may be infinite."""
    arguments.level(alpha)
    return -float(special.stdtrit(freedom, alpha / 2))
