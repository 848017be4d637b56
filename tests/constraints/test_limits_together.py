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
