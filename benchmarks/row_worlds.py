"""Simulated rows of many distributions, with each unit's true mean or slope.

A unit has a standard normal index `z`. It moves the mean of the unit's rows or, for a slope, of
its treated rows, by `signal` on the kind's own scale: in logs, log-odds or standard deviations.
"""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy import special

import assuremodels as am

CUTS = np.array([-1.9, -1.2, -0.5, 0.4])


def lognormal(spread):
    def kind(rng, index):
        return np.exp(index) * rng.lognormal(-(spread**2) / 2, spread, len(index))

    return kind, np.exp


def binary(rate):
    def mean(index):
        return special.expit(special.logit(rate) + index)

    return lambda rng, index: 1.0 * (rng.random(len(index)) < mean(index)), mean


def mostly_zero(rate, by_size):
    """Purchases, say. Units differ in how often they occur or, `by_size`, in how large they are."""
    (occurs, chance), (size, _) = binary(rate), lognormal(0.8)
    if by_size:
        return lambda rng, i: occurs(rng, 0 * i) * size(rng, i), lambda i: rate * np.exp(i)
    return lambda rng, i: occurs(rng, i) * size(rng, 0 * i), chance


def counts(rate, shape):
    """Negative binomial ones."""

    def kind(rng, index):
        return 1.0 * rng.poisson(rate * np.exp(index) * rng.gamma(shape, 1 / shape, len(index)))

    return kind, lambda index: rate * np.exp(index)


def ratings(cuts=CUTS):
    def kind(rng, index):
        return 1.0 + ((index + rng.normal(size=len(index)))[:, None] > cuts).sum(axis=1)

    return kind, lambda index: 1 + special.ndtr(index[:, None] - cuts).sum(axis=1)


def shifted(noise):
    return lambda rng, index: index + noise(rng, len(index)), lambda index: index


# Each kind's rows and mean at an index, and its weak and strong signals.
KINDS = {
    "lognormal": (lognormal(1.0), 0.1, 0.35),
    "very skewed": (lognormal(1.5), 0.15, 0.5),
    "mostly zero": (mostly_zero(0.1, False), 0.25, 0.6),
    "mostly zero, by size": (mostly_zero(0.2, True), 0.2, 0.5),
    "0/1 at 1%": (binary(0.01), 0.4, 0.9),
    "0/1 at 5%": (binary(0.05), 0.3, 0.7),
    "0/1 at 20%": (binary(0.2), 0.25, 0.7),
    "counts": (counts(0.8, 1.5), 0.15, 0.5),
    "ratings": (ratings(), 0.15, 0.5),
    "t(3)": (shifted(lambda rng, n: rng.standard_t(3, n) / 3**0.5), 0.12, 0.4),
}


@dataclass(frozen=True)
class RowWorld:
    name: str
    kind: tuple
    signal: float
    rows: tuple[int, int]  # the fewest and the most in a unit
    slope: bool
    units: int = 500
    at_cost: float = 0.0  # the share of units whose mean is exactly the cost
    bar: float = 0.5  # the index at which a unit just pays
    below: bool = False

    def draw(self, seed):
        """The estimates, the true means and the cost."""
        key = zlib.crc32(repr((self.name, self.signal, self.rows, self.slope)).encode())
        rng, (outcomes, mean) = np.random.default_rng([key, seed]), self.kind
        sizes = rng.integers(self.rows[0], self.rows[1] + 1, self.units)
        unit, bar = np.repeat(np.arange(self.units), sizes), -self.bar if self.below else self.bar
        z = np.where(rng.random(self.units) < self.at_cost, bar, rng.normal(size=self.units))
        index = self.signal * np.append(z, bar)
        treated = np.arange(len(unit)) % 2 if self.slope else np.ones(len(unit))
        rows = {"unit": unit, "treated": treated, "y": outcomes(rng, index[unit] * treated)}
        effects = am.estimates("y ~ 1", rows, "unit", effect="treated" if self.slope else None)
        means = mean(index) - self.slope * mean(0 * index)
        return effects, means[:-1], float(means[-1])

    def tally(self, seed):
        return tally(*self.draw(seed), self.below)


def tally(data, mu, cost, below=False):
    """One run's totals: payoffs, 90% intervals, `mistakes` and `fdr=0.1`."""
    payoff, select = (cost - mu, "below") if below else (mu - cost, "above")

    def model(rule, more=""):
        formula = f"estimate ~ {rule}(se) | cost={cost!r}{more}"
        return am.assure(formula, data, select=select, check_noise=False)

    fit, plugin = model("auto").fit(), model("shrink").fit("plugin")
    table, safe = fit.posterior(0.1), model("auto", ", fdr=0.1").fit().selected
    return {
        "oracle": payoff.clip(0).sum(),
        "auto": payoff[fit.selected].sum(),
        "plugin": payoff[plugin.selected].sum(),
        "covered": np.mean((table["lower"] <= mu) & (mu <= table["upper"])),
        "chosen": fit.n_selected,
        "error": fit.mistakes * fit.n_selected - np.sum(payoff[fit.selected] <= 0),
        "false": np.sum(payoff[safe] <= 0) / max(safe.sum(), 1),
    }


def random_row_world(seed):
    """One of endlessly many others, on which the constants for rows were set."""
    rng = np.random.default_rng([11, seed])
    width = rng.uniform(0, 0.5)

    def unequal(rng, index):  # a unit's rows have its index, and so one variance
        levels, own = np.unique(index, return_inverse=True)
        return index + rng.lognormal(0, width, len(levels))[own] * rng.normal(size=len(index))

    kinds = {
        "lognormal": (lognormal(spread := rng.uniform(0.5, 1.6)), 0.2 * spread),
        "zero": (mostly_zero(rng.uniform(0.04, 0.35), rng.random() < 0.5), 0.35),
        "binary": (binary(rate := np.exp(rng.uniform(-4.6, -0.5))), 0.3 / rate**0.15),
        "counts": (counts(np.exp(rng.uniform(-2, 2)), np.exp(rng.uniform(-1, 4))), 0.25),
        "ratings": (ratings(np.sort(rng.normal(rng.normal(-0.5, 0.6), 1, 4))), 0.3),
        "tails": (shifted(lambda r, n: r.standard_t(2.7 + 6 * width, n) / 1.5), 0.25),
        "skewed": (shifted(lambda r, n: r.gamma(0.3 + 3 * width, 1, n) - 0.3 - 3 * width), 0.25),
        "unequal": ((unequal, lambda index: index), 0.25),
    }
    name = list(kinds)[seed % len(kinds)]
    fewest = int(np.exp(rng.uniform(np.log(3), np.log(120))))
    rows, signal = (fewest, int(fewest * rng.uniform(1, 4))), np.exp(rng.uniform(-0.8, 0.8))
    options = {"units": int(rng.choice([200, 400, 1000])), "bar": rng.uniform(0, 1)}
    options |= {"below": rng.random() < 0.4}
    slope = seed // len(kinds) % 3 == 0
    return RowWorld(name, kinds[name][0], kinds[name][1] * signal, rows, slope, **options)
