"""`from_fit`: units' estimates from statsmodels, linearmodels and pyfixest regressions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import assuremodels as am
from assuremodels import Estimates, estimates
from assuremodels.datasets import simulated_pupils

pytestmark = pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")

TERM = "C(teacher)"
FORMULA = f"score ~ 1 + lag + {TERM}"


@pytest.fixture(scope="module")
def pupils():
    data = simulated_pupils(30).assign(teacher=lambda d: d.teacher + 5)
    data.loc[3, "lag"] = np.nan
    return data


@pytest.fixture(scope="module")
def expected(pupils):
    return Estimates.from_fit(smf.ols(FORMULA, pupils).fit(), TERM)


@pytest.fixture(scope="module")
def clustered(pupils):
    groups = {"groups": pupils.dropna().classroom}
    return Estimates.from_fit(smf.ols(FORMULA, pupils).fit("pinv", "cluster", groups), TERM)


def test_effects_and_covariance_are_recentred(pupils, expected):
    fit = smf.ols(f"score ~ 0 + {TERM} + lag", pupils).fit()
    centre = np.eye(30) - 1 / 30
    covariance = centre @ fit.cov_params().to_numpy()[:30, :30] @ centre
    frame = expected.frame
    assert list(frame.index) == list(range(5, 35)) and frame.n.sum() == len(pupils) - 1
    assert_allclose(frame.estimate, centre @ fit.params[:30])
    assert_allclose(frame.se**2, np.diag(covariance))
    own = fit.scale / frame.n.to_numpy()
    whole = np.diag(own) + expected._loadings @ expected._loadings.T
    assert_allclose(whole - np.outer(own, own) / own.sum(), covariance, atol=1e-12)


@pytest.mark.parametrize(
    "term",
    ["C(teacher, Treatment(12))", "C(teacher, Sum)", "0 + C(teacher)", "0 + C(teacher, Sum)"],
)
def test_the_omitted_level_does_not_matter(pupils, expected, term):
    fit = smf.ols(f"score ~ {term} + lag", pupils).fit()
    for name in (term.removeprefix("0 + "), "teacher"):
        found = Estimates.from_fit(fit, name)
        assert_allclose(found.frame, expected.frame)
        assert_allclose(*(e._loadings @ e._loadings.T for e in (found, expected)), atol=1e-10)


def test_text_labels(pupils, expected):
    data = pupils.assign(teacher=pupils.teacher.map("T.{:02}: [a]".format))
    found = Estimates.from_fit(smf.ols("score ~ lag + teacher", data).fit(), "teacher")
    assert found.frame.index[0] == "T.05: [a]"
    assert_allclose(found.frame, expected.frame)


def test_a_classical_fit_to_skewed_rows_has_the_welfare_of_the_rows():
    rng, unit = np.random.default_rng(0), np.arange(1_500) // 5
    data = pd.DataFrame({"g": unit, "y": rng.lognormal(0.4 * rng.normal(size=300)[unit])})
    data["y"] -= data["y"].mean()
    both = (
        Estimates.from_fit(smf.ols("y ~ C(g)", data).fit(), "C(g)"),
        estimates("y ~ 1", data, "g"),
    )
    fit, rows, pooled = (
        am.assure("estimate ~ shrink(se) | cost=0.2", found).evaluate(0.8).welfare
        for found in (*both, both[0].frame)
    )
    assert abs(fit - rows) < 0.1 * (pooled - rows)


def test_clustered_standard_errors_do_not_collapse(pupils, clustered):
    rows = estimates("score ~ lag", pupils, "teacher", "classroom").frame
    assert_allclose(clustered.frame.se, rows.se, rtol=0.1)
    assert (clustered.frame.se_own < 0.5 * rows.se).any()


def test_linearmodels(pupils, expected, clustered):
    package, data = pytest.importorskip("linearmodels"), pupils.dropna()
    model = package.IV2SLS.from_formula(FORMULA, data)
    fit = model.fit(cov_type="unadjusted", debiased=True)
    assert_allclose(Estimates.from_fit(fit, TERM, data).frame, expected.frame)
    unnamed = Estimates.from_fit(fit, TERM).frame
    assert_allclose(unnamed.loc[["(omitted)", *range(6, 35)]], expected.frame)
    fit = model.fit(cov_type="clustered", clusters=data.classroom, debiased=True)
    assert_allclose(Estimates.from_fit(fit, TERM, data).frame, clustered.frame)
    panel = data.set_index([data.teacher, data.groupby("teacher").cumcount()])
    model = package.PanelOLS.from_formula(FORMULA, panel)
    assert_allclose(Estimates.from_fit(model.fit(), TERM).frame, expected.frame)
    with pytest.raises(am.DataError, match="collapses"):
        Estimates.from_fit(model.fit(cov_type="clustered", cluster_entity=True), TERM)


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_pyfixest(pupils, expected, clustered):
    feols = pytest.importorskip("pyfixest").feols
    for term in (TERM, "i(teacher, ref=9)"):
        fit = feols(f"score ~ lag + {term}", pupils, vcov="iid")
        assert_allclose(Estimates.from_fit(fit, term).frame, expected.frame)
    fit = feols(FORMULA, pupils, vcov={"CRV1": "classroom"})
    assert_allclose(Estimates.from_fit(fit, TERM).frame, clustered.frame)
    with pytest.raises(am.FormulaError, match="Absorbed"):
        Estimates.from_fit(feols("score ~ lag | teacher", pupils), "teacher")


@pytest.mark.parametrize(
    ("formula", "cluster", "message"),
    [
        (FORMULA, "teacher", "collapses"),
        (FORMULA, "grade", "span several units"),
        (FORMULA + " + years", None, "covariate of the rule"),
        ("score ~ lag * C(teacher)", None, "stands alone"),
        ("score ~ C(teacher, Helmert)", None, "treatment or sum"),
        ("score ~ C(teacher, Poly)", None, "treatment or sum"),
        ("score ~ lag + C(grade)", None, r"Its terms are Intercept, C\(grade\), lag"),
    ],
)
def test_refusals(pupils, formula, cluster, message):
    data = pupils.dropna()
    options = {"cov_type": "cluster", "cov_kwds": {"groups": data[cluster]}} if cluster else {}
    with pytest.raises((am.DataError, am.FormulaError), match=message):
        Estimates.from_fit(smf.ols(formula, data).fit(**options), TERM)


def test_other_models_are_refused(pupils):
    for fit in (smf.glm(FORMULA, pupils).fit(), smf.ols(FORMULA, pupils), pupils):
        with pytest.raises(am.DataError, match="fitted linear regression"):
            Estimates.from_fit(fit, TERM)


def test_errors_shared_in_many_ways_are_refused():
    rng, row = np.random.default_rng(0), np.arange(2_400)
    data = pd.DataFrame(
        {"y": rng.normal(size=2_400), "g": row // 20, "school": (row // 60 + 1) * (row % 60 > 0)}
    )
    with pytest.raises(am.DataError, match="more than 20 ways"):
        Estimates.from_fit(smf.ols("y ~ C(g) + C(school)", data).fit(), "C(g)")
    with pytest.raises(am.DataError, match="more than 20 ways"):
        estimates("y ~ C(school)", data, "g")


def test_noise_that_is_not_modelled_is_refused(pupils):
    data = pupils.dropna()
    for fit, message in [
        (smf.ols(FORMULA, data).fit(cov_type="HAC", cov_kwds={"maxlags": 2}), "HAC covariance"),
        (smf.gls(FORMULA, data, sigma=1 + data.lag**2).fit(), "weighted least squares"),
        (smf.quantreg(FORMULA, data).fit(), "weighted least squares"),
    ]:
        with pytest.raises(am.DataError, match=message):
            Estimates.from_fit(fit, TERM)


def test_rows_of_no_weight_are_not_counted(pupils):
    data = pupils.dropna()
    weights = np.arange(len(data)) % 2 * 1.0
    found = Estimates.from_fit(smf.wls(FORMULA, data, weights=weights).fit(), TERM).frame
    halved = Estimates.from_fit(smf.ols(FORMULA, data[weights > 0]).fit(), TERM).frame
    assert_allclose(found[["estimate", "n"]], halved[["estimate", "n"]])
    assert_allclose(found.se, halved.se, rtol=0.02)


def test_data_sorted_after_the_fit_are_refused(pupils):
    data = pupils.dropna().reset_index(drop=True)
    fit = smf.ols(FORMULA, data).fit()
    with pytest.raises(am.DataError, match="sorted or changed"):
        Estimates.from_fit(fit, TERM, data.sort_values("score", ignore_index=True))


@pytest.mark.filterwarnings("ignore")
def test_pyfixest_fits_that_hide_a_fault_are_refused(pupils):
    pyfixest = pytest.importorskip("pyfixest")
    data = pupils.dropna().assign(times=2)
    with pytest.raises(am.DataError, match="never varies"):
        Estimates.from_fit(pyfixest.feols(f"score ~ years + {TERM} - 1", data), TERM)
    with pytest.raises(am.DataError, match="frequency weights"):
        Estimates.from_fit(
            pyfixest.feols(FORMULA, data, weights="times", weights_type="fweights"), TERM
        )


@pytest.fixture(scope="module")
def rows():
    """24 units of unequal noise, crossed with `g` and nested in `school`."""
    rng, row = np.random.default_rng(3), np.arange(480)
    data = pd.DataFrame({"u": row // 20, "b": row // 5, "g": rng.integers(0, 8, 480), "row": row})
    data = data.assign(x=rng.normal(size=480), w=rng.uniform(0.5, 2, 480), school=data.u // 8)
    noise = rng.normal(size=480) * (1 + data.u % 3) + rng.normal(size=96)[data.b]
    return data.assign(y=rng.normal(size=24)[data.u] + data.x + data.g / 4 + noise, v=data.u**2.0)


def assert_same(found, direct):
    """The estimates up to their centre, the standard errors, and each unit's part of welfare."""
    centre = direct.frame.estimate.mean()
    assert found.frame.index.tolist() == direct.frame.index.tolist()
    assert_allclose(found.frame.estimate, direct.frame.estimate - centre, atol=1e-6)
    assert_allclose(found.frame[["se", "df", "n"]], direct.frame[["se", "df", "n"]], rtol=1e-6)
    parts = [
        am.assure(f"{estimate} ~ shrink(se) | cost=0.1", source).welfare_obs([0.5])
        for estimate, source in [("estimate", found), (f"I(estimate - {centre})", direct)]
    ]
    assert_allclose(*parts, atol=1e-5)


def absorbing(library, data, weights=None, block=None, controls="x", absorb="g"):
    """y on the controls and the dummies of u, with one set of effects absorbed."""
    if library == "pyfixest":
        vcov = {"CRV1": block} if block else "iid"
        formula = f"y ~ C(u) + {controls} | {absorb}"
        return pytest.importorskip(library).feols(formula, data, vcov, weights=weights), data
    package = pytest.importorskip("linearmodels")
    data = data.set_index([data[absorb].rename("entity"), data.row.rename("time")])
    options = {"weights": data[weights] if weights else None, "drop_absorbed": True}
    if library == "PanelOLS":
        formula = f"y ~ 1 + C(u) + {controls} + EntityEffects"
        model = package.PanelOLS.from_formula(formula, data, check_rank=False, **options)
    else:
        design = data[["u", controls]].astype({"u": "category"})
        effects = data[[absorb]].astype("category")
        model = package.AbsorbingLS(data.y, design, absorb=effects, **options)
    kind = {"cov_type": "clustered", "clusters": data[block]} if block else {}
    return model.fit(**{"cov_type": "unadjusted"} | kind), data


ABSORBING = pytest.mark.parametrize("library", ["pyfixest", "PanelOLS", "AbsorbingLS"])


@ABSORBING
@pytest.mark.parametrize(("weights", "block"), [(None, None), ("w", None), ("w", "b")])
@pytest.mark.filterwarnings("ignore")
def test_absorbed_effects_are_controls(rows, library, weights, block):
    rows = rows.assign(y=rows.y.mask(rows.row == 7))
    fit, data = absorbing(library, rows if block is None else rows.dropna(), weights, block)
    found = Estimates.from_fit(fit, "u", data)
    assert_same(found, estimates("y ~ x + C(g)", rows, "u", block, weights=weights))
    assert_allclose(np.sort(Estimates.from_fit(fit, "u").frame.se), np.sort(found.frame.se))
    if block is None:
        weight, centre = rows.w if weights else 1.0, np.eye(24) - 1 / 24
        dummies = smf.wls("y ~ 0 + C(u) + x + C(g)", rows, weights=weight + 0 * rows.x).fit()
        variance = np.diag(centre @ dummies.cov_params().to_numpy()[:24, :24] @ centre)
        assert_allclose(found.frame.se_own**2, variance)


@ABSORBING
@pytest.mark.parametrize("options", [{"absorb": "school"}, {"controls": "v"}])
@pytest.mark.parametrize("named", [True, False])
@pytest.mark.filterwarnings("ignore")
def test_effects_that_are_not_identified_are_refused(rows, library, options, named):
    fit, data = absorbing(library, rows, **options)
    with pytest.raises(am.DataError, match="covariate of the rule"):
        Estimates.from_fit(fit, "u", data if named else None)


@pytest.mark.filterwarnings("ignore")
def test_absorbed_effects_that_few_rows_link_are_refused():
    feols, rng = pytest.importorskip("pyfixest").feols, np.random.default_rng(0)
    for pupils, message in [(400, "more than 20 ways"), (2_500, "absorbs 2,500 effects")]:
        data = pd.DataFrame({"pupil": np.arange(2 * pupils) // 2, "y": rng.normal(size=2 * pupils)})
        fit = feols("y ~ C(u) | pupil", data.assign(u=rng.integers(0, 60, len(data))))
        with pytest.raises(am.DataError, match=message):
            Estimates.from_fit(fit, "C(u)")


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3", "fixed scale", "fixed_scale"])
def test_other_covariances_leave_the_standard_errors_to_the_rows(rows, kind):
    fit = smf.ols("y ~ 0 + C(u) + x", rows).fit(cov_type=kind)
    found, centre = Estimates.from_fit(fit, "u"), np.eye(24) - 1 / 24
    assert_same(found, estimates("y ~ x", rows, "u"))
    variance = np.diag(centre @ fit.cov_params().to_numpy()[:24, :24] @ centre)
    assert_allclose(found.frame.se_own**2, variance)


@pytest.mark.parametrize("kind", ["unadjusted", "homo", "robust", "hccm", "one-way", "clustered"])
def test_linearmodels_variances_divided_by_n(rows, kind):
    model = pytest.importorskip("linearmodels").IV2SLS.from_formula("y ~ 1 + x + C(u)", rows)
    block = "b" if kind in ("one-way", "clustered") else None
    fit = model.fit(cov_type=kind, **({"clusters": rows.b} if block else {}))
    assert_same(Estimates.from_fit(fit, "u", rows), estimates("y ~ x", rows, "u", block))


@pytest.mark.filterwarnings("ignore")
def test_pyfixest_small_sample_options(rows):
    pyfixest = pytest.importorskip("pyfixest")
    for vcov, block in [("iid", None), ("HC3", None), ({"CRV3": "b"}, "b")]:
        fit = pyfixest.feols("y ~ x + i(u)", rows, vcov, ssc=pyfixest.ssc(k_adj=False))
        assert_same(Estimates.from_fit(fit, "u"), estimates("y ~ x", rows, "u", block))


def test_many_controls(rows):
    formula = "y ~ x + C(row % 37)"
    found = Estimates.from_fit(smf.ols(f"{formula} + C(u)", rows).fit(), "u")
    assert_same(found, estimates(formula, rows, "u"))


LABELS = {
    "colons": lambda u: u.map("{:02}:30::a".format),
    "initials": lambda u: u.map(lambda k: f"{['', 'T.', 'S.'][k % 3]}Lee {k // 3}"),
    "brackets": lambda u: u.map("[{:02}]:u[x]".format),
    "dates": lambda u: pd.Timestamp("2020-01-01") + pd.to_timedelta(u, "D"),
    "long": lambda u: u + 2**60,
    "floats": lambda u: u / 4,
    "unused categories": lambda u: pd.Categorical(u, range(-1, 26)),
}


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("library", ["statsmodels", "C", "i", "linearmodels"])
@pytest.mark.filterwarnings("ignore")
def test_labels_are_the_datas(rows, kind, library):
    data = rows.assign(u=LABELS[kind](rows.u))
    if library == "statsmodels":
        fit = smf.ols("y ~ x + C(u)", data).fit(cov_type="HC1")
    elif library == "linearmodels":
        design = data[["x"]].assign(one=1.0, u=data.u.astype(object).astype("category"))
        fit = pytest.importorskip(library).IV2SLS(data.y, design, None, None).fit()
    else:
        fit = pytest.importorskip("pyfixest").feols(f"y ~ x + {library}(u)", data, "HC1")
    assert_same(Estimates.from_fit(fit, "u", data), estimates("y ~ x", data, "u"))


def test_dummies_made_by_pandas(rows):
    data = rows.assign(u_flag=rows.g % 2, u_lag=rows.x)
    design = pd.get_dummies(data[["u_flag", "u_lag", "u"]], columns=["u"], dtype=float)
    fit = sm.OLS(data.y, design).fit(cov_type="HC1")
    assert_same(Estimates.from_fit(fit, "u", data), estimates("y ~ u_flag + x", data, "u"))
    with pytest.raises(am.DataError, match="not the dummy of one u"):
        Estimates.from_fit(fit, "u")
    for dropped, message in [(["u_3"], "lacks a constant"), (["u_3", "u_4"], "22 coefficients")]:
        with pytest.raises(am.DataError, match=message):
            Estimates.from_fit(sm.OLS(data.y, design.drop(columns=dropped)).fit(), "u", data)


@pytest.mark.parametrize("term", ["C(u)", "C(u, Sum)"])
@pytest.mark.parametrize("empty", [0, 5, 23])
def test_a_unit_with_no_complete_row_is_left_out(rows, term, empty):
    data = rows.assign(x=rows.x.mask(rows.u == empty))
    found, without = (
        Estimates.from_fit(smf.ols(f"y ~ x + {term}", d).fit(cov_type="HC0"), "u")
        for d in (data, data.dropna())
    )
    assert_same(found, estimates("y ~ x", data, "u"))
    assert_allclose(found.frame.se_own, without.frame.se_own)


@pytest.mark.parametrize("library", ["statsmodels", "pyfixest"])
@pytest.mark.filterwarnings("ignore")
def test_controls_in_any_units_and_from_any_origin(rows, library):
    data = rows.assign(pay=5e4 + 2e4 * rows.x, year=2010.0 + rows.g)
    formula = "y ~ pay + I(12 * pay) + year + I(year**2) + I(year**3) + C(u)"
    if library == "statsmodels":
        fit = smf.ols(formula, data).fit(cov_type="HC1")
    else:
        fit = pytest.importorskip(library).feols(formula, data, "HC1")
    assert_same(Estimates.from_fit(fit, "u"), estimates("y ~ x + g + I(g**2) + I(g**3)", data, "u"))


def test_labels_that_moved_between_whole_units_are_refused(rows):
    fit = smf.ols("y ~ C(u)", rows).fit()
    with pytest.raises(am.DataError, match=r"labelled 22\. The data were sorted or changed"):
        Estimates.from_fit(fit, "u", rows[::-1].reset_index(drop=True))


def test_fits_that_are_not_least_squares_are_refused(rows):
    model = smf.ols("y ~ x + C(u)", rows)
    for options in ({"refit": True}, {"L1_wt": 0.5}, {"L1_wt": 0}):
        with pytest.raises(am.DataError, match="no penalty"):
            Estimates.from_fit(model.fit_regularized(alpha=0.02, **options), "u")
    params = np.append(smf.ols("y ~ C(u)", rows).fit().params, 0.0)
    constrained = type(model.fit()._results)(model, params, model.normalized_cov_params)
    with pytest.raises(am.DataError, match="constrains a coefficient"):
        Estimates.from_fit(constrained, "u")


@pytest.mark.filterwarnings("ignore")
def test_objects_that_are_not_one_regression_on_the_term_are_refused(rows):
    feols, package = pytest.importorskip("pyfixest").feols, pytest.importorskip("linearmodels")
    data = rows.assign(z=rows.x + rows.w)
    for fit in (
        feols("y + w ~ C(u)", data),
        feols("y ~ C(u)", data, lean=True),
        feols("y ~ C(u) | x ~ z", data),
        package.IV2SLS.from_formula("y ~ 1 + C(u) + [x ~ z]", data).fit(),
        package.RandomEffects.from_formula("y ~ 1 + C(u)", data.set_index(["b", "row"])).fit(),
    ):
        with pytest.raises(am.DataError, match="one fitted linear regression"):
            Estimates.from_fit(fit, "u", data)
    with pytest.raises(am.FormulaError, match="Its terms are none"):
        Estimates.from_fit(feols("y ~ 1 | u", data), "u")


def regressors(fit):
    """Where pyfixest keeps them, from version 0.70 or before it."""
    return fit.model_matrix.independent if hasattr(fit, "options") else fit._X


@pytest.mark.filterwarnings("ignore")
def test_the_fit_and_the_data_are_unchanged(rows):
    fit, data = absorbing("pyfixest", rows.copy(), "w")
    coefficients, residuals, kept = fit.coef(), fit.resid().copy(), fit._data.copy()
    design = regressors(fit).copy()
    first = Estimates.from_fit(fit, "u", data)
    assert Estimates.from_fit(fit, "u", data).frame.equals(first.frame)
    assert data.equals(rows) and fit._data.equals(kept) and fit.coef().equals(coefficients)
    assert np.array_equal(fit.resid(), residuals) and np.array_equal(regressors(fit), design)
