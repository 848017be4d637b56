import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import assuremodels as am
from assuremodels import Estimates, estimates
from assuremodels.datasets import simulated_pupils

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
    bound = np.diag(frame.se**2) + expected._loadings @ expected._loadings.T
    assert np.linalg.eigvalsh(bound - covariance)[0] > -0.02 * frame.se.min() ** 2


@pytest.mark.parametrize("term", ["C(teacher, Treatment(12))", "C(teacher, Sum)", "0 + C(teacher)"])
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
@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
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
