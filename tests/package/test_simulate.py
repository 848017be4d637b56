"""am.simulate, against expectations that can be written down."""

import joblib
import numpy as np
import pytest
from helpers import make_units
from scipy import stats

import assuremodels as am

DATA = make_units(200)


@pytest.mark.parametrize(
    ("options", "chance"),
    [
        ({}, lambda mu, se: stats.norm.sf(0.13, mu, se)),
        ({"noise": "t", "df": 3}, lambda mu, se: stats.t.sf(0.13, 3, mu, se)),
        ({"family": "poisson"}, lambda mu, t: stats.poisson.sf(np.floor(0.13 * t), mu * t)),
        ({"family": "binomial"}, lambda mu, t: stats.binom.sf(np.floor(0.13 * t), t, mu)),
    ],
)
def test_welfare_and_regret_match_their_expectations(options, chance):
    mu, se = (DATA.rate, DATA.t) if "family" in options else (DATA.mu, DATA.se)
    simulation = am.simulate(mu, se, 0.13, ["naive"], rule="cutoff", runs=400, **options)
    row, expected = simulation.table.loc["naive"], np.mean((mu - 0.13) * chance(mu, se))
    assert abs(row["welfare"] - expected) < 3.5 * row["welfare_se"]
    assert row["pct_oracle"] == pytest.approx(
        100 * row["welfare"] / np.maximum(mu - 0.13, 0).mean()
    )
    assert row["regret"] > -3.5 * row["regret_se"]


def test_regret_is_against_the_classs_best_rule():
    mu, se = DATA.mu.to_numpy() - 1, DATA.se.to_numpy()
    curve = (mu * stats.norm.sf(np.linspace(-3, 3, 601)[:, None] * se, mu, se)).mean(axis=1)
    row = am.simulate(mu, se, 0, ["naive"], rule="tstat", runs=400).table.loc["naive"]
    assert abs(row["regret"] - (curve.max() - curve[300])) < 3.5 * row["regret_se"] < row["regret"]


def test_methods_may_have_classes_of_their_own():
    exog = np.column_stack([np.ones(200), DATA.mu])
    methods = {"blind": "plugin", "informed": {"method": "plugin", "exog": exog, "tau2": "reml"}}
    simulation = am.simulate(DATA.mu, DATA.se, 0, methods, runs=10)
    assert (
        simulation.table.loc["informed", "pct_oracle"]
        > 95
        > simulation.table.loc["blind", "pct_oracle"]
    )
    labels = simulation.plot().axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == list(methods) and "informed" in repr(
        simulation
    )


def test_means_can_come_from_a_fitted_prior():
    prior = am.empirical_bayes("y ~ shrink(se) + x", DATA).fit().prior
    assert np.corrcoef(prior.draw(), DATA.x)[0, 1] > 0.2
    direct, drawn = (am.simulate(mu, DATA.se, runs=3).runs for mu in (prior, prior.draw()))
    assert direct.equals(drawn)


def test_workers_change_nothing():
    assert am.simulate(DATA.mu, DATA.se, runs=6, n_jobs=2).runs.equals(
        am.simulate(DATA.mu, DATA.se, runs=6).runs
    )


def test_the_same_call_runs_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        distributed.LocalCluster(**settings) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        spread = am.simulate(DATA.mu, DATA.se, runs=6, n_jobs=-1)
    assert spread.runs.equals(am.simulate(DATA.mu, DATA.se, runs=6).runs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mu": DATA.mu.mask(DATA.index == 3)}, "finite mean"),
        ({"se": -DATA.se}, "negative"),
        ({"se": DATA.se[:50].to_numpy()}, "50 values"),
        ({"methods": ["best"]}, "stable"),
        ({"methods": {"a": {"cost": 1}}}, "settings"),
        ({"mu": DATA.rate, "se": DATA.t, "cost": 0.1, "family": "poisson", "noise": "t"}, "counts"),
        ({"runs": 0}, "runs"),
    ],
)
def test_bad_arguments_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        am.simulate(**({"mu": DATA.mu, "se": DATA.se} | options))


def test_the_multiprocessing_back_end_gives_the_same_runs():
    mu, se = np.linspace(-1, 1, 50), np.ones(50)
    with joblib.parallel_config(backend="multiprocessing"):
        forked = am.simulate(mu, se, runs=4, methods=["naive"], n_jobs=2)
    assert forked.runs.equals(am.simulate(mu, se, runs=4, methods=["naive"]).runs)


def test_a_check_that_would_never_run_is_refused():
    with pytest.raises(am.DataError, match="check_noise"):
        am.simulate(DATA["mu"], DATA["se"], 0.1, ["naive"], runs=1, check_noise=True)
