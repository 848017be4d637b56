"""What a binomial rule pays for its last trial, which no estimate gives without bias.

With a(Y) = 1(Y >= c), the mean of (Y / t - mu) a(Y) is C(t - 1, c - 1) mu^c (1 - mu)^(t - c + 1).
That polynomial has degree t + 1, and an estimate's mean has at most degree t. So it is estimated,
from the counts next to c, up to a multiple of an orthogonal polynomial of a beta prior. The bias
is then zero under that prior, and of a high order under any other.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from assuremodels.data import Bools, Floats

# The estimate reads this many counts and one more. The bias falls about fourfold with every two,
# and the standard error rises by about a tenth.
_DEGREE = 5


def _log_choose(n: Floats, k: Floats) -> Floats:
    return -np.log1p(n) - special.betaln(k + 1, n - k + 1)


class _Window(NamedTuple):
    """The counts from `first` to `first + degree`, and the prior tilted to them: Beta(a, b)."""

    first: Floats
    degree: Floats
    a: Floats
    b: Floats

    @classmethod
    def of(cls, least: Floats, trials: Floats, alpha: Floats, beta: Floats) -> "_Window":
        degree = np.minimum(trials, _DEGREE)
        first = np.clip(least - (_DEGREE + 1) // 2, 0, trials - degree)
        return cls(first, degree, alpha + first, beta + (trials - degree - first))


def luck(y: Floats, least: Floats, trials: Floats, alpha: Floats, beta: Floats) -> Floats:
    """The estimate of (Y / t - mu) a(Y), where c is `least`, for counts that it reads."""
    first, degree, a, b = _Window.of(least, trials, alpha, beta)
    # The sizes of the Jacobi polynomial's coefficients on mu^i (1 - mu)^(degree + 1 - i).
    i = np.arange(_DEGREE + 1.0)[:, None]
    left = np.maximum(degree + 1 - i, 0)
    ratios = left * (b + left - 1) / ((i + 1) * (a + i))
    sizes = np.cumsum(np.vstack([np.ones(len(y)), np.cumprod(ratios, axis=0)]), axis=0)
    place = y - first
    below = sizes[place.astype(np.intp), np.arange(len(y))] / sizes[-1]
    coefficient = (1 - 2 * ((y - least) % 2)) * ((y >= least) - below)
    scale = _log_choose(trials - 1, least - 1) - _log_choose(trials, y)
    return coefficient * np.exp(scale)


def bias_scale(least: Floats, trials: Floats, alpha: Floats, beta: Floats) -> Floats:
    """The size of that estimate's bias for one mean, as a root mean square over the prior."""
    _, degree, a, b = _Window.of(least, trials, alpha, beta)
    n, log_gamma = degree + 1, special.gammaln
    norm = log_gamma(n + 1) + log_gamma(n + a) + log_gamma(n + b) + log_gamma(n + a + b - 1)
    norm -= log_gamma(2 * n + a + b - 1) + log_gamma(2 * n + a + b)
    mass = _log_choose(trials - 1, least - 1) - special.betaln(alpha, beta)
    return np.exp(mass + (norm + special.betaln(a, b)) / 2)


def is_read(y: Floats, least: Floats, trials: Floats) -> Bools:
    """Whether a count is among those that the estimate reads. For the others it is zero."""
    first, degree, _, _ = _Window.of(least, trials, y, y)
    return (least >= 1) & (least <= trials) & (y >= first) & (y <= first + degree)
