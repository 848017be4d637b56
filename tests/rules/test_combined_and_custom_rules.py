"""among, ensemble and users' own classes."""

import numpy as np
import pytest
from helpers import count_welfare, make_units, paper_welfare
from sklearn.neighbors import KNeighborsRegressor

import assuremodels as am

POWER = am.Rule(
    lambda b, se, cost, x: cost + b[0] * se ** b[1], [(-3, 3), (0, 3)], ["size", "power"]
)


def test_among_picks_the_best_candidate_and_mixing_does_no_worse():
    data = make_units()
    candidates = np.array([np.full(300, -1.0), 0.3 + 0.5 * data.se, 0.3 + 3 * data.se])
    welfare = paper_welfare(data.y, data.se, 0.3, candidates)
    formula = "y ~ among(se, -1, 0.3 + 0.5 * se, 0.3 + 3 * se{}) | cost=0.3"
    plain, mixed = (am.assure(formula.format(c), data).fit() for c in ("", ", convex=True"))
    np.testing.assert_array_equal(plain.params, np.eye(3)[welfare.argmax()])
    assert plain.welfare_insample == pytest.approx(welfare.max())
    np.testing.assert_allclose(plain.welfare_curve()["welfare"], welfare)
    assert mixed.welfare_insample >= plain.welfare_insample
    assert mixed.params.sum() == pytest.approx(1) and (mixed.params >= 0).all()
    np.testing.assert_allclose(mixed.thresholds, mixed.params.to_numpy() @ candidates)
    assert mixed.bse.isna().all() and mixed.pvalues.isna().all()


def test_a_users_class_is_searched_globally_and_summarised():
    data = make_units()
    results = am.Assure(data.y, data.se, rule=POWER, cost=0.3).fit(n_boot=6)
    size, power = (
        v.reshape(-1, 1) for v in np.meshgrid(np.linspace(-3, 3, 61), np.linspace(0, 3, 31))
    )
    grid = paper_welfare(data.y, data.se, 0.3, 0.3 + size * data.se.to_numpy() ** power)
    assert results.welfare_insample >= grid.max()
    assert "rule(size = " in str(results.summary())
    assert (
        am.assure("y ~ rule(se) | cost=0.3", data, rule=POWER).fit().params.equals(results.params)
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_users_copy_of_a_class_agrees_with_it(seed):
    data = make_units(seed=seed)
    copy = am.Rule(lambda b, se, cost, x: cost + b[0] * se, [(-5, 5)])
    ours, theirs = (am.Assure(data.y, data.se, rule=r, cost=0.3).fit() for r in ("tstat", copy))
    assert theirs.params.iloc[0] == pytest.approx(ours.params.iloc[0], abs=1e-3)
    copy = am.Rule(lambda b, t, cost, x: cost * t + b[0], [(-8, 8)])
    results = am.Assure(data.events, data.t, rule=copy, cost=0.13, family="poisson").fit()
    grid = 0.13 * data.t.to_numpy() + np.linspace(-8, 8, 4000)[:, None]
    assert results.welfare_insample >= count_welfare(data.events, data.t, 0.13, grid).max() - 1e-12


@pytest.mark.parametrize("returned", [np.nan, [1.0, 2.0]])
def test_a_users_faulty_thresholds_are_refused(returned):
    data = make_units()
    with pytest.raises(ValueError, match="one threshold for each unit"):
        am.Assure(data.y, data.se, rule=am.Rule(lambda *_: returned, [(0, 1)])).fit()


def test_ensemble_weights_lie_on_the_simplex_and_are_named():
    members = ["close-gauss", "npmle", "regression"]
    results = am.assure("y ~ ensemble(se) + x | cost=0.3", make_units(), members=members).fit(
        n_boot=4
    )
    assert list(results.params.index) == members
    assert results.params.sum() == pytest.approx(1) and (results.params >= 0).all()
    assert all(results.welfare_insample >= results.model.welfare(corner) for corner in np.eye(3))
    assert all(name in str(results.summary()) for name in members)


def test_ensemble_thresholds_are_where_the_mix_reaches_the_cost():
    data = make_units()
    results = am.assure("y ~ ensemble(se) + x | cost=0.3", data).fit()
    at = data.assign(y=results.predict(data, "threshold"))
    close = am.empirical_bayes("y ~ close(se)", data).fit().predict(at, "posterior_mean")
    line = np.polyval(np.polyfit(data.x, data.y, 1, w=1 / data.se), data.x)
    np.testing.assert_allclose(results.params.iloc[0] * close + results.params.iloc[1] * line, 0.3)


def test_a_units_estimate_never_reaches_its_own_members():
    data, members = make_units(), ["close-gauss", "npmle", KNeighborsRegressor(1)]

    def thresholds(frame):
        problem = am.assure("y ~ ensemble(se) + x", frame, members=members)._problem
        units = problem.units
        return problem.rule.prepared(units, None).thresholds(np.array([0.4, 0.3, 0.3]), units)

    before, after = thresholds(data), thresholds(data.assign(y=data.y.mask(data.index == 7, 9.0)))
    assert before[7] == after[7]
    assert np.mean(before != after) > 0.5


def test_a_member_that_memorises_gets_no_credit():
    data = make_units(2000).assign(noise=np.random.default_rng(9).normal(size=2000))
    members = {"prior": "normal", "memory": KNeighborsRegressor(1)}
    model = am.assure("y ~ ensemble(se) + noise | cost=0.3", data, members=members)
    assert model.fit().params["memory"] < 0.15
    blind = am.Assure(data.y, data.se, cost=0.3).evaluate(-np.inf).welfare
    assert model.welfare([0, 1]) < max(blind, 0) + 0.05  # remembering y would pay about 0.3


@pytest.mark.parametrize(
    ("formula", "options", "fit", "message"),
    [
        ("y ~ tstat(se)", {}, {"method": "plugin"}, "shrink"),
        ("y ~ shrink(se)", {}, {"method": "best"}, "stable"),
        ("y ~ shrink(se)", {}, {"tau2": "reml"}, "plugin"),
        ("y ~ shrink(se)", {}, {"bandwidth": 0}, "bandwidth"),
        ("y ~ shrink(se)", {}, {"bounds": (2, 1)}, "lower limit"),
        ("y ~ shrink(se)", {}, {"bounds": {"x": (0, 1)}}, "Intercept"),
        ("y ~ shrink(se)", {}, {"n_boot": 0}, "n_boot"),
        ("y ~ shrink(se)", {"members": ["npmle", "normal"]}, {}, "ensemble"),
        ("y ~ shrink(se)", {"rule": POWER}, {}, r"rule\(\)"),
        ("y ~ ensemble(se)", {"members": ["npmle", "forest"]}, {}, "close-gauss"),
        ("y ~ among(se, 0, 1)", {}, {"bounds": (0, 1)}, "does not apply"),
        ("events ~ close(t) | cost=0.1", {"family": "poisson"}, {}, "shrink"),
        ("events ~ shrink(t) | cost=0.1", {"family": "poisson"}, {"method": "cb"}, "stable"),
        (
            "events ~ shrink(t) | cost=0.1",
            {"family": "poisson"},
            {"bandwidth": 0.3},
            "no bandwidth",
        ),
    ],
)
def test_senseless_combinations_say_what_would_work(formula, options, fit, message):
    with pytest.raises(ValueError, match=message):
        am.assure(formula, make_units(), **options).fit(**fit)
