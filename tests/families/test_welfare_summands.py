"""The welfare summands against the paper's formulas, quadrature and finite differences."""

import numpy as np
import pytest
from helpers import summand
from scipy import integrate, stats

import assuremodels as am
from assuremodels.data.units import Units
from assuremodels.families import Summand, get_family
from assuremodels.families.gaussian import default_bandwidth

GAUSSIAN = get_family("gaussian")


def evaluate(terms_of, y, scale, cost, threshold):
    y, scale, cost, threshold = (
        np.array(a, float) for a in np.broadcast_arrays(y, scale, cost, threshold)
    )
    y, scale, cost, threshold = map(np.atleast_1d, (y, scale, cost, threshold))
    return terms_of(Units.of(y, scale, cost)).at(threshold)


def assure_at(h):
    return lambda units: GAUSSIAN.summand(units, h)


def test_reference_summands(reference):
    for case in reference["summand"]:
        arguments = case["y"], case["se"], case["cost"], case["threshold"]
        value = evaluate(assure_at(default_bandwidth(case["n"])), *arguments)[0][0]
        assert value == pytest.approx(case["value"], rel=1e-12, abs=1e-12)


def test_matches_scipy_at_every_distance():
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], 50_000) * 10 ** rng.uniform(-12, 7, 50_000)
    ours = evaluate(assure_at(0.3), y, 1.0, y - 1, 0.0)[0]
    np.testing.assert_allclose(ours, summand(y, 1.0, y - 1, 0.0, 0.3), rtol=0, atol=1e-13)


def test_infinite_thresholds_pay_all_or_nothing():
    values = evaluate(assure_at(0.3), 2.0, 1.0, 0.5, [-np.inf, np.inf])[0]
    np.testing.assert_array_equal(values, [1.5, 0.0])


def test_coupled_bootstrap_is_appendix_a1():
    y, se, epsilon = np.linspace(-4, 4, 101), 0.7, 0.4
    u = (y - 0.3) / (epsilon * se)
    expected = (y - 0.1) * stats.norm.cdf(u) - se / epsilon * stats.norm.pdf(u)
    ours = evaluate(lambda units: GAUSSIAN.smooth_summand(units, epsilon), y, se, 0.1, 0.3)[0]
    np.testing.assert_allclose(ours, expected, atol=1e-14)


@pytest.mark.parametrize("h", [0.25, 0.35, 0.5])
@pytest.mark.parametrize("mu", [-2.0, 0.1, 0.9, 3.0])
def test_proposition_1_bounds_the_bias(mu, h):
    se, cost, threshold = 1.3, 0.4, 0.6
    y = np.linspace(mu - 12 * se, mu + 12 * se, 20_001)
    values = evaluate(assure_at(h), y, se, cost, threshold)[0]
    mean = integrate.trapezoid(values * stats.norm.pdf(y, mu, se), y)
    truth = (mu - cost) * stats.norm.sf(threshold, mu, se)
    assert 0 < abs(mean - truth) <= abs(mu - cost) * h**2 * np.exp(-0.5 / h**2)


@pytest.mark.parametrize("kind", ["summand", "smooth_summand"])
def test_derivatives_match_finite_differences(kind):
    rng = np.random.default_rng(1)
    y, se, d = 5 * rng.normal(size=2000), rng.uniform(0.3, 3, 2000), rng.normal(size=2000)
    d[:20] = y[:20] + np.linspace(-0.01, 0.01, 20)

    def at(thresholds):
        return evaluate(lambda u: getattr(GAUSSIAN, kind)(u, 0.3), y, se, 0.2, thresholds)

    np.testing.assert_allclose(at(d)[1], (at(d + 1e-6)[0] - at(d - 1e-6)[0]) / 2e-6, atol=1e-7)


@pytest.mark.parametrize("threshold", [-3, 0, 0.5, 1, 4, 7.5, 60])
@pytest.mark.parametrize(("rate", "t"), [(0.3, 1.0), (2e-4, 15_000.0), (4.0, 2.5)])
def test_proposition_2_holds_exactly(rate, t, threshold):
    y, cost = np.arange(200.0), 0.8 * rate
    values = evaluate(get_family("poisson").summand, y, t, cost, threshold)[0]
    truth = (rate - cost) * stats.poisson.sf(np.ceil(threshold) - 1, rate * t)
    assert values @ stats.poisson.pmf(y, rate * t) == pytest.approx(truth, rel=1e-10, abs=1e-300)


@pytest.mark.parametrize("threshold", [-1, 0, 1, 2.5, 19, 25])
@pytest.mark.parametrize(("p", "t"), [(0.1, 5), (0.4, 20), (0.02, 100), (0.7, 1)])
def test_binomial_summand_is_unbiased_for_one_trial_fewer(p, t, threshold):
    y = np.arange(t + 1.0)
    values = evaluate(get_family("binomial").summand, y, t, 0.25, threshold)[0]
    truth = (p - 0.25) * stats.binom.sf(np.ceil(threshold) - 1, t - 1, p)
    assert values @ stats.binom.pmf(y, t, p) == pytest.approx(truth, abs=1e-14)


def test_model_welfare_is_equation_2_6_and_below_subtracts_the_payoff():
    rng = np.random.default_rng(2)
    y, se = rng.normal(size=200), rng.uniform(0.5, 2, 200)
    expected = summand(y, se, 0.1, 0.1 + 0.7 * se, default_bandwidth(200))
    above, below = (
        am.Assure(y, se, rule="tstat", cost=0.1, select=s, check_noise=False)
        for s in ("above", "below")
    )
    np.testing.assert_allclose(above.welfare_obs([0.7]), expected, atol=1e-13)
    np.testing.assert_allclose(below.welfare_obs([0.7]), expected - (y - 0.1), atol=1e-13)
    assert above.welfare(0.7) == above.welfare({"Intercept": 0.7}) == pytest.approx(expected.mean())


def test_an_unknown_kernel_is_refused():
    with pytest.raises(ValueError, match="kernel"):
        Summand.single(7, *np.ones((4, 3))).at(np.zeros(3))
