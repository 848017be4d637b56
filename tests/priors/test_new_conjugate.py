"""A new family and its own conjugate prior, each registered in one line, work everywhere.

The family is negative binomial, and the prior is beta prime. Neither inherits a built-in one.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import assuremodels as am
from assuremodels._tools.rising import rising_rows
from assuremodels.data import Units
from assuremodels.families import FAMILIES, Counts
from assuremodels.priors import PRIORS, CountPrior, GammaPrior, LinearPrior
from assuremodels.priors.auto.mixture import LOG, MEAN, Mixture, MixtureData
from assuremodels.priors.conjugate import Marginal

COST, STRENGTH = 2.2, 30.0


class NegativeBinomial(Counts):
    """Y has the size t, the mean mu t and the variance mu (1 + mu) t."""

    name, conjugate = "negbin", "odds"
    scale_name = scale_column = "size"
    mean_range, biased = (0.0, np.inf), True
    variance_text = "{cost} * (1 + {cost})"

    def variance(self, mean, scale):
        return mean * (1 + mean) * scale

    def jumps(self, units):
        """Unbiased for the rule's welfare on counts of size t + 1."""
        rate = self.estimate(units)
        return rate * (1 + units.cost), -(1 + rate) * units.cost

    def between_counts(self, thresholds, scale):
        return super().between_counts(thresholds, scale) * (1 + 1 / scale)

    def distribution(self, mean, scale):
        return stats.nbinom(scale, 1 / (1 + mean))

    def at_most(self, count, mean, scale):
        return special.betainc(scale, count + 1, 1 / (1 + mean))

    def confidence_bound(self, units, alpha):
        shape, level = (units.y + 1, 1 - alpha) if self.below else (units.y, alpha)
        return np.nan_to_num(stats.betaprime.ppf(level, shape, units.scale))

    def log_likelihood(self, y, scale, mean):
        return stats.nbinom.logpmf(y, scale, 1 / (1 + mean))

    def draw(self, rng, mean, scale):
        return rng.negative_binomial(scale, 1 / (1 + mean)).astype(float)


@dataclass(frozen=True, eq=False)
class Odds(CountPrior):
    """mu is the odds of a Beta(strength x mean, strength + 1) variable."""

    name, families, variance_function = "odds", ("negbin",), (1.0, 1.0)

    @staticmethod
    def marginal(y, scale, shape, strength):
        a, b = rising_rows(shape, y), rising_rows(strength + 1, scale)
        both = rising_rows(shape + strength + 1, y + scale)
        (value, da, daa), (_, ds, dss) = a - both, b - both
        return Marginal(value + b[0], abs(a[0]) + b[0] + both[0], da, ds, daa, -both[2], dss)

    @staticmethod
    def log_constant(y, scale):
        return -np.log(y + scale) - special.betaln(y + 1, scale)

    @staticmethod
    def with_moments(mean, strength):
        return stats.betaprime(strength * mean, strength + 1)


@pytest.fixture(autouse=True)
def register(monkeypatch):
    monkeypatch.setitem(FAMILIES, "negbin", NegativeBinomial)
    monkeypatch.setitem(PRIORS, "odds", Odds)


def sample(n, seed=0, slope=0.0):
    """Counts, their true means, and the shapes of the true posteriors."""
    rng = np.random.default_rng(seed)
    t, x = rng.integers(15, 80, n), rng.uniform(-1, 1, n)
    shape = STRENGTH * (2 + slope * x)
    mu = stats.betaprime.rvs(shape, STRENGTH + 1, random_state=rng)
    y = rng.negative_binomial(t, 1 / (1 + mu))
    return pd.DataFrame({"y": y, "t": t, "x": x, "mu": mu, "a": shape + y, "b": STRENGTH + 1 + t})


def fit(rule, data, more="", method=()):
    return am.assure(f"y ~ {rule} | cost={COST}{more}", data, "negbin").fit(*method)


def test_a_mixture_has_the_likelihood_scores_and_posterior_mean_of_quadrature():
    frame = sample(2100).astype(float)  # more than one block
    units, some = Units.of(frame.y.to_numpy(), frame.t.to_numpy(), COST), slice(None, None, 80)
    mixture = Mixture(*np.array([[0.5, 0.3, 0.2], [-0.4, 1.1, 0], [0.5, 1.3, 0], [0] * 3, [0] * 3]))
    y, t, grid = units.y[some], units.scale[some], np.arange(1, 8000)[:, None] / 200

    def laid_out(centre=0.6, log_spread=-1.2):
        return MixtureData.of(Odds.components(), units, centre, np.exp(log_spread), 0.0)

    def quadrature(centre=0.6, log_spread=-1.2):
        """The marginal likelihood and the posterior mean."""
        means = np.exp(centre + mixture.places[:2] * np.exp(log_spread))
        strengths = (1 + 1 / means) / (mixture.variances[:2] * np.exp(2 * log_spread))
        prior = stats.betaprime.pdf(grid, strengths * means, strengths + 1) @ mixture.chances[:2]
        joint = prior[:, None] * stats.nbinom.pmf(y, t, 1 / (1 + grid)) / 200
        atom = 0.2 * stats.nbinom.pmf(y, t, 1 / (1 + COST))
        total = joint.sum(axis=0) + atom
        return np.log(total), (grid[:, 0] @ joint + COST * atom) / total

    logs, means = quadrature()
    found = laid_out().rows(mixture, LOG)[some] + Odds.log_constant(y, t)
    assert_allclose([found, laid_out().rows(mixture, MEAN)[some]], [logs, means], atol=1e-5)
    steps, point = 1e-4 * np.eye(2), np.array([0.6, -1.2])
    slopes = [(quadrature(*point + h)[0] - quadrature(*point - h)[0]) / 2e-4 for h in steps]
    assert_allclose(laid_out().scores(mixture)[:2, some], slopes, atol=1e-4)


@pytest.mark.parametrize(("rule", "method"), [("shrink(t) + x", ["plugin"]), ("auto(t) + x", [])])
def test_posteriors_agree_with_the_closed_form(rule, method):
    data = sample(3000, slope=0.6)
    results, true = fit(rule, data, method=method), stats.betaprime(data.a, data.b)
    table = results.posterior(0.1)
    for found, expected in [
        ("mean", true.mean()),
        ("lower", true.ppf(0.05)),
        ("upper", true.ppf(0.95)),
    ]:
        assert np.sqrt(np.mean(((table[found] - expected) / true.std()) ** 2)) < 0.12
    assert data.mu.between(table["lower"], table["upper"]).mean() == pytest.approx(0.9, abs=0.02)
    assert np.mean(results.selected == (true.mean() > COST)) > 0.95
    assert results.mistakes == pytest.approx(np.mean(data.mu[results.selected] <= COST), abs=0.04)


def test_the_plug_in_rule_recovers_the_prior():
    prior = (
        am.empirical_bayes(f"y ~ shrink(t) | cost={COST}", sample(5000), family="negbin")
        .fit()
        .prior
    )
    assert prior.strength == pytest.approx(STRENGTH, rel=0.1)


def test_welfares_interval_covers_what_the_selection_pays():
    errors, covered = [], []
    for data in (sample(300, seed) for seed in range(20)):
        results = fit("auto(t)", data)
        paid, (lower, upper) = (
            np.mean((data.mu - COST) * results.selected),
            results.welfare_conf_int(),
        )
        errors.append((results.welfare - paid) / results.welfare_se)
        covered.append(lower <= paid <= upper)
    assert sum(covered) >= 17 and abs(np.mean(errors)) < 0.6 and 0.6 < np.std(errors) < 1.4


@pytest.mark.parametrize(
    ("rule", "more", "method"),
    [
        ("shrink(t) + x", "", ()),
        ("shrink(t)", ", top=40", ["plugin"]),
        ("auto(t) + x", ", fdr=0.1", ()),
    ],
)
def test_summaries_and_posteriors_survive_saving(rule, more, method, tmp_path):
    data = sample(300, slope=0.6)
    results = fit(rule, data, more, method)
    text = str(results.summary())
    results.save(tmp_path / "fit")
    loaded = am.load(tmp_path / "fit")
    assert "negbin family" in " ".join(text.split()) and str(loaded.summary()) == text
    assert loaded.posterior().equals(results.posterior())
    assert loaded.predict(data).equals(results.selected)


def test_a_subclass_with_another_likelihood_does_not_get_its_parents_compiled_one():
    class Renamed(GammaPrior):
        name = "renamed"

    class Changed(GammaPrior):
        marginal = staticmethod(Odds.marginal)

    assert Renamed.components() is GammaPrior.components()
    assert not Changed.components().compiled and Changed.components().prior is Changed


def test_a_conjugate_prior_of_another_kind_says_what_it_lacks(monkeypatch):
    monkeypatch.setattr(Odds, "components", vars(LinearPrior)["components"], raising=False)
    with pytest.raises(NotImplementedError, match="Derive it from CountPrior"):
        fit("auto(t)", sample(50))
