"""Every plot, on axes whose scales the user has chosen."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import assuremodels as am


@pytest.fixture(scope="module")
def plots():
    data = am.datasets.simulated_tracts(200).assign(k=np.arange(200) % 5)
    results = am.assure("estimate ~ shrink(se) | cost=0.36", data).fit(n_boot=2)
    priors = [
        am.empirical_bayes("estimate ~ shrink(se)", data),
        am.empirical_bayes("estimate ~ shrink(se)", data, "npmle"),
        am.empirical_bayes("estimate ~ close(se)", data),
        am.empirical_bayes("k ~ shrink() | cost=2", data, "robbins", "poisson"),
    ]
    return [
        results.plot_decisions,
        results.plot_welfare,
        results.plot_comparison,
        lambda ax: results.plot_cost_path([0.3, 0.4], ax=ax),
        am.simulate(data.true_mean, data.se, 0.36, runs=3, methods=["naive"]).plot,
        *(model.fit().prior.plot for model in priors),
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scales", [("log", "linear"), ("linear", "log")])
@pytest.mark.parametrize("which", range(9))
def test_log_axes(plots, which, scales):
    ax = Figure().add_subplot(xscale=scales[0], yscale=scales[1])
    plots[which](ax=ax).savefig(io.BytesIO(), format="raw", dpi=20)
    assert scales[0] == "linear" or ax.get_xscale() == "log"
    assert ax.get_yscale() == ("linear" if which in (2, 4) else scales[1])  # rows of names


def test_the_legend_gets_the_same_room_on_a_log_axis(plots):
    tops = []
    for scale in ("linear", "log"):
        plots[0](ax=(ax := Figure().add_subplot(yscale=scale)))
        highest = max(np.max(line.get_ydata()) for line in ax.lines[:2])
        tops.append((ax.transScale + ax.transLimits).transform((0.05, highest))[1])
    assert tops[1] == pytest.approx(tops[0], abs=0.01)
