"""Floors, ceilings and totals side by side, against an integer programme."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import assuremodels as am


def units(seed, n=40, groups=6, level=0.0):
    rng = np.random.default_rng(seed)
    zone = np.append(np.arange(2 * groups) % groups, rng.integers(groups, size=n - 2 * groups))
    se, mu = rng.uniform(0.5, 1.5, n), rng.normal(level, 1, n) + rng.normal(0, 0.7, groups)[zone]
    return pd.DataFrame(
        {
            "y": mu + se * rng.normal(size=n),
            "se": se,
            "mu": mu,
            "zone": zone,
            "w": rng.uniform(0.5, 2, n),
            "price": rng.uniform(1, 4, n),
            "need": zone % 3,
        }
    )


# Each limit is (whether it is in each zone, what a unit uses, the least, the most).
COUNTS = {
    "at_least=2, by=zone, top=total(15)": [(True, 1, 2, np.inf), (False, 1, 15, 15)],
    "at_least=1, at_most=3, by=zone": [(True, 1, 1, 3)],
    "at_least=need, by=zone": [(True, 1, "need", np.inf)],
    "at_most=2, by=zone, top=total(10)": [(True, 1, 0, 2), (False, 1, 10, 10)],
    "at_most=3, by=zone, at_most=total(0.2)": [(True, 1, 0, 3), (False, 1, 0, 8)],
    "at_most=4, by=zone, at_least=total(16)": [(True, 1, 0, 4), (False, 1, 16, np.inf)],
    "at_least=1, at_most=4, by=zone, at_most=total(9)": [(True, 1, 1, 4), (False, 1, 0, 9)],
    "at_least=30": [(False, 1, 30, np.inf)],
    "at_least=5, at_most=12": [(False, 1, 5, 12)],
}
BUDGETS = {
    "at_most=1, by=zone, budget=total(9)": [(True, 1, 0, 1), (False, "price", 0, 9)],
    "top=1, by=zone, budget=total(14)": [(True, 1, 1, 1), (False, "price", 0, 14)],
    "at_least=1, by=zone, budget=total(22)": [(True, 1, 1, np.inf), (False, "price", 0, 22)],
    "at_most=6, budget=11": [(False, 1, 0, 6), (False, "price", 0, 11)],
    "top=8, budget=16": [(False, 1, 8, 8), (False, "price", 0, 16)],
}
IN_EACH = {
    "at_least=1, at_most=2, budget=4.5, by=zone": [(True, 1, 1, 2), (True, "price", 0, 4.5)],
    "budget=6, by=zone, budget=total(15)": [(True, "price", 0, 6), (False, "price", 0, 15)],
    "budget=6, by=zone, top=total(9)": [(True, "price", 0, 6), (False, 1, 9, 9)],
}


def programme(data, limits):
    rows = []
    for grouped, uses, least, most in limits:
        for _, part in data.groupby(data.zone * grouped):
            row = data.index.isin(part.index) * np.asarray(data.get(uses, uses))
            rows.append((row, part[least].iloc[0] if least == "need" else least, most))
    return optimize.LinearConstraint(*map(np.array, zip(*rows, strict=True)))


def optimum(values, limits):
    found = optimize.milp(
        -values, constraints=limits, integrality=1, bounds=(0, 1), options={"mip_rel_gap": 0}
    )
    return -found.fun


def meets(selected, limits):
    used = limits.A @ np.asarray(selected, dtype=float)
    return bool(np.all((limits.lb - 1e-9 <= used) & (used <= limits.ub + 1e-9)))


def formula(options, term="shrink(se)"):
    return f"y ~ {term} | cost=0.2, weights=w, {options}" + ", spend=price" * ("budget" in options)


@pytest.mark.parametrize("options", [*COUNTS, *BUDGETS, *IN_EACH])
def test_the_selection_is_the_integer_programmes_or_within_a_unit_of_it(options):
    for seed in range(12):
        data, sign = units(seed, level=seed % 3 - 1), (-1) ** seed
        limits = programme(data, (COUNTS | BUDGETS | IN_EACH)[options])
        side = "above" if sign > 0 else "below"
        model = am.assure(formula(options), data, select=side, check_noise=False)
        results, values = model.evaluate("naive"), (sign * data.w * (data.y - 0.2)).to_numpy()
        gap = optimum(values, limits) - values @ results.selected
        assert meets(results.selected, limits)
        largest = pd.Series(np.abs(values)).groupby(data.zone * (options in IN_EACH)).max().sum()
        assert -1e-9 <= gap <= (1e-9 if options in COUNTS else largest)
        assert results.selected.equals(sign * data.y > sign * results.thresholds)


@pytest.mark.parametrize("options", list(COUNTS))
def test_a_units_bar_is_the_estimate_at_which_it_gets_in(options):
    data = units(1)
    bars = am.assure(formula(options), data).evaluate("naive")._problem.constraint
    bars = bars.allocate(data.y.to_numpy() - 0.2, None).bars + 0.2
    for row in np.flatnonzero(np.isfinite(bars))[::3]:
        for step in (-1e-6, 1e-6):
            moved = data.assign(y=data.y.mask(data.index == row, bars[row] + step))
            results = am.assure(formula(options), moved, check_noise=False).evaluate("naive")
            assert results.selected[row] == (step > 0)


@pytest.mark.parametrize("term", ["shrink(se)", "auto(se)", "cutoff(se) + price"])
@pytest.mark.parametrize("options", [next(iter(k)) for k in (COUNTS, BUDGETS, IN_EACH)])
def test_every_comparator_meets_the_limits_and_the_results_are_saved(options, term):
    data = units(3)
    limits = programme(data, (COUNTS | BUDGETS | IN_EACH)[options])
    results = am.assure(formula(options, term), data).fit(n_boot=2)
    frame = results.to_frame("plugin", "naive", "p<0.05", "npmle").filter(like="selected")
    assert frame.shape[1] == 5 and all(meets(frame[name], limits) for name in frame)
    assert meets(results._problem.constraint.chance, limits)
    assert results.predict(data).equals(results.selected)
    assert str(pickle.loads(pickle.dumps(results)).summary()) == str(results.summary())
    shuffled = am.assure(formula(options, term), data.sample(frac=1, random_state=0)).fit()
    assert shuffled.selected.sort_index().equals(results.selected)


def limit_lines(results):
    return [text for heading, text in results.summary().tables[1].body if heading == "Limit:"]


def test_the_summary_says_which_limits_bind_and_what_they_cost():
    data = units(5, n=120)
    options = "at_least=4, at_most=30, by=zone, top=total(26)"
    results = am.assure(formula(options, "auto(se)"), data).fit()
    values = (data.w * (results.posterior()["mean"] - 0.2)).to_numpy()
    floor, quota = (True, 1, 4, np.inf), (False, 1, 26, 26)
    best, *lifted = (
        optimum(values, programme(data, kept)) for kept in ([floor, quota], [floor], [quota])
    )
    lines = limit_lines(results)
    for line, without in zip(lines[:2], lifted, strict=True):
        assert float(line.split("costs ")[1]) == pytest.approx(without - best, rel=0.02)
    all_but = (data.assign(need=4 * (data.zone != zone)) for zone in range(6))
    eased = (programme(each, [(True, 1, "need", np.inf), quota]) for each in all_but)
    binding = sum(optimum(values, limits) > best + 1e-9 for limits in eased)
    assert 0 < binding < 6 and f"binds in {binding} of them" in lines[1]
    assert lines[2].endswith("does not bind")


def test_limits_that_the_free_fit_meets_change_nothing():
    data = units(2, n=300, level=1)
    free = am.assure("y ~ shrink(se) | cost=0.2", data).fit()
    slack = am.assure("y ~ shrink(se) | cost=0.2, at_least=1, by=zone, at_most=total(299)", data)
    assert slack.fit().params.equals(free.params) and slack.fit().method == "assure"
    assert all(line.endswith("does not bind") for line in limit_lines(slack.fit()))


def test_a_floor_rounds_a_share_up_and_takes_a_short_group_whole():
    data, sizes = units(4, level=-4), units(4).groupby("zone").size()
    for floor, expected in (("0.3", np.ceil(0.3 * sizes)), ("7", sizes.clip(upper=7))):
        results = am.assure(f"y ~ shrink(se) | cost=2, at_least={floor}, by=zone", data).fit()
        assert list(results.by_group()["n_selected"]) == list(expected)
    assert f"selected whole: {np.sum(sizes < 7)}." in " ".join(str(results.summary()).split())


def test_tied_counts_fill_the_limits_by_a_lottery():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"k": rng.poisson(rng.gamma(2, 1, 300)), "zone": np.arange(300) % 10})
    model = am.assure("k ~ shrink() | at_least=3, by=zone, top=total(45)", data, "poisson")
    first, second = (model.fit("plugin", seed=seed) for seed in (1, 2))
    for results in (first, second):
        assert results.n_selected == 45 and results.by_group()["n_selected"].min() >= 3
        assert results.selected.equals(data.k >= results.thresholds)
    assert data.k @ first.selected == data.k @ second.selected
    assert not first.selected.equals(second.selected) and "lottery, set by" in str(first.summary())


@pytest.mark.parametrize("more", ["", ", at_most=total(200)", ", top=total(240)"])
@pytest.mark.parametrize("term", ["shrink(se)", "auto(se)"])
def test_fdr_gives_up_other_units_and_keeps_the_floors(term, more):
    data = units(6, n=300, level=1)
    data.loc[data.zone == 0, "y"] -= 5
    model = am.assure(f"y ~ {term} | cost=0.2, at_least=3, by=zone, fdr=0.09{more}", data)
    results = model.fit(n_boot=2)
    assert results.mistakes <= 0.09 and results.n_selected < 240
    assert "not to pay, which binds" in limit_lines(results)[-1]
    for name, column in results.to_frame("plugin", "naive").filter(like="selected").items():
        assert column.groupby(data.zone).sum().min() == 3, name
    assert results.selected.equals(data.y > results.thresholds)
    assert results.predict(data).equals(results.selected)
    assert str(pickle.loads(pickle.dumps(results)).summary()) == str(results.summary())


def test_new_groups_meet_their_floors_at_the_fitted_price():
    data, new = units(7, n=200), units(8, n=60, level=-1)
    results = am.assure("y ~ shrink(se) | at_least=2, by=zone, top=total(40)", data).evaluate(0.0)
    price, rank = results.shift.max(), new.y.groupby(new.zone).rank(ascending=False)
    assert results.predict(new).equals((new.y > price) | (rank <= 2))


def test_arrays_and_simulations_take_a_total():
    data, limits = units(9), {"at_least": 2, "by": units(9).zone, "top": am.total(15)}
    written = am.assure("y ~ shrink(se) | at_least=2, by=zone, top=total(15)", data).fit()
    assert am.Assure(data.y, data.se, **limits).fit().selected.equals(written.selected)
    simulation = am.simulate(data.mu, data.se, runs=2, n_jobs=1, **limits)
    best = optimum(data.mu.to_numpy(), programme(data, next(iter(COUNTS.values()))))
    assert simulation.oracle == pytest.approx(best / 40)
    assert (simulation.runs["n_selected"] == 15).all()


def test_welfare_is_free_of_the_winners_curse():
    errors, curses = [], []
    for seed in range(30):
        data = units(seed, n=200, groups=40)
        options = "at_least=1, by=zone, budget=total(110)"
        results = am.assure(formula(options), data).fit("plugin", n_boot=2)
        paid = np.average((data.mu - 0.2) * results.selected, weights=data.w)
        errors.append((results.welfare - paid) / results.welfare_se)
        curses.append(np.average((data.y - data.mu) * results.selected, weights=data.w))
    assert abs(np.mean(errors)) < 0.5 and 0.6 < np.std(errors) < 1.3
    assert np.mean(curses) > 2 * results.welfare_se


def two_prices():
    """The dear units pay far more."""
    data = units(0, n=200, groups=4).assign(price=np.tile([100.0, 500.0], 100))
    return data.assign(y=data.y + 4 * (data.price == 500))


@pytest.mark.parametrize(
    "options",
    [
        "top=10, budget=1300",
        "at_least=3, by=zone, budget=total(1500)",
        "at_most=1, by=zone, budget=300",
    ],
)
def test_a_budget_that_prices_out_the_best_units_binds_on_new_rows_too(options):
    results = am.assure(formula(options), data := two_prices()).fit("plugin")
    assert data.price[results.selected].max() == 100
    assert "which binds" in limit_lines(results)[-1]
    assert results.predict(data).equals(results.selected)


@pytest.mark.parametrize("total", [5, 30, 40])
def test_equal_prices_can_fill_each_groups_budget(total):
    model = am.assure(formula(f"budget=1000, by=zone, top=total({total})"), data := two_prices())
    selected = model.fit("plugin").selected
    assert (
        selected.sum() == total and (data.price * selected).groupby(data.zone).sum().max() <= 1000
    )


def test_estimates_from_rows_meet_the_limits():
    data = units(1, n=60)
    rows = data.loc[data.index.repeat(6)].rename_axis("unit")
    rows["y"] = np.random.default_rng(1).normal(rows.mu)
    effects = am.estimates("y ~ 1", rows, "unit").join(data[["zone"]])
    results = am.assure("estimate ~ auto(se) | at_least=2, by=zone, top=total(15)", effects).fit()
    assert results.n_selected == 15 and results.by_group()["n_selected"].min() == 2
    assert abs(results.welfare - np.mean(data.mu * results.selected)) < 3 * results.welfare_se


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("at_least=3, by=zone, top=total(10)", "of 18 units, breaks top="),
        ("at_least=3, at_most=2, by=zone", "breaks at_least= in"),
        ("at_most=1, by=zone, top=total(10)", "of 6 units, breaks top="),
        ("at_least=2, by=zone, budget=total(5), spend=price", "breaks budget="),
        ("at_least=41", "more units than the 40"),
        ("at_least=2, top=20, by=zone", r"wrap one that is on all units in total\(\)"),
        ("by=zone, top=total(need)", "must be one number"),
        ("by=zone, top=total(3, 4)", "wraps one number"),
        ("by=zone, top=total(9), budget=total(30), spend=price", "only one of the two"),
        ("cost=1, at_least=30, fdr=0.05", "cannot meet both"),
    ],
)
def test_limits_that_cannot_be_met_together_are_refused(options, message):
    with pytest.raises((am.DataError, am.FormulaError), match=message):
        am.assure(f"y ~ shrink(se) | {options}", units(0)).fit()


def test_a_rule_that_leaves_a_floor_slack_is_tuned_at_the_cost_itself():
    data = units(1, n=300)
    constraint = am.assure("y ~ shrink(se) | at_least=100", data)._problem.constraint
    poor, rich = data.y.to_numpy() - 3, data.y.to_numpy() + 3
    price = constraint.prices(poor, None)
    assert (price < 0).all() and not constraint.unused(price, poor - 1, None).any()
    assert constraint.unused(price, rich, None).all()
