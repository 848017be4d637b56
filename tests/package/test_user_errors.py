"""Easy mistakes that would otherwise give a wrong number, or put unused data in a file."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import make_units
from sklearn.ensemble import RandomForestRegressor

import assuremodels as am

DATA = make_units(150)


@pytest.mark.parametrize("copy", ["y / se", "100 * y + 3", "y.round(2)"])
def test_a_near_copy_of_the_estimate_is_refused(copy):
    with pytest.raises(am.DataError, match="uses the estimate"):
        am.assure("y ~ shrink(se) + z", DATA.assign(z=DATA.eval(copy, engine="python")))


def test_a_counts_own_rate_is_refused_and_a_perfect_predictor_is_not():
    with pytest.raises(am.DataError, match="uses the estimate"):
        am.assure("events ~ shrink(t) + z | cost=0.1", DATA.eval("z = events / t"), "poisson")
    precise = DATA.assign(y=DATA.mu + (DATA.y - DATA.mu) / 1000, se=DATA.se / 1000)
    assert am.assure("y ~ shrink(se) + mu", precise).fit().n_selected == (DATA.mu > 0).sum()


@pytest.mark.parametrize("decisions", [DATA.y > 1, (DATA.y > 1).to_numpy(), "K < 0.05"])
def test_decisions_are_not_read_as_thresholds(decisions):
    with pytest.raises(am.DataError, match="decisions"):
        am.assure("y ~ shrink(se)", DATA).evaluate(decisions)


def test_standard_errors_that_are_too_large_are_refused():
    with pytest.raises(am.DataError, match="too large"):
        am.Assure(DATA.y, 4 * DATA.se)


def test_predictions_that_would_use_other_rows_are_refused():
    rule = am.Rule(lambda b, se, cost, x: cost + (b[0] + 2) * se / se.mean(), [(-1, 1)])
    for model in (
        am.assure("y ~ rule(se)", DATA, rule=rule),
        am.assure("y ~ shrink(se) + DATA.x.values", DATA),
    ):
        with pytest.raises(am.FormulaError, match="new rows"):
            model.fit().predict(DATA.assign(x=0))


def test_one_row_with_a_boolean_covariate():
    data = DATA.assign(flag=DATA.x > 0)
    results = am.assure("y ~ shrink(se) + flag", data).fit()
    threshold = results.predict(data.iloc[1].to_frame().T, "threshold").item()
    assert threshold == pytest.approx(results.thresholds[1])


def test_files_hold_neither_filtered_rows_nor_a_functions_data_frame():
    data = DATA.assign(name=pd.Categorical([f"SECRET{i}" for i in range(150)]))
    some = data.set_index(["school", data["name"].astype(str).rename("id")])[:20]
    assert b"SECRET149" not in pickle.dumps(am.assure("y ~ shrink(se) | cluster=name", some).fit())
    rule = am.Rule(lambda b, se, cost, x: cost + b[0] * se * data.w.mean(), [(-3, 3)])
    results = am.assure("y ~ rule(se)", data, rule=rule).fit(n_boot=2)
    blob = pickle.dumps(results)
    assert b"SECRET" not in blob and str(pickle.loads(blob).summary()) == str(results.summary())


def test_simulate_does_not_pair_labelled_inputs_by_position():
    with pytest.raises(am.DataError, match="index"):
        am.simulate(DATA.mu, DATA.se, DATA.K[::-1], runs=2)


def test_an_unseeded_learner_gives_the_same_fit_twice():
    members = ["normal", RandomForestRegressor(2)]
    fits = [am.assure("y ~ ensemble(se) + x", DATA, members=members).fit() for _ in range(2)]
    np.testing.assert_array_equal(*(fit.thresholds for fit in fits))


@pytest.mark.parametrize(
    ("options", "message"), [("cluster=school + t", "two ways"), ("cost=0,2", "comma")]
)
def test_other_programs_spellings_are_not_guessed_at(options, message):
    with pytest.raises(am.FormulaError, match=message):
        am.assure(f"y ~ shrink(se) | {options}", DATA)


def test_misplaced_arguments_point_to_their_place():
    with pytest.raises(TypeError, match="after a bar"):
        am.assure("y ~ shrink(se)", DATA, cost=0.2)
    with pytest.raises(TypeError, match="come second"):
        am.Assure(DATA.events, exposure=DATA.t, family="poisson")
