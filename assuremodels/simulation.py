"""Compare methods by Monte Carlo, on means that are known."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from assuremodels._tools import arguments, threads
from assuremodels.data import Floats, Noise, Units, numbers
from assuremodels.errors import DataError
from assuremodels.families import Family, get_family
from assuremodels.model import Assure
from assuremodels.procedures import Constrained, Fixed, MethodSpec, Policy, Problem, best_in_class
from assuremodels.report import plots
from assuremodels.report.axes import Axes, Figure
from assuremodels.report.prior import FittedPrior
from assuremodels.report.tables import Report, ReportTable, number
from assuremodels.rules import Rule

# What a method's dict of settings may hold: options of its model, and options of its fit.
_CLASS_SETTINGS = ("rule", "exog", "members", "candidates", "convex")
_FIT_SETTINGS = ("bandwidth", "bounds", "tau2")
# Under a limit, the draws that each propose a best rule, and the draws on which those are judged. A
# proposal takes a search, and a trial only a sort, so there are many more trials.
_PILOTS, _TRIALS = 5, 100
_MEASURES = {"welfare": "Welfare per unit", "regret": "Regret", "pct_oracle": "% of oracle"}


@dataclass(frozen=True)
class Simulation:
    """What `simulate` found.

    Attributes
    ----------
    runs
        A row for each run and method: realised `welfare` per unit, `regret` against the class's
        best rule on the same estimates, `pct_oracle` and `n_selected`.
    oracle
        The welfare of selecting on the true means.

    Examples
    --------
    >>> table = simulation.table
    """

    runs: pd.DataFrame
    oracle: float

    @property
    def table(self) -> pd.DataFrame:
        """A row for each method: the mean of each measure, and its Monte Carlo error in `*_se`."""
        methods = self.runs.groupby("method", sort=False)
        columns: dict[str, pd.Series] = {}
        for name in _MEASURES:
            columns |= {name: methods[name].mean(), f"{name}_se": methods[name].sem()}
        return pd.DataFrame(columns | {"n_selected": methods["n_selected"].mean()})

    def summary(self) -> Report:
        """`table`, for printing.

        Returns
        -------
        statsmodels.iolib.summary.Summary

        Examples
        --------
        >>> summary = simulation.summary()
        """
        rows = [[name, *map(number, row[:-1])] for name, *row in self.table.itertuples()]
        header = ["Method", "welfare", "MC err", "regret", "MC err", "% oracle", "MC err"]
        note = f"The oracle's welfare is {number(self.oracle)} per unit."
        title = f"{self.runs['run'].nunique():,} Simulated Runs"
        return Report(title, [ReportTable(rows, header)], [note])

    def plot(self, ax: Axes | None = None, measure: str = "pct_oracle") -> Figure:
        """Draw a box for each method's runs: of "pct_oracle", "welfare" or "regret".

        Parameters
        ----------
        measure
            What the boxes show.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = simulation.plot(measure="regret")
        """
        if measure not in _MEASURES:
            raise ValueError(f"measure={measure!r} is unknown. Use one of {list(_MEASURES)}.")
        groups = self.runs.groupby("method", sort=False)[measure]
        return plots.boxes(ax, {str(k): v.to_numpy() for k, v in groups}, _MEASURES[measure])

    def __repr__(self) -> str:
        return self.summary().as_text()


class _World(NamedTuple):
    """The truth of a simulation: the means `mu`, and the family and scale of their estimates."""

    family: Family
    mu: Floats
    scale: Floats
    noise: Noise = Noise()  # for the noise that a group has in common

    def observe(self, seed: int, *run: int) -> tuple[Floats, Floats]:
        """Draw one run's estimates, and the standard errors that are reported with them.

        The draws depend only on `seed` and the numbers in `run`, so workers cannot change them.
        """
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=run))
        mu, noise = self.mu, self.noise
        if noise.group is not None and noise.control is not None:
            mu = mu + noise.control * rng.standard_normal(noise.group.max() + 1)[noise.group]
        return self.family.draw(rng, mu, noise.own(self.scale)), self.family.reported(
            rng, self.scale
        )

    def welfare(self, units: Units, selected: np.ndarray) -> float:
        """What a selection truly pays per unit, (2.2), under the welfare weights."""
        payoffs = self.family.sign * (self.mu - units.cost) * selected
        return float(np.average(payoffs, weights=units.weight))

    def paid(self, problem: Problem, policy: Policy) -> float:
        """The true welfare of a fixed `policy` on these estimates, once it meets the limits.

        A simulation uses it to find the class's best rule, and as the benchmark for regret.
        """
        return self.welfare(problem.units, Constrained(Fixed(problem, policy)).fit().selected)

    def oracle(self, problem: Problem) -> float:
        """The welfare of selecting on the true means: all that pay, or the best under limits.

        No method can do better, so a simulation reports welfare as a percentage of it.
        """
        surplus = self.mu - problem.units.cost
        if not problem.constraint.met_by(paying := self.family.sign * surplus > 0, None):
            paying = problem.constraint.allocate(surplus, None).selected
        return self.welfare(problem.units, paying)


# One method's set-up, made on a pilot draw: the problem with the true standard errors, the problem
# as the method is told it, the class's best policy, and the method.
_Entry = tuple[Problem, Problem, Policy, MethodSpec]


def _run(world: _World, entries: list[_Entry], seed: int, run: int) -> list[tuple[float, ...]]:
    """Draw the estimates for one `run`, and give each method's welfare, regret and number selected.

    `world` holds the true means and the noise. Each of `entries` is one method's set-up: the
    problem with the true standard errors, the problem as the method is `told` it, the class's best
    rule, and the method. Regret is against the class's best rule, applied to the same estimates.
    """
    y, reported = world.observe(seed, run)
    rows: list[tuple[float, ...]] = []
    with threads.one_blas_thread():
        for problem, told, best, method in entries:
            benchmark = world.paid(problem.on(replace(problem.units, y=y)), best)
            observed = told.on(told.family.prepared(told.units.taken_as_known(y=y, scale=reported)))
            selected = method.build(observed).fit().selected
            welfare = world.welfare(problem.units, selected)
            rows.append((welfare, benchmark - welfare, int(selected.sum())))
    return rows


def _on(index: pd.Index | None, values: Floats) -> Any:
    """`values` under the user's `index`, if any, so that a model aligns other inputs with them."""
    return values if index is None else pd.Series(values, index, name="mu")


def _world(mu: Any, se: Any, family: Family, noise: str, df: Any, se_df: Any) -> tuple[_World, Any]:
    """Check the arguments of `simulate` that describe the truth, and build it.

    That *world* is the true means, and the family and scale from which their estimates are drawn.
    Returns it with the index of `mu` or `se`, if either is a Series.
    """
    means = np.atleast_1d(numbers(mu, "mu"))
    lo, hi = family.mean_range
    if means.ndim != 1 or not np.all(np.isfinite(means) & (lo <= means) & (means <= hi)):
        raise DataError(f"mu needs one finite mean for each unit, from {lo:g} to {hi:g}.")
    labelled = [v.index for v in (mu, se) if isinstance(v, pd.Series) and len(v) == len(means)]
    index = labelled[0] if labelled else None
    if noise not in ("normal", "t"):
        raise ValueError(f'noise={noise!r} is unknown. Use "normal" or "t", or family= for counts.')
    # With Student's noise, df= is that distribution's. Otherwise it is the standard errors'.
    tails, se_df = (df, se_df) if noise == "t" else (None, df if se_df is None else se_df)
    tails = None if tails is None else numbers(tails, "df")
    se_df = None if se_df is None else numbers(se_df, "df")
    for value, shapes in ((tails, [()]), (se_df, [(), means.shape])):
        if value is not None and not (value.shape in shapes and np.all(value > 0)):
            raise ValueError(
                "df and se_df are degrees of freedom, and must be positive: one number or, for "
                "standard errors, one for each unit."
            )
    if noise == "t" or se_df is not None:
        family = family.misstated(float(tails or 10) if noise == "t" else None, se_df)
    # A model checks the scale, and names its bad rows, before anything is drawn with it.
    blank = _on(index, np.zeros(len(means)))
    scale = Assure(blank, se, cost=0.5, family=family.name, missing="raise", check_noise=False).se
    return _World(family, means, np.array(scale)), index


def _sharing(world: _World, index: Any, options: Mapping[str, Any]) -> _World:
    """Add to a simulation's truth, `world`, the noise that each group's estimates have in common.

    The runs must draw that noise when the user's `options` have `shared=`, as for arms that are
    compared with one control. A throwaway model on estimates of zero, under the user's `index`,
    reads and checks the groups and the size of the noise just as a real fit would.
    """
    given = {k: v for k, v in options.items() if k not in _CLASS_SETTINGS}
    given |= {"family": world.family.name, "missing": "raise", "check_noise": False}
    model = Assure(_on(index, 0 * world.mu), world.scale, **given)
    return world._replace(noise=model._data.units.noise)


def _best_policy(world: _World, problem: Problem, seed: int) -> Policy:
    """The class's best rule given the true means, against which regret is measured.

    `world` holds those means, and draws estimates of them. Under a limit, the rise in cost that
    meets it depends on the estimates. So a best rule is found on each of several pilot draws, and
    the one that pays most over further draws is kept.
    """
    if not problem.constraint.sums:
        return best_in_class(problem, world.family, world.mu)
    problem = replace(problem, rule=problem.rule.prepared(problem.units, None))

    def pilot(k: int) -> Problem:
        """The problem with the `k`th draw of estimates that is kept for finding the best rule.

        No run of the simulation uses these draws, so the benchmark is not fitted to the runs.
        """
        return problem.on(replace(problem.units, y=world.observe(seed, 0, k)[0]))

    policies = [best_in_class(pilot(k), world.family, world.mu) for k in range(_PILOTS)]
    if problem.rule.takes_bounds and not problem.rule.runs_foreign_code:  # b = 0 is in the class
        policies.append(replace(policies[0], params=0 * policies[0].params))
    trials = map(pilot, range(_PILOTS, _PILOTS + _TRIALS))
    totals = np.sum([[world.paid(drawn, policy) for policy in policies] for drawn in trials], 0)
    return policies[int(np.argmax(totals))]


def _entries(
    world: _World, index: Any, methods: Mapping[str, Any], seed: int, common: dict, df: Any
) -> list[_Entry]:
    """Check each method's settings, and do once the set-up that all simulated runs share.

    Models are built on one pilot draw from `world`, the true means and their noise. Each entry is
    the problem with the true standard errors, the problem as the method is told it, the class's
    best rule, and the method.

    `common` holds the model's options for all methods. With `df`, the methods see estimated
    standard errors and are told so. Methods with the same class of rules share its model and best
    rule.
    """
    y, reported = world.observe(seed, 0)
    pilot = _on(index, y)
    models: dict[tuple[int, ...], tuple[Assure, Assure, Policy]] = {}
    entries = []
    for label, given in methods.items():
        settings = dict(given) if isinstance(given, Mapping) else {"method": given}
        known = ["method", *_CLASS_SETTINGS, *_FIT_SETTINGS]
        if unknown := set(settings) - set(known):
            raise ValueError(f"'{label}' has the settings {sorted(unknown)}. Use only {known}.")
        chosen = common | {k: settings[k] for k in _CLASS_SETTINGS if k in settings}
        key = tuple(id(chosen.get(k)) for k in _CLASS_SETTINGS)
        if key not in models:
            model = exact = Assure(pilot, world.scale, missing="raise", **chosen)
            if df is not None:
                model = Assure(pilot, reported, missing="raise", df=df, **chosen)
            models[key] = exact, model, _best_policy(world, exact._problem, seed)
        exact, model, policy = models[key]
        problem, name = model._problem, settings.get("method", "assure")
        method = MethodSpec.named(name, world.family)
        if settings.keys() & _FIT_SETTINGS or (problem.own_method and name == "assure"):
            values = (settings.get(k) for k in _FIT_SETTINGS)
            method = MethodSpec.for_fit(name, problem, model.exog_names, *values)
        entries.append((exact._problem.seeded(seed), problem.seeded(seed), policy, method))
    return entries


def simulate(
    mu: ArrayLike | FittedPrior,
    se: ArrayLike | None = None,
    cost: ArrayLike = 0,
    methods: Iterable[str] | Mapping[str, Any] = ("assure", "stable", "plugin", "naive"),
    *,
    exog: ArrayLike | None = None,
    rule: str | Rule = "shrink",
    family: str = "gaussian",
    select: str = "above",
    noise: str = "normal",
    df: ArrayLike | None = None,
    se_df: ArrayLike | None = None,
    runs: int = 100,
    seed: int = 0,
    n_jobs: int | None = None,
    **options: Any,
) -> Simulation:
    """Redraw the estimates many times, apply each method, and score it on the true means.

    Parameters
    ----------
    mu
        The true means, or a fitted prior from which to draw them once.
    se
        The standard errors or, for counts, the exposures or numbers of trials.
    methods
        Names, as for `Results.compare`. Or a dict from labels to names or to dicts of settings:
        ``method``; ``bandwidth``, ``bounds`` and ``tau2``; and a class of its own, by ``rule``,
        ``exog``, ``members``, ``candidates`` and ``convex``.
    noise
        ``"normal"``, or ``"t"`` for se times Student's t, not rescaled. Counts are drawn from their
        family.
    df
        Give the methods standard errors that are estimated with this many degrees of freedom, and
        tell them so: a number, or one for each unit. With ``noise="t"`` it is instead that
        distribution's, 10 by default.
    se_df
        The same, without telling them.
    n_jobs
        joblib's workers, on its active back end. They never change a result.
    cost, exog, rule, family, select, **options
        As for `Assure`.
    runs
        The number of times that the estimates are redrawn.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> table = simulation.table
    """
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    runs, seed = arguments.whole(runs, "runs", 1, 10**7), arguments.whole(seed, "seed", 0)
    means = mu.draw(seed) if isinstance(mu, FittedPrior) else mu
    world, index = _world(means, se, get_family(family, select), noise, df, se_df)
    methods = [methods] if isinstance(methods, str) else methods
    labelled = dict(methods) if isinstance(methods, Mapping) else {name: name for name in methods}
    if not labelled:
        raise ValueError("methods needs at least one method.")
    if options.get("check_noise"):
        raise DataError("simulate draws the noise itself and never checks it. Remove check_noise=.")
    common = {"cost": cost, "exog": exog, "rule": rule, "family": family, "select": select}
    common |= options | {"check_noise": False}
    with threads.one_blas_thread():
        if options.get("shared") is not None:
            world = _sharing(world, index, options)
        entries = _entries(world, index, labelled, seed, common, None if noise == "t" else df)
    jobs = (delayed(_run)(world, entries, seed, run + 1) for run in range(runs))
    streams = get_active_backend()[0].supports_return_generator
    done = Parallel(arguments.workers(n_jobs), return_as="generator" if streams else "list")(jobs)
    rows = [
        (run, label, *figures)
        for run, result in enumerate(threads.progress(done, runs, "Runs"))
        for label, figures in zip(labelled, result, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["run", "method", "welfare", "regret", "n_selected"])
    oracle = world.oracle(entries[0][0])
    table.insert(4, "pct_oracle", 100 * table["welfare"] / oracle if oracle > 0 else np.nan)
    return Simulation(table, oracle)
