"""What users see: summaries, tables for journals, frames and plots."""

import csv
import io
import re
import shutil
import subprocess
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import make_units
from matplotlib.text import Text
from scipy import stats
from stargazer.stargazer import Stargazer
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.summary2 import summary_col

import assuremodels as am

AWKWARD = r"R&D_50%^<b>$\x{~}#" + "\N{GREEK SMALL LETTER MU}\N{GREEK CAPITAL LETTER DELTA}"
ESTIMATE = r"=cmd|$\bad$_y"


@pytest.fixture(scope="module")
def results():
    data = make_units(1500)
    data.loc[3, "x"] = np.nan
    return am.assure("y ~ shrink(se) + x | cost=0.3", data).fit(n_boot=30)


@pytest.fixture(scope="module")
def awkward():
    data = make_units().replace({"g": {"b": AWKWARD}})
    exog = pd.DataFrame({"const": 1.0, AWKWARD: data.g == AWKWARD, "=1+1": data.x, "[x]": data.K})
    return am.Assure(data.y.rename(ESTIMATE), data.se, exog).fit(n_boot=4)


def flat(report):
    return " ".join(str(report).split())


def test_the_summary_reads_from_the_answer_down(results):
    report = results.summary()
    assert isinstance(report, Summary) and max(map(len, str(report).splitlines())) <= 78
    parts = [
        "90% of refits",
        f"Total welfare: {results.welfare_total:#.4g}",
        "y ~ shrink(se) + x",
        "1,499 used, 1 dropped",
        "Select where y > 0.3 + (",
    ]
    parts += [f"{results.welfare:#.4g}", f"{results.welfare_insample:#.4g}", "P>|z|", "p<0.05"]
    places = [flat(report).index(part) for part in parts]
    assert places == sorted(places)
    assert "drive" not in flat(report) and "too many" not in flat(report)


@pytest.mark.parametrize("factor", [1e-7, 1e9])
def test_numbers_keep_four_digits_at_any_scale(factor):
    data = make_units()
    results = am.Assure(data.y * factor, data.se * factor, data[["x"]].add_prefix("long" * 25)).fit(
        n_boot=4
    )
    assert f"{results.welfare:.3e}" in str(results.summary())
    assert max(map(len, str(results.summary()).splitlines())) <= 78


@pytest.mark.parametrize(
    ("formula", "note"),
    [
        ("y ~ shrink(se) + bs(x, 8) | cost=0.3", "too many"),
        ("y ~ shrink(se) | cost=0.3", "cannot tell this rule from the plug-in"),
        ("y ~ shrink(se) | cluster=school", "payoffs are assumed to add"),
        ("y ~ close(se)", "standard errors are missing"),
    ],
)
def test_notes_appear_when_they_apply(formula, note):
    assert note in flat(am.assure(formula, make_units()).fit(n_boot=10).summary())


def test_the_zone_that_drives_the_fit_is_named(public_data):
    model = am.assure("theta25 ~ tstat(se25) | cost=0.2", public_data("commuting_zones"))
    assert "it selects 449 units" in flat(model.fit(n_boot=2).summary())


def test_tests_agree_with_the_covariance(results):
    b, cov = results.params.to_numpy(), results.cov_params().to_numpy()
    assert results.t_test("x = 0").pvalue == pytest.approx(results.pvalues["x"])
    assert results.pvalues["x"] == pytest.approx(2 * stats.norm.sf(abs(b[1]) / cov[1, 1] ** 0.5))
    assert results.wald_test(np.eye(2)).statistic == pytest.approx(b @ np.linalg.solve(cov, b))
    np.testing.assert_allclose(results.t_test(np.eye(2)).conf_int(), results.conf_int())
    assert not any(hasattr(results, name) for name in ("llf", "aic", "resid", "prior"))


def test_a_coefficient_without_a_standard_error_leaves_the_rest_testable():
    results = am.assure("y ~ cutoff(se) + x | top=0.3", make_units(1500)).fit(n_boot=10)
    assert results.params["Intercept"] == 0 and np.isnan(results.bse["Intercept"])
    assert results.t_test("x = 0").sd.item() == pytest.approx(results.bse["x"])


def test_fits_side_by_side(results):
    fits = [results, results.model.fit("plugin", n_boot=4), results.model.evaluate("naive")]
    for table in (summary_col(fits), am.summary_col(fits, stars=True)):
        assert all(f"{fit.welfare:#.4g}" in str(table) for fit in fits) and "Intercept" in str(
            table
        )
    assert f"{results.params['x']:.3f}" in Stargazer(fits[:2]).render_latex()


def test_html_keeps_names_as_text(awkward):
    class Reader(HTMLParser):
        def handle_starttag(self, tag, attrs):
            tags.add(tag)

        def handle_data(self, data):
            texts.append(data)

    for report in (awkward.summary(), am.summary_col([awkward])):
        tags, texts = set(), []
        Reader().feed(report._repr_html_())
        assert AWKWARD in texts and "b" not in tags


def test_csv_keeps_names_as_text(awkward):
    cells = [cell for row in csv.reader(io.StringIO(awkward.summary().as_csv())) for cell in row]
    assert AWKWARD in cells and "'=1+1" in cells and not any(cell.startswith("=") for cell in cells)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("journal", [False, True])
def test_latex_compiles(awkward, tmp_path, journal):
    options = {"caption": AWKWARD, "label": "tab:a_b", "booktabs": True} if journal else {}
    reports = awkward.summary(), am.summary_col({AWKWARD: awkward}, stars=True)
    body = "".join(report.as_latex(**options) for report in reports)
    preamble = r"\documentclass{article}" + r"\usepackage{booktabs}" * journal
    (tmp_path / "t.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert run.returncode == 0, run.stdout.decode()[-1000:]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("points", [10, 12])
def test_a_whole_summary_fits_a_page(tmp_path, points):
    fit = am.assure("I(y / 1000) ~ auto(se / 1000) + x | top=0.1", make_units()).fit()
    tables = fit.summary(), fit.summary().tables[-1]
    body = tables[0].as_latex("Age ≥ 65 \N{MINUS SIGN} δ", "t:1", True)
    body += tables[1].as_latex("Rules") * (points == 10)
    preamble = rf"\documentclass[{points}pt]{{article}}\usepackage{{booktabs}}"
    (tmp_path / "t.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    run = subprocess.run(["pdflatex", "t.tex"], cwd=tmp_path, capture_output=True, input=b"")
    assert run.returncode == 0 and b"Overfull" not in run.stdout and b"too large" not in run.stdout
    assert not re.search(r"[ (]-\d|\de-\d", body)


def test_latex_takes_a_caption_a_label_and_booktabs(results):
    plain, latex = results.summary().as_latex(), results.summary().as_latex("5% up", "t:1", True)
    assert latex.startswith("\\begin{table}[htbp]\n\\caption{5\\% up}\n\\label{t:1}")
    assert r"\toprule" in latex and r"\hline" not in latex
    assert r"\toprule" not in plain and "{table}" not in plain
    with pytest.raises(ValueError, match="label="):
        results.summary().as_latex(label="}{")


def test_a_journal_table_keeps_and_drops_rows():
    fit = am.assure("y ~ shrink(se) + x + C(g)", make_units()).fit("plugin")

    def rows(**options):
        return [row[0] for row in am.summary_col([fit], **options).tables[0].body if row[0]]

    levels = [name for name in fit.params.index if name.startswith("C(g)")]
    assert rows(keep=["x", "C(g)"])[: len(levels) + 2] == ["x", *levels, "Coefficients"]
    assert set(rows()) - set(rows(drop=["C(g)", "N"])) == {*levels, "N"}
    for report in am.summary_col([fit], digits=2), fit.summary(digits=2):
        assert f" {fit.welfare:#.2g} " in flat(report) and f"{fit.welfare:#.4g}" not in flat(report)
    assert "Coefficients" not in rows(drop="Coefficients")
    with pytest.raises(ValueError, match="not among"):
        rows(keep="z")


def test_a_binned_covariate_is_dropped_whole():
    data = make_units().assign(band=lambda d: pd.qcut(d["x"], 3).astype(str))
    table = am.summary_col([am.assure("y ~ shrink(se) + band", data).fit("plugin")], drop="band")
    assert "band" not in str(table) and "Intercept" in str(table)


def test_names_in_a_plot_do_not_overlap():
    fit = am.assure("y ~ shrink(se) | top=25", make_units(200)).fit("plugin")
    figure = fit.plot_decisions(labels=fit.selected)
    figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text).padded(-1) for text in figure.axes[0].texts]
    assert len(boxes) == 25 and all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_welfares_axis_says_what_the_coefficient_multiplies(results):
    assert results.plot_welfare("x").axes[0].get_xlabel() == "Slope on se^2: x"


def test_objects_show_as_html_in_a_notebook(results):
    effects = am.estimates("y ~ x", make_units().assign(u=lambda d: d.index % 20), unit="u")
    prior = results.model.fit("plugin").prior
    for shown in results, effects, prior, am.npmle(make_units()["y"], make_units()["se"]):
        assert "<table" in shown._repr_html_()
    assert f"{results.n_selected:,}" in results._repr_html_()


def test_units_are_named_and_rules_differ_in_colour_and_in_grey():
    data = make_units(40).set_axis([f"unit {k}" for k in range(40)])
    fit = am.assure("y ~ shrink(se) | top=5", data).fit()
    ax = fit.plot_decisions("plugin", "naive", "p<0.05", labels=True).axes[0]
    places = {text.get_text(): text.xy for text in ax.texts if text.get_text() in data.index}
    assert places == {k: (data["se"][k], data["y"][k]) for k in data.index[fit.selected]}
    lines = [line for line in ax.lines if line.get_linewidth() == 1.8]
    assert len({line.get_color() for line in lines}) == 4
    assert len({str(line._unscaled_dash_pattern) for line in lines}) == 4
    with pytest.raises(am.DataError, match="labels no fitted row"):
        fit.plot_decisions(labels=["unit 99"])


def test_latex_escapes_every_special_character(awkward):
    escaped = r"R\&D\_50\%\textasciicircum{}\textless{}b\textgreater{}\$\textbackslash{}x\{"
    assert escaped in awkward.summary().as_latex()


def test_the_frame_keeps_every_row_and_shows_disagreement(results):
    frame = results.to_frame("naive")
    assert (
        len(frame) == 1500 and not frame.loc[3, "selected"] and np.isnan(frame.loc[3, "threshold"])
    )
    assert frame["selected"].equals(frame["margin"] > 0)
    assert frame["disagree"].equals(frame["selected"] != (frame["estimate"] > 0.3))
    assert frame["refit_share"].corr(frame["selected"]) > 0.9


@pytest.mark.parametrize("name", ["welfare", "decisions", "comparison", "cost_path"])
def test_plots_draw_on_given_axes_with_names_as_text(awkward, name):
    figure, ax = plt.subplots()
    arguments = {"welfare": [AWKWARD], "cost_path": [[0, 0.5]]}.get(name, [])
    assert getattr(awkward, f"plot_{name}")(*arguments, ax=ax) is figure
    figure.savefig(io.BytesIO())
    assert ESTIMATE in ax.get_xlabel() + ax.get_ylabel() and ax.lines
    plt.close(figure)


def test_the_boundary_is_drawn_where_the_thresholds_are():
    results = am.assure("y ~ shrink(se) | cost=0.3", make_units()).fit()
    figure = results.plot_decisions()
    x, y = next(line for line in figure.axes[0].lines if "assure" in line.get_label()).get_data()
    shown = np.isfinite(y)
    np.testing.assert_allclose(y[shown], 0.3 + results.params.iloc[0] * x[shown] ** 2)
    assert shown.sum() > 50
    plt.close(figure)


def test_a_rule_explains_its_shift_only_if_it_shows_one():
    data = make_units().assign(shifted=0.2, zone=lambda frame: np.arange(len(frame)) % 10)
    model = am.assure("y ~ shrink(se) | top=3, by=zone", data)
    explanation = model._problem.constraint.shift_text(model._data.labels)[1]
    assert explanation and explanation in flat(model.fit("plugin").summary())
    assert explanation not in flat(model.evaluate("shifted").summary())
