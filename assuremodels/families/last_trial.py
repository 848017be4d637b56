"""What a binomial rule pays for its last trial, which no estimate gives without bias.

With a(Y) = 1(Y >= c), the mean of (Y / t - mu) a(Y) is C(t - 1, c - 1) mu^c (1 - mu)^(t - c + 1).
That polynomial has degree t + 1, and an estimate's mean has at most degree t. So it is estimated,
from the counts next to c, up to a multiple of an orthogonal polynomial of a beta prior. The bias
is then zero under that prior, and of a high order under any other.
"""

from typing import NamedTuple

import numpy as np

from assuremodels._tools.compiled import compiled_in_order
from assuremodels._tools.rising import log_rising
from assuremodels.data import Bools, Floats

# The estimate reads this many counts and one more. The bias falls about fourfold with every two,
# and the standard error rises by about a tenth.
_DEGREE = 5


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
    return _luck(y, least, trials, *_Window.of(least, trials, alpha, beta))


@compiled_in_order
def _luck(
    y: Floats, least: Floats, trials: Floats, first: Floats, degree: Floats, a: Floats, b: Floats
) -> Floats:
    out = np.empty(len(y))
    for j in range(len(y)):
        # The sizes of the Jacobi polynomial's coefficients on mu^i (1 - mu)^(degree + 1 - i).
        size, total, below = 1.0, 1.0, 1.0
        scale = least[j] / trials[j]  # becomes C(t - 1, c - 1) / C(t, Y), of alternating sign
        for i in range(_DEGREE + 1):
            left, count = max(degree[j] + 1 - i, 0.0), first[j] + i
            size *= left * (b[j] + left - 1) / ((i + 1) * (a[j] + i))
            total += size
            below += size if count < y[j] else 0.0
            step = (count - trials[j]) / (count + 1)
            scale *= step if y[j] <= count < least[j] else 1.0
            scale /= step if least[j] <= count < y[j] else 1.0
        out[j] = scale * ((1.0 if y[j] >= least[j] else 0.0) - below / total)
    return out


def bias_scale(least: Floats, trials: Floats, alpha: Floats, beta: Floats) -> Floats:
    """A bound on the size of that estimate's bias for one mean, averaged over the prior."""
    first, degree, a, b = _Window.of(least, trials, alpha, beta)
    n, one, rest = degree + 1, np.ones(len(least)), trials - degree
    norm = log_rising(one, n) + log_rising(a, n) + log_rising(b, n)
    norm -= log_rising(a + b, 2 * n) + log_rising(degree + a + b, n)
    ways = log_rising(trials - least + 1, least - 1) - log_rising(one, least - 1)
    tilt = log_rising(alpha, first) + log_rising(beta, rest - first)
    return np.exp(ways + tilt - log_rising(alpha + beta, rest) + norm / 2)


def is_read(y: Floats, least: Floats, trials: Floats) -> Bools:
    """Whether a count is among those that the estimate reads. For the others it is zero."""
    first, degree, _, _ = _Window.of(least, trials, y, y)
    return (least >= 1) & (least <= trials) & (y >= first) & (y <= first + degree)
