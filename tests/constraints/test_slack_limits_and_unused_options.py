"""Ceilings that do not bind, shares, and arguments that would be misread or ignored."""

import numpy as np
import pandas as pd
import pytest
from helpers import make_units

import assuremodels as am

DATA = make_units(300).assign(group=np.arange(300) % 30)


@pytest.mark.parametrize(
    ("formula", "family", "method"),
    [
        *(
            ("y ~ shrink(se) + x | cost=1", "gaussian", m)
            for m in ("assure", "stable", "cb", "plugin")
        ),
        ("y ~ auto(se) + x | cost=1", "gaussian", "assure"),
        ("y ~ shrink(se) | cost=0.5, fdr=0.1", "gaussian", "assure"),
        ("events ~ shrink(t) | cost=0.18", "poisson", "stable"),
    ],
)
def test_a_ceiling_that_the_free_fit_just_meets_leaves_it_alone(formula, family, method):
    free = am.assure(formula, DATA, family).fit(method)
    spent = DATA.t * free.selected
    for limit in (
        f"at_most={free.n_selected}",
        f"at_most={free.selected.groupby(DATA.group).sum().max()}, by=group",
        f"budget={spent.sum()}, spend=t",
        f"budget={spent.groupby(DATA.group).sum().max()}, spend=t, by=group",
    ):
        capped = am.assure(f"{formula}, {limit}", DATA, family).fit(method, n_boot=2)
        np.testing.assert_allclose(capped.thresholds, free.thresholds)
        assert capped.method == free.method and not np.any(capped.shift)
    assert "in all), which does not bind" in " ".join(str(capped.summary()).split())


def test_a_slack_ceiling_leaves_the_correction_of_autos_prior_alone():
    rng, n = np.random.default_rng(0), 3000
    se = rng.lognormal(0, 0.5, n)
    mu = np.where(
        se > 1, rng.choice([-6, 0.8], n, p=[0.1, 0.9]), rng.choice([6, -0.8], n, p=[0.1, 0.9])
    )
    data = {"y": rng.normal(mu, se), "se": se, "g": np.arange(n) % 100}
    free = am.assure("y ~ auto(se)", data).fit()
    capped = am.assure("y ~ auto(se) | at_most=29, by=g", data).fit()
    np.testing.assert_allclose(capped.thresholds, free.thresholds)


def test_predict_refuses_groups_in_which_a_share_is_nobody():
    fit = am.assure("y ~ shrink(se) | top=0.2, by=group", DATA).fit("plugin")
    assert fit.predict(DATA[:150]).sum() == 30
    with pytest.raises(am.DataError, match="allows no unit in any group"):
        fit.predict(DATA[:120])


@pytest.mark.parametrize("limit", ["at_most=70", "budget=2500, spend=t", "at_most=3, by=group"])
def test_a_ceiling_that_both_rules_hit_justifies_no_cost(limit):
    free, capped = (
        am.assure(f"y ~ shrink(se) | cost=0{option}", DATA).fit("plugin").implied_cost("p<0.05")
        for option in ("", f", {limit}")
    )
    assert capped["lower"].iloc[0] == pytest.approx(free["lower"].iloc[0], abs=0.15)


@pytest.mark.parametrize("percent", [7, 29, 57, 58, 70])
def test_a_share_held_as_a_float32_takes_the_same_rows(percent):
    share, y, se = np.float32(percent / 100), DATA.y, DATA.se
    for options in {"top": share}, {"top": np.full(300, share), "by": np.arange(300) // 100}:
        assert am.Assure(y, se, **options).evaluate("naive").n_selected == 3 * percent
    assert (
        am.Assure(y, se, top=percent / 100 - 1e-9).evaluate("naive").n_selected == 3 * percent - 1
    )


@pytest.mark.parametrize("kind", [int, float, np.uint8, bool])
def test_decisions_are_not_read_as_thresholds(kind):
    data = DATA.assign(chosen=(DATA.x > 0).astype(kind))
    model = am.assure("y ~ shrink(se)", data)
    for call in (
        lambda: model.evaluate(list(data.chosen)),
        lambda: model.evaluate("chosen"),
        lambda: model.evaluate("naive").compare(list(data.chosen)),
        lambda: model.fit("plugin").implied_cost(data.chosen),
        lambda: am.assure("y ~ among(se, 0, chosen)", data),
        lambda: am.Assure(data.y, data.se, rule="among", candidates=[0, data.chosen]),
    ):
        with pytest.raises(am.DataError, match="decisions"):
            call()
    assert model.evaluate(np.where(data.chosen, -np.inf, np.inf)).selected.eq(DATA.x > 0).all()
    assert model.evaluate(data.chosen - 1e-9).selected.eq(DATA.y > data.chosen).all()
    assert model.evaluate(1).selected.eq(DATA.y > 1).all()


def test_arguments_that_would_have_no_effect_are_refused():
    effects = am.estimates("y ~ 1", DATA, "group")
    with pytest.raises(am.FormulaError, match="df=df has no effect"):
        am.assure("estimate ~ shrink(se) | df=df", effects)
    with pytest.raises(TypeError, match="data= goes with"):
        am.assure("estimate ~ shrink(se)", effects).evaluate("naive").validate(effects, data=DATA)


def test_the_root_of_a_column_of_variances_is_a_standard_error():
    studies = DATA.assign(vi=DATA.se**2)
    for root in np.sqrt(studies.vi), pd.Series(DATA.se**2, name="variance") ** 0.5:
        np.testing.assert_allclose(am.Assure(studies.y, root).se, DATA.se)
    with pytest.raises(am.DataError, match="named as a variance"):
        am.npmle(studies.y[10:], studies.vi[10:])


@pytest.mark.parametrize("limit", ["top=30", "top=2, by=group", "top=300"])
def test_without_a_cost_the_answer_does_not_depend_on_the_estimates_origin(limit):
    def answer(formula):
        table = am.assure(formula, DATA).fit("plugin").summary(digits=2).tables[0]
        return {row[0]: row[1] for row in table.data if row[0] != "True mean:"}

    # The prior tries an atom at the cost, which moves the third digit.
    first = answer(f"y ~ shrink(se) | {limit}")
    assert first == answer(f"I(y + 20) ~ shrink(se) | {limit}")
    assert "Total welfare:" not in first and "Not counted" in first["Mistakes:"]
    priced = answer(f"y ~ shrink(se) | {limit}, cost=0")
    assert "Total welfare:" in priced and "do not pay" in priced["Mistakes:"]


def test_latex_has_no_combining_accents():
    data = DATA.replace({"g": {"b": "nin\u0303o"}})
    latex = am.assure("y ~ shrink(se) + C(g)", data).fit("plugin").summary().as_latex("Cafe\u0301")
    assert "ni\u00f1o" in latex and "Caf\u00e9" in latex
