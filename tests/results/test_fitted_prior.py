"""Fitted priors as users see them: numbers, text and plots."""

import copy
import pickle

import numpy as np
import pytest
from helpers import PRIORS, labels_for
from matplotlib.figure import Figure
from scipy import stats

import assuremodels as am
from assuremodels import FittedPrior, npmle
from assuremodels.data.units import Units
from assuremodels.families import get_family

NAME = r"$\nonsense_^$"


def view(key, columns=2):
    rng, family = np.random.default_rng(0), get_family(key[0])
    scale = rng.uniform(0.05, 0.2, 200) if key[0] == "gaussian" else rng.integers(20, 60, 200) * 1.0
    if key[2] == "robbins":
        scale, columns = np.full(200, 5.0), 1
    x = np.vander(rng.normal(size=200), columns, increasing=True)
    units = Units.of(family.draw(rng, rng.beta(3, 6, 200), scale), scale, 0.3, x)
    prior = PRIORS[key](family, units, None)
    return FittedPrior(prior, units, labels_for(["Intercept", "x" * 100][:columns], NAME)), units


@pytest.mark.parametrize("key", PRIORS, ids="-".join)
def test_prints_pickles_and_plots(key):
    prior = view(key)[0]
    text = str(prior)
    assert max(map(len, text.splitlines())) <= 78 and "200 units" in " ".join(text.split())
    assert str(pickle.loads(pickle.dumps(prior))) == str(copy.deepcopy(prior)) == text
    figure = Figure()
    assert prior.plot(figure.subplots()) is figure
    assert NAME in figure.axes[0].get_xlabel()
    figure.draw_without_rendering()


def test_exposes_the_numbers_that_the_prior_has():
    prior, units = view(("gaussian", "shrink", "normal"), columns=1)
    spread = np.sqrt(prior.tau2 + units.scale**2)
    expected = stats.norm.logpdf(units.y, prior.coef["Intercept"], spread).sum()
    assert prior.llf == pytest.approx(expected)
    assert "tau2" in dir(prior) and not hasattr(prior, "support")
    assert not hasattr(view(("poisson", "shrink", "robbins"))[0], "llf")


def test_changing_what_it_returns_leaves_the_prior_alone():
    prior = view(("gaussian", "shrink", "npmle"))[0]
    prior.weights[:] = 0
    assert prior.weights.sum() == pytest.approx(1)


def test_a_far_outlier_is_noted_and_left_out_of_the_plot():
    y = np.append(np.random.default_rng(1).normal(size=199), 1e6)
    ax = Figure().subplots()
    npmle(y, np.ones(200)).plot(ax)
    assert ax.get_xlim()[1] < 10
    assert ax.get_legend().get_title().get_text().startswith("0.5% of estimates")


def test_a_prior_without_variance_draws_its_mean():
    prior = am.EmpiricalBayes(np.zeros(50), np.ones(50), check_noise=False).fit().prior
    assert not prior.draw().any()
