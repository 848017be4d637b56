"""`estimates`: units' estimates and standard errors from rows of data."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import assuremodels as am
from assuremodels import estimates
from assuremodels.data.moderation import moderate, variance_prior
from assuremodels.datasets import simulated_pupils

FORMULA = "score ~ lag + C(grade)"


@pytest.fixture(scope="module")
def pupils():
    data, rng = simulated_pupils(25), np.random.default_rng(1)
    return data.assign(w=rng.uniform(0.5, 2, len(data)), t=rng.random(len(data)) < 0.5)


def summands(found, cost, slope=0.0):
    return am.assure(f"estimate ~ shrink(se) | cost={cost}", found).welfare_obs([slope])


@pytest.mark.parametrize("weights", [None, "w"])
def test_means_equal_least_squares_with_dummies(pupils, weights):
    found = estimates(FORMULA, pupils, "teacher", weights=weights)
    weight = pupils.w if weights else np.ones(len(pupils))
    fit = smf.wls("score ~ 0 + C(teacher) + C(grade) + lag", pupils, weights=weight).fit()
    average = np.average(fit.model.exog[:, 25:], axis=0, weights=weight)
    assert_allclose(found.frame.estimate, fit.params[:25] + average @ fit.params[25:], atol=1e-10)
    names = found._controls.index
    assert_allclose(found._controls, np.c_[fit.params[names], fit.bse[names]])
    contrast = np.c_[np.eye(25), np.tile(average, (25, 1))]
    own = np.diag(fit.scale / np.bincount(pupils.teacher, weight))
    whole = contrast @ fit.cov_params().to_numpy() @ contrast.T
    assert_allclose(found._loadings @ found._loadings.T + own, whole, atol=1e-12)


def test_slopes_equal_least_squares_with_dummies(pupils):
    found = estimates("score ~ t + lag", pupils, "teacher", "classroom", "t", "w")
    data = pupils.assign(t=pupils.t * 1.0)
    fit = smf.wls("score ~ 0 + C(teacher) + C(teacher):t + lag", data, weights=data.w).fit()
    assert_allclose(found.frame.estimate, fit.params.filter(like=":t"), atol=1e-10)


@pytest.mark.parametrize("block", [None, "classroom"])
@pytest.mark.parametrize("effect", [None, "lag"])
def test_own_standard_errors_are_the_textbook_ones(pupils, block, effect):
    formula = f"score ~ {effect or 1}"
    frame = estimates(formula, pupils, "teacher", block, effect, "w").frame
    teacher = pupils.groupby("teacher").classroom.nunique().idxmax()
    rows = pupils[pupils.teacher == teacher]
    options = {"cov_type": "cluster", "cov_kwds": {"groups": rows.classroom}} if block else {}
    fit = smf.wls(formula, rows, weights=rows.w).fit(**options)
    df = rows.classroom.nunique() - 1 if block else fit.df_resid
    assert_allclose(frame.loc[teacher, ["se_own", "df", "n"]], [fit.bse.iloc[-1], df, len(rows)])


def test_firm_audit_is_reproduced(public_data):
    audit, known = public_data("firm_audit"), public_data("firm_audit_estimates")
    frame = estimates("callback ~ white", audit, "firm_id", "job_id", "white").frame
    known = known.set_index("firm_id").loc[frame.index]
    assert_allclose(frame[["estimate", "se_own"]], known, atol=1e-7)


def test_moderation_is_limmas():
    variances = np.array([0.2, 0.5, 1, 1.5, 3, 8, 0.1, 2])
    prior = variance_prior(variances, 4)
    assert_allclose(prior, [2.2019361, 0.74881876], rtol=1e-7)  # from limma 3.54's squeezeVar
    assert moderate(variances, 4, *prior)[0] == pytest.approx(0.39485268)
    assert_allclose(variance_prior(variances / np.arange(1, 9), 4, 1 / np.arange(1, 9)), prior)
    assert variance_prior(np.ones(5), 4.0) == (np.inf, 1.0)
    assert_allclose(moderate(np.array([np.nan, 2]), np.array([0, np.inf]), 3.0, 1.0), [1, 2])


@pytest.mark.parametrize("kind", ["lognormal", "binary", "classes", "slopes"])
def test_welfare_is_unbiased(kind):
    rng, count, size = np.random.default_rng(2), 40_000, 6
    unit, place = np.divmod(np.arange(count * size), size)
    mean, options = rng.uniform(0.1, 0.7, count), {}
    data = {"unit": unit, "t": place % 2, "class": place % rng.integers(1, 4, count)[unit]}
    if kind == "lognormal":
        y = mean[unit] * rng.lognormal(-0.5, 1, len(unit))
    elif kind == "binary":
        y = rng.random(len(unit)) < mean[unit]
    elif kind == "classes":
        shocks, options = rng.normal(0, 0.2, (count, 3)), {"block": "class"}
        y = rng.normal(mean[unit] + shocks[unit, data["class"]], 0.4)
    else:
        y = mean[unit] * data["t"] + rng.normal(size=count)[unit] + rng.standard_t(3, len(unit)) / 5
        options = {"effect": "t"}
    found = estimates("y ~ 1", data | {"y": y}, "unit", **options)
    frame, oracle = found.frame, (mean - 0.45).clip(0).mean()
    truth = (mean - 0.45) * (frame.estimate > 0.45 + frame.se**2)
    assert abs(summands(found, 0.45, 1.0).mean() - truth.mean()) < 0.04 * oracle
    spread = dict(found.summary().tables[0].body)["S.d. of true effects:"]
    assert float(spread) == pytest.approx(mean.std(), rel=0.03)


def test_three_rows_are_left_out_exactly():
    y = np.random.default_rng(3).lognormal(size=(50, 3))
    views = estimates("y ~ 1", {"y": y.ravel(), "g": np.arange(150) // 3}, "g")._views
    assert_allclose(
        y.mean(axis=1)[:, None] - views.shift, np.sort(y.sum(axis=1)[:, None] - y)[:, ::-1] / 2
    )
    assert_allclose(views.variance, y.var(axis=1, ddof=1) / 3)


def test_selecting_all_pays_the_estimates(pupils):
    found = estimates(FORMULA, pupils, "teacher", "classroom")
    assert_allclose(summands(found, -50.0), found.frame.estimate + 50)
    assert_allclose(summands(found, 50.0), 0, atol=1e-12)


@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (1e6, 0), (-2, 7)])
@pytest.mark.parametrize("effect", [None, "t"])
def test_units_of_measure_and_order_do_not_matter(pupils, factor, shift, effect):
    rows = pupils[pupils.groupby("classroom").cumcount() < 8]
    first = estimates("score ~ lag", rows, "teacher", "classroom", effect)
    moved = rows.assign(score=factor * rows.score + shift).sample(frac=1, random_state=0)
    second = estimates("score ~ lag", moved, "teacher", "classroom", effect)
    shift = 0 if effect else shift
    cost = 0.1 * factor + shift
    formula = f"I({factor} * estimate + {shift}) ~ shrink({abs(factor)} * se) | cost={cost}"
    expected = am.assure(formula, first).welfare_obs([0.0])
    assert_allclose(summands(second, cost), expected, atol=1e-6 * abs(factor))


def test_thin_units_borrow_a_standard_error(pupils):
    extra = pd.DataFrame({"teacher": [100, 101, 101, 101], "score": 1.0})
    found = estimates("score ~ 1", pd.concat([pupils, extra]), "teacher")
    frame = found.frame.loc[[100, 101]]
    assert_allclose(frame.se_own, [np.nan, 0])
    assert_allclose(frame.se * np.sqrt(frame.n), pupils.score.std(), rtol=0.1)
    assert "1 of the units have no row to spare" in str(found.summary())


def test_missing_rows_are_dropped_and_counted(pupils):
    data = pupils.astype({"teacher": float})
    for row, name in enumerate(["score", "lag", "teacher"]):
        data.loc[row, name] = np.nan
    data.loc[3, "w"] = 0.0
    before = data.copy()
    found = estimates(FORMULA, data, "teacher", weights="w")
    assert found._facts["Rows dropped"] == 4
    assert_allclose(found.frame, estimates(FORMULA, pupils[4:], "teacher", weights="w").frame)
    pd.testing.assert_frame_equal(data, before)


def test_units_without_variation_get_no_slope(pupils):
    data = pupils.assign(t=pupils.t & (pupils.teacher > 1))
    found = estimates("score ~ t + lag", data, "teacher", "classroom", "t")
    assert found.frame.index[0] == 2 and found._facts["Units without an estimate"] == 2
    assert np.isfinite(summands(found, 0.0)).all() and len(found._loadings) == 23


def test_block_labels_belong_to_their_unit(pupils):
    letter = pupils.groupby("teacher").classroom.rank(method="dense").map("c{:.0f}".format)
    reused = estimates(FORMULA, pupils.assign(classroom=letter), "teacher", "classroom")
    assert_allclose(reused.frame, estimates(FORMULA, pupils, "teacher", "classroom").frame)


def test_simulated_pupils_are_recovered():
    data = simulated_pupils(2_000)
    found = estimates(FORMULA, data, "teacher", "classroom")
    z = (found.frame.estimate - data.groupby("teacher").true_effect.first()) / found.frame.se
    assert abs(z.mean()) < 0.08 and abs(z.std() - 1) < 0.06
    assert found._facts["S.d. of blocks' shocks"] == pytest.approx(0.1, rel=0.15)
    assert "no block to spare" in str(pickle.loads(pickle.dumps(found)).summary())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("score ~ lag + years", {}, "years never varies within a unit.*covariate of the rule"),
        ("score ~ lag + I(lag + years)", {}, "collinear"),
        ("score ~ lag", {"block": "teacher"}, "block= repeats unit="),
        ("score ~ lag", {"effect": "years"}, "effect= must vary"),
        ("score ~ lag", {"weights": "lag"}, "'lag' is negative"),
        ("score ~ lag", {"block": "clasroom"}, "Did you mean classroom"),
        ("score ~ lag", {"block": ["grade"]}, "name of one column"),
        ("score ~ lag | teacher", {}, "no bar"),
        ("score", {}, "outcome ~ controls"),
        ("score ~ C(teacher)", {}, "Remove teacher"),
        ("score ~ I(2 * score)", {}, "not a control"),
        ("score ~ I(lag / 0)", {}, "infinite"),
        ("score ~ text", {}, "must hold numbers"),
        ("years ~ 1", {}, "never varies within a unit"),
        ("score ~ 1", {"unit": "pupil"}, "need more rows"),
    ],
)
def test_refusals(pupils, formula, options, message):
    data = pupils.assign(text=pupils.lag.astype(str))
    with pytest.raises((am.DataError, am.FormulaError), match=message):
        estimates(formula, data, **{"unit": "teacher"} | options)


def test_join(pupils):
    found = estimates(FORMULA, pupils, "teacher")
    years = pupils.groupby("teacher").years.first()
    for table in (years[:2:-1], years[3:].reset_index()):
        joined = found.join(table)
        assert_allclose(joined.frame.years, years.where(years.index > 2))
    assert "years" not in found.frame
    for table, message in [
        (pupils[["teacher", "years"]], "repeats a unit"),
        (years.rename("se"), "already have se"),
        (years.rename(index=str), "Check their types"),
        (years.rename_axis("school"), "needs a column or an index 'teacher'"),
        ({"id": years.index[::-1], "years": years.to_numpy()}, "Give its key that name"),
        ({"years": [1, 2]}, "needs a column or an index 'teacher'"),
    ]:
        with pytest.raises(am.DataError, match=message):
            found.join(table)


@pytest.fixture(scope="module")
def teachers():
    data = simulated_pupils(300)
    table = data.groupby("teacher")[["years", "true_effect"]].first()
    table.loc[7, "years"] = np.nan
    return estimates(FORMULA, data, "teacher", "classroom").join(table)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("shrink(se) + years + np.log(se) | cost=0.05, weights=n", {}),
        ("close(se) | top=0.1", {"select": "below"}),
        ("among(se, 0, se, convex=True) | cluster=years", {}),
        ("ensemble(se) + years | at_most=40", {}),
    ],
)
def test_estimates_go_wherever_data_does(teachers, formula, options):
    results = am.assure(f"estimate ~ {formula}", teachers, **options).fit(n_boot=2)
    frame, sign = teachers.frame, -1 if options else 1
    assert results.selected.index.equals(frame.index)
    used = results.thresholds.notna()
    payoffs = sign * (frame.true_effect - results.model.cost[0]) * results.selected
    truth = np.average(payoffs[used], weights=frame.n[used] if "weights" in formula else None)
    assert abs(results.welfare - truth) < 2.5 * results.welfare_se
    loaded = pickle.loads(pickle.dumps(results))
    assert "no block to spare" in str(loaded.summary("npmle"))
    assert str(loaded.summary()) == str(results.summary())
    assert loaded.model.fit(n_boot=2).welfare == results.welfare
    if "ensemble" not in formula:
        assert loaded.predict(teachers).equals(results.selected)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("estimate ~ shrink(se_own)", "gaussian", "se_own.*Use se"),
        ("estimate ~ shrink(se) + se_own.fillna(0)", "gaussian", "se_own"),
        ("np.exp(estimate) ~ shrink(se)", "gaussian", "shifted or multiplied alike"),
        ("estimate ~ shrink(2 * se)", "gaussian", "shifted or multiplied alike"),
        ("true_effect ~ shrink(se)", "gaussian", r"pass its \.frame"),
        ("estimate ~ shrink(se) | cost=1", "poisson", 'needs family="gaussian"'),
    ],
)
def test_formulas_that_the_rows_say_nothing_of(teachers, formula, family, message):
    with pytest.raises(am.FormulaError, match=message):
        am.assure(formula, teachers, family)


def test_an_error_that_units_share_enters_the_standard_error():
    """The control barely varies within units, so its coefficient's error moves them together."""
    rng, unit = np.random.default_rng(5), np.arange(2_000) // 10
    side = np.where(unit % 2, 1.0, -1.0)
    x, z = side + 0.03 * rng.normal(size=2_000), []
    for _ in range(120):
        found = estimates("y ~ x", {"y": rng.normal(x), "x": x, "g": unit}, "g")
        results = am.assure("estimate ~ shrink(se)", found, check_noise=False)
        results = results.evaluate(np.inf * side[::10])
        z.append((results.welfare - x.mean() / 2) / results.welfare_se)
    assert 0.7 < np.std(z) < 1.3


def test_saved_results_hold_no_label_or_other_column_of_the_rows(pupils):
    data = pupils.assign(classroom=pupils.classroom.map("room{}".format), secret=1.0)
    found = estimates(FORMULA, data.rename(index="pupil{}".format), "teacher", "classroom")
    blob = pickle.dumps(am.assure("estimate ~ shrink(se)", found).fit())
    assert b"teacher" in blob and not any(word in blob for word in (b"room", b"pupil", b"secret"))


@pytest.mark.parametrize("column", ["score", "lag"])
def test_codes_for_missing_are_refused(pupils, column):
    data = pupils.copy()
    data.loc[[5, 9], column] = -999
    with pytest.raises(am.DataError, match=f"'{column}' has what look like codes.*at row 5"):
        estimates(FORMULA, data, "teacher")


def test_labels_typed_two_ways_are_refused(pupils):
    data = pupils.assign(teacher=[str(t) if i % 2 else t for i, t in enumerate(pupils.teacher)])
    with pytest.raises(am.DataError, match="as text and as numbers"):
        estimates(FORMULA, data, "teacher")


@pytest.mark.parametrize("power", [0, 0.5, 1])
@pytest.mark.parametrize("effect", [None, "t"])
def test_weights_need_not_be_precisions(power, effect):
    rng, n, m = np.random.default_rng(3), 20_000, 6
    mu, w, t = 0.3 * rng.normal(size=n), rng.lognormal(size=(n, m)), rng.normal(size=(n, m))
    y = mu[:, None] * (t if effect else 1) + rng.normal(size=(n, m)) * w ** (-power / 2)
    rows = {"y": y.ravel(), "w": w.ravel(), "t": t.ravel(), "u": np.repeat(np.arange(n), m)}
    found = estimates("y ~ 1", rows, "u", effect=effect, weights="w")
    errors = (found.frame.estimate - mu) / found.frame.se
    assert errors.std() == pytest.approx(1, abs=0.03)
    fit = am.assure("estimate ~ shrink(se) | cost=0.1", found).evaluate("naive")
    assert abs(fit.welfare - ((mu - 0.1) * fit.selected).mean()) < 3 * fit.welfare_se


def test_classes_of_very_unequal_size():
    rng, n = np.random.default_rng(4), 30_000
    mu, room = 0.3 * rng.normal(size=n), np.repeat([0, 1], [14, 6])
    y = mu[:, None] + rng.normal(size=(n, 20)) + 0.4 * rng.normal(size=(n, 2))[:, room]
    rows = {"y": y.ravel(), "room": np.tile(room, n), "u": np.repeat(np.arange(n), 20)}
    model = am.assure("estimate ~ shrink(se) | cost=0.1", estimates("y ~ 1", rows, "u", "room"))
    fit = model.evaluate("naive")
    assert abs(fit.welfare - ((mu - 0.1) * fit.selected).mean()) < 3 * fit.welfare_se
