"""Simulation designs with known means. Each draws its means and standard errors once, by seed."""

import argparse
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import assuremodels as am


@dataclass(frozen=True)
class Design:
    name: str
    mu: np.ndarray
    se: np.ndarray
    cost: float
    rule: str = "shrink"
    exog: np.ndarray | None = None
    family: str = "gaussian"
    options: dict = field(default_factory=dict)

    @property
    def label(self):
        count = 1 if self.exog is None else self.exog.shape[1]
        return f"{self.name}, {self.rule}, n = {len(self.mu):,}" + f", {count} coef." * (count > 1)

    @property
    def seed(self):
        return zlib.crc32(self.mu.tobytes())

    def settings(self):
        given = {"exog": self.exog, "rule": self.rule, "cost": self.cost, "family": self.family}
        return given | self.options

    def simulate(self, methods, runs, **options):
        options = {"seed": self.seed, "n_jobs": -1} | self.settings() | options
        return am.simulate(self.mu, self.se, methods=methods, runs=runs, **options)

    def model(self, run):
        """The model on one fresh draw of the estimates."""
        rng = np.random.default_rng([self.seed, run])
        if self.family == "poisson":
            y = rng.poisson(self.mu * self.se)
        elif self.family == "binomial":
            y = rng.binomial(self.se.astype(int), self.mu)
        else:
            y = rng.normal(self.mu, self.se)
        return am.Assure(y, self.se, **self.settings())

    def payoff(self, selected):
        return float(np.mean((self.mu - self.cost) * np.asarray(selected)))


def tracts(n, seed):
    rng = np.random.default_rng(seed)
    logs = rng.normal(size=n) / 2
    mu = 0.345 + 0.035 * logs + 0.025 * np.exp(0.35 * logs) * rng.standard_t(6, n)
    return Design("atlas", mu, 0.05 * np.exp(logs), 0.361)


def one_parameter(seed) -> Iterator[Design]:
    rng = np.random.default_rng(seed)
    for n in (200, 1_000, 10_000):
        yield tracts(n, seed + n)
    data = am.datasets.load("experiments")
    y, se = data["treatment_effects"].to_numpy(), data["standard_errors"].to_numpy()
    mu = np.where(np.abs(y / se) > 3, 0.9, 0.3) * y
    for rule in ("tstat", "shrink"):
        yield Design("experiments", mu, se, np.median(np.abs(mu)), rule)
    se = 0.017 * np.exp(0.35 * rng.normal(size=108))
    yield Design("firms", se * rng.gamma(2.5, 0.45, 108), se, 0.025)
    for n in (500, 5_000):
        ones, varied = np.ones(n), np.exp(0.3 * rng.normal(size=n))
        yield Design("normal", rng.normal(0.25, 1, n), ones, 0, "tstat")
        yield Design("heteroskedastic", rng.normal(-0.4, 0.8, n), 0.1 + rng.chisquare(5, n) / 5, 0)
        yield Design("sparse", 3.0 * (rng.random(n) < 0.1), varied, 0.5, "tstat")
        yield Design("weak", rng.normal(-0.1, 0.3, n), varied, 0, "tstat")
        yield Design("two-point", np.where(rng.random(n) < 0.3, 1.0, -1.0), ones, 0, "tstat")


def several_parameters(seed) -> Iterator[Design]:
    rng, atlas = np.random.default_rng(seed), am.datasets.calibrated_atlas(seed)
    for data in (atlas.sample(1_000, random_state=seed), atlas):
        mu, se = data["true_mean"].to_numpy(), data["se"].to_numpy()
        base = [np.ones(len(data)), data["predictor"]]
        zones = pd.get_dummies(data["czname"], drop_first=True, dtype=float)
        for more in ([], [np.log(se)], [rng.normal(size=(len(data), 8))], [zones]):
            yield Design("calibrated Atlas", mu, se, 0.361, exog=np.column_stack(base + more))


def counts(seed) -> Iterator[Design]:
    rng = np.random.default_rng(seed)
    for n in (500, 5_000):
        z, ones = rng.normal(size=n), np.ones(n)
        t = 4 * np.exp(z)
        yield Design("gamma", rng.gamma(6, 1 / 6, n), t, 1.15, family="poisson")
        trend = np.exp(-0.25 * z + 0.3 * rng.normal(size=n))
        yield Design("rates fall with exposure", trend, t, 1.1, family="poisson")
        hot = np.where(rng.random(n) < 0.1, 3.0, 1.0)
        yield Design("hot spots", hot, t, 1.5, "tstat", family="poisson")
        yield Design("equal exposures", rng.lognormal(1.5, 0.6, n), ones, 6.3, family="poisson")
        x = rng.normal(size=n)
        rates, exog = np.exp(0.25 * x + 0.3 * rng.normal(size=n)), np.column_stack([ones, x])
        yield Design("log-linear", rates, t, 1.2, exog=exog, family="poisson")


def limits(seed) -> Iterator[Design]:
    rng, atlas = np.random.default_rng(seed), tracts(1_000, seed)
    mu, se = rng.normal(-0.3, 1, 500), np.exp(0.5 * rng.normal(size=500))
    rates, t = rng.gamma(6, 1 / 6, 500), 4 * np.exp(rng.normal(size=500))
    budget = {"budget": 100, "spend": rng.lognormal(size=500)}
    yield Design("atlas, top third", atlas.mu, atlas.se, 0, options={"top": 1 / 3})
    yield Design("normal, top 5%", mu, se, 0, options={"top": 0.05})
    yield Design("normal, budget", mu, se, 0, options=budget)
    yield Design("gamma, top 10%", rates, t, 0, family="poisson", options={"top": 0.1})


GROUPS = {"one": one_parameter, "several": several_parameters, "counts": counts, "limits": limits}


def command_line(description, runs, groups=("one", "several", "counts")):
    """A parser with the options that the Monte Carlo benchmarks share."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--runs", type=int, default=runs)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--groups", nargs="+", default=groups, choices=GROUPS)
    return parser


def print_tables(description, *functions):
    """Run those of the functions that the command line names. Each takes the number of runs."""
    tables = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--tables", nargs="+", default=list(tables), choices=tables)
    given = parser.parse_args()
    for table in given.tables:
        tables[table](given.runs)


def print_row(*cells):
    """A row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row("---", *["--:"] * (len(cells) - 1))
