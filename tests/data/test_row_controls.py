"""Controls in `estimates`: their coding, redundancy and numerical conditioning."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import assuremodels as am
from assuremodels import estimates

COLUMNS = ["estimate", "se"]


@pytest.fixture(scope="module")
def rows():
    rng, unit = np.random.default_rng(0), np.arange(600) // 15
    data = pd.DataFrame({"u": unit, "t": rng.integers(0, 12, 600) * 1.0, "x": rng.normal(size=600)})
    data = data.assign(v=rng.normal(size=40)[unit], w=rng.uniform(0.5, 2, 600), b=data.index // 5)
    return data.assign(
        y=data.v + data.x + (data.t / 6) ** 3 + rng.normal(size=600), d=data.index % 2
    )


def powers(degree):
    return "y ~ " + " + ".join(f"I(t**{k})" for k in range(1, degree + 1))


@pytest.mark.parametrize("degree", [2, 3, 4])
@pytest.mark.parametrize("options", [{}, {"weights": "w", "block": "b"}, {"effect": "d"}])
def test_a_polynomial_in_calendar_years(rows, degree, options):
    near, far = (
        estimates(powers(degree), rows.assign(t=rows.t + k), "u", **options) for k in (0, 2010)
    )
    rounding = 1e-17 * 2021.0**degree  # of the highest power, times its coefficient
    assert_allclose(far.frame[COLUMNS], near.frame[COLUMNS], atol=max(rounding, 1e-9))
    assert_allclose(far._controls.iloc[-1], near._controls.iloc[-1], rtol=1e-4)


def test_powers_that_have_lost_their_digits_are_refused(rows):
    with pytest.raises(am.DataError, match=r"I\(t ?\*\* ?5\) repeats.*Subtract a typical value"):
        estimates(powers(5), rows.assign(t=rows.t + 2010), "u")


@pytest.mark.parametrize(("scale", "origin"), [(1, 0), (1e-12, 0), (1e12, 0), (2e4, 5e4), (1, 1e8)])
@pytest.mark.parametrize("repeat", ["", "+ I(12 * p)", "+ I(p - t + 3)"])
def test_units_origins_and_redundant_controls_change_nothing(rows, scale, origin, repeat):
    data = rows.assign(p=origin + scale * rows.x, t=scale * rows.t)
    repeat = repeat.replace("3", str(3 * scale))
    found = estimates(f"y ~ p + t {repeat}", data, "u")
    fit = smf.ols("y ~ 0 + C(u) + center(x) + center(t)", rows).fit()
    assert_allclose(found.frame.estimate, fit.params[:40], atol=1e-6)
    assert_allclose(found.frame.se, estimates("y ~ x + t", rows, "u").frame.se, rtol=1e-6)


def test_a_redundant_control_is_shown_as_omitted(rows):
    table = estimates("y ~ x + I(12 * x)", rows, "u")._controls
    assert table.coef["x"] == pytest.approx(smf.ols("y ~ x + C(u)", rows).fit().params["x"])
    assert table.coef.iloc[1] == 0 and np.isnan(table["std err"].iloc[1])


def test_nested_sets_of_dummies(rows):
    both, finer = (estimates(f"y ~ {more} C(t)", rows, "u") for more in ("C(t // 4) +", ""))
    assert_allclose(both.frame, finer.frame, atol=1e-10)


@pytest.mark.parametrize(("scale", "origin"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 2e3), (1, 1e5)])
def test_a_control_that_varies_only_by_rounding_is_refused(rows, scale, origin):
    v, x = (origin + scale * rows.v).astype("f4"), ((scale + origin) * rows.x).astype("f4")
    data = rows.assign(v=(v + x) - x)
    assert data.groupby("u").v.nunique().max() > 1
    with pytest.raises(am.DataError, match="v never varies within a unit, beyond rounding"):
        estimates("y ~ v", data, "u")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_controls_whose_difference_is_a_units_trait_are_refused(rows, dtype, scale):
    data = rows.assign(z=(scale * (rows.x + rows.v)).astype(dtype))
    with pytest.raises(am.DataError, match="controls x, z are collinear within units"):
        estimates("y ~ x + t + z", data, "u")


def test_a_control_that_varies_in_one_row_is_kept(rows):
    data = rows.assign(v=rows.v + (rows.index == 0))
    found, fit = estimates("y ~ v", data, "u"), smf.ols("y ~ v + C(u)", data).fit()
    assert found._controls.coef["v"] == pytest.approx(fit.params["v"])


def test_controls_that_leave_no_difference_between_blocks_are_refused(rows):
    data = rows.assign(b=rows.b * (rows.u < 2))
    with pytest.raises(am.DataError, match="every difference between a unit's blocks"):
        estimates("y ~ C(b * (b % 3 > 0))", data, "u", "b")


@pytest.mark.parametrize("kind", ["rows", "blocks", "unequal blocks", "slopes"])
def test_many_controls_leave_no_welfare_where_every_effect_is_zero(kind):
    rng, squares, variances, errors = np.random.default_rng(1), [], [], []
    for _ in range(80):
        sizes = rng.integers(2, 9, 600) if kind == "unequal blocks" else np.full(600, 5)
        block = np.repeat(np.arange(600), sizes)
        data = {
            "u": block // (6 if kind == "slopes" else 4),
            "b": block,
            "d": block % 2,
            "y": rng.normal(size=len(block)),
        }
        if kind == "rows":
            found = estimates("y ~ C(s)", data | {"s": rng.integers(0, 150, len(block))}, "u")
        else:
            data |= {
                "s": rng.integers(0, 40, 600)[block],
                "y": data["y"] + rng.normal(size=600)[block],
            }
            found = estimates("y ~ C(s)", data, "u", "b", "d" if kind == "slopes" else None)
        frame = found.frame
        parts = am.assure("estimate ~ shrink(se) | cost=0", found).welfare_obs([0.0])
        squares.append(np.mean(frame.estimate**2))
        variances.append(np.mean(frame.se**2))
        errors.append(parts.mean())
    assert np.mean(variances) == pytest.approx(np.mean(squares), rel=0.06)
    assert abs(np.mean(errors)) < 3 * np.std(errors) / np.sqrt(len(errors))


def test_blocks_of_identical_rows_are_their_means(rows):
    means = rows.groupby("b")[["u", "y", "x", "t"]].mean()
    repeated = estimates("y ~ x + t", means.loc[rows.b].reset_index(), "u", "b")
    single = estimates("y ~ x + t", means, "u")
    assert_allclose(repeated.frame[COLUMNS], single.frame[COLUMNS], rtol=1e-6)
    assert_allclose(repeated._controls, single._controls)
