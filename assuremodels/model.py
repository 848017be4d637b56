"""The models that users build: a class of rules to tune, or a prior to fit."""

from collections.abc import Mapping
from dataclasses import replace
from inspect import signature
from types import SimpleNamespace
from typing import Any, Never, Self

import numpy as np
from numpy.typing import ArrayLike

from assuremodels import arguments, storage
from assuremodels.errors import FormulaError
from assuremodels.families import get_family
from assuremodels.formula import Sample, caller_scope, from_arrays, from_formula
from assuremodels.inference.analysis import Analysis
from assuremodels.inference.scoring import Scorer
from assuremodels.priors import PRIORS
from assuremodels.procedures.base import Fixed
from assuremodels.procedures.methods import Method
from assuremodels.procedures.policy import RulePolicy
from assuremodels.results import Results
from assuremodels.rules import RULES
from assuremodels.rules.user import Rule
from assuremodels.specification import Specification
from assuremodels.units import Floats


def _refuse(misplaced: Mapping[str, Any]) -> None:
    for name in misplaced:
        raise TypeError(
            f"{name}= is not an argument here. Options such as cost= and weights= go in the "
            'formula, after a bar: "y ~ shrink(se) | cost=0.1, weights=w".'
        )


def _formula_sample(
    formula: str, data: Any, family: str, select: str, rule: Rule | None = None, **reading: Any
) -> Sample:
    if rule is not None and not isinstance(rule, Rule):
        raise FormulaError("With a formula, the rule term names the class. rule= takes an am.Rule.")
    terms = list(dict.fromkeys([*RULES, *([rule.name] if rule else [])]))
    chosen, scope = get_family(family, select), caller_scope(2)
    return from_formula(formula, data, chosen, terms=terms, scope=scope, **reading)


def _array_sample(rule: str | Rule, family: str, select: str, *arrays: Any, **more: Any) -> Sample:
    if not isinstance(rule, Rule) and (not isinstance(rule, str) or rule not in RULES):
        raise FormulaError(f"rule={rule!r} is unknown. Use one of {list(RULES)}, or an am.Rule.")
    known = list(signature(from_arrays).parameters)[5:]
    if unknown := [name for name in more if name not in known]:
        raise TypeError(
            f"{unknown[0]}= is not an argument here. Standard errors, exposures or trials come "
            f"second, as se, and the options are {', '.join(known)}."
        )
    term = rule.name if isinstance(rule, Rule) else rule
    return from_arrays(*arrays, family=get_family(family, select), term=term, **more)


def _read_only(values: Floats) -> Floats:
    view = values.view()
    view.flags.writeable = False
    return view


class Model:
    """What the models share. The arrays hold the rows used."""

    _spec: Specification
    _prior: str | None = None

    @classmethod
    def _of(cls, spec: Specification, prior: str | None = None) -> Self:
        model = cls.__new__(cls)
        model._spec, model._prior = spec, prior
        return model

    @property
    def formula(self) -> str | None:
        """The formula, or None for a model made from arrays."""
        return self._spec.sample.labels.formula

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return len(self._spec.sample.units)

    @property
    def endog(self) -> Floats:
        """The estimates, or the counts."""
        return _read_only(self._spec.sample.units.y)

    @property
    def se(self) -> Floats:
        """The standard errors or, for counts, the exposures or numbers of trials."""
        return _read_only(self._spec.sample.units.scale)

    @property
    def cost(self) -> Floats:
        """Each unit's cost."""
        return _read_only(self._spec.sample.units.cost)

    @property
    def exog(self) -> Floats:
        """The covariates, intercept included."""
        return _read_only(self._spec.sample.units.x)

    @property
    def endog_names(self) -> str:
        """The estimate's name."""
        return self._spec.sample.labels.estimate

    @property
    def exog_names(self) -> list[str]:
        """The parameters' names: the covariates', and any that the class adds."""
        return self._spec.param_names

    @property
    def data(self) -> SimpleNamespace:
        """The labels, where statsmodels' tools look for them."""
        names = self.exog_names
        return SimpleNamespace(
            ynames=self.endog_names, xnames=names, param_names=names, cov_names=names
        )

    def _results(self, method: Method, seed: Any, n_boot: Any, n_jobs: Any) -> Results:
        seed, refits, n_jobs = arguments.resampling(seed, n_boot, n_jobs)
        spec = self._spec
        analysis = Analysis(spec.problem, spec.rule, method, seed, refits, n_jobs)
        return Results(self, spec, analysis)

    def __repr__(self) -> str:
        described = self.formula or f"{self._spec.sample.term}, from arrays"
        return f"<{type(self).__name__} model of {self.nobs:,} units: {described}>"

    def __copy__(self) -> Self:
        return self._of(self._spec, self._prior)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()  # nothing writes to a specification

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.restore, (storage.model_state(self._spec, self._prior),)


class Assure(Model):
    """A class of threshold rules, to be tuned on these units. See also `assure`.

    Parameters
    ----------
    endog
        The estimates, or the counts.
    se
        Their standard errors or, for counts, the exposures or numbers of trials.
    exog
        Covariates, used as given: include a constant for an intercept. None is an intercept alone.
    rule
        ``"cutoff"``, ``"tstat"``, ``"shrink"``, ``"close"``, ``"among"``, ``"ensemble"``, or your
        own `Rule`.
    cost
        The mean at which selecting a unit breaks even: a number, or one for each unit.
    family, select, missing, check_noise, members
        As for `assure`.
    **options
        ``weights``, ``cluster``, ``top``, ``at_most``, ``budget`` and ``spend``, as after a
        formula's bar. For ``"among"``, ``candidates`` lists the thresholds and ``convex`` mixes
        them.
    """

    def __init__(
        self,
        endog: ArrayLike,
        se: ArrayLike | None = None,
        exog: ArrayLike | None = None,
        rule: str | Rule = "shrink",
        cost: ArrayLike = 0,
        *,
        family: str = "gaussian",
        select: str = "above",
        missing: str = "drop",
        check_noise: bool = True,
        members: Any = None,
        **options: Any,
    ) -> None:
        options |= {"cost": cost, "missing": missing, "check_noise": check_noise}
        sample = _array_sample(rule, family, select, endog, se, exog, **options)
        self._spec = Specification.of(sample, rule if isinstance(rule, Rule) else None, members)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        family: str = "gaussian",
        select: str = "above",
        missing: str = "drop",
        *,
        check_noise: bool = True,
        members: list[Any] | Mapping[str, Any] | None = None,
        rule: Rule | None = None,
        **misplaced: Never,
    ) -> Self:
        """A class of threshold rules, from a formula.

        Parameters
        ----------
        formula
            ``"estimate ~ rule term + covariates | options"``, such as
            ``"y ~ shrink(se) + x | cost=0.1"``. A formula runs code.
        data
            A pandas or polars data frame, or a dict of columns.
        family
            ``"gaussian"``, ``"poisson"`` or ``"binomial"``.
        select
            ``"above"`` selects high estimates and pays mu - K. ``"below"`` does the opposite.
        missing
            ``"drop"`` leaves out, and counts, rows with a missing value. ``"raise"`` refuses them.
        check_noise
            False overrides the refusal of standard errors that contradict the estimates, and the
            summary then says so.
        members
            What ``ensemble()`` mixes: a list, or a dict by name, of ``"close-gauss"``,
            ``"close-npmle"``, ``"npmle"``, ``"normal"``, ``"plugin"``, ``"regression"`` and objects
            with scikit-learn's ``fit`` and ``predict``.
        rule
            Your own class, whose name is then the formula's rule term.
        """
        _refuse(misplaced)
        sample = _formula_sample(
            formula, data, family, select, rule, missing=missing, check_noise=check_noise
        )
        return cls._of(Specification.of(sample, rule, members))

    def fit(
        self,
        method: str = "assure",
        *,
        bandwidth: float | None = None,
        bounds: Any = None,
        tau2: str | None = None,
        seed: int | None = None,
        n_boot: int | None = None,
        n_jobs: int | None = None,
    ) -> Results:
        """Choose a rule from the class. Resampling waits until a result needs it.

        Parameters
        ----------
        method
            ``"assure"``, the paper's; ``"stable"``, with less regret; ``"cb"``, the coupled
            bootstrap; or the class's prior, by ``"plugin"`` or ``"sure"``.
        bandwidth
            h in (2.6), or the coupled bootstrap's epsilon.
        bounds
            A ``(lower, upper)`` pair for all parameters, a list with a pair for each, or a dict
            of pairs by name. None leaves a side at its default.
        tau2
            For the normal plug-in: ``"moments"``, ``"fay-herriot"``, ``"reml"`` or ``"ml"``.
        seed
            For the resampling, and the lottery among ties under a constraint. The default is 0.
        n_boot
            The number of refits behind the correction and the standard errors: 200 by default.
        n_jobs
            Threads for the refits, which never change a result. The default is every core from
            2,000 units up, and one inside a joblib worker.
        """
        chosen = arguments.fit_method(
            method, self._spec.rule, self.exog_names, bandwidth, bounds, tau2
        )
        return self._results(chosen, seed, n_boot, n_jobs)

    def welfare_obs(
        self, params: ArrayLike, bandwidth: float | None = None, *, seed: int | None = None
    ) -> Floats:
        """The summands (2.5), or (4.1) for counts, of the rule with these parameters.

        Under a constraint the rule is first shifted to meet it, and `seed` breaks ties as in `fit`.
        """
        problem = self._spec.problem.seeded(arguments.resampling(seed, None, None)[0])
        rule = self._spec.rule.prepared(problem.units, None)
        values = arguments.parameters(params, self.exog_names)
        decision = Fixed(problem, RulePolicy(problem.family, rule, values)).fit().decision
        width = arguments.bandwidth_for(bandwidth, problem.family)
        return Scorer(problem, bandwidth=width, paper=True).summands(decision)

    def welfare(
        self, params: ArrayLike, bandwidth: float | None = None, *, seed: int | None = None
    ) -> float:
        """The estimate (2.6): the mean of `welfare_obs`, under the welfare weights."""
        weights = self._spec.sample.units.weight
        return float(np.average(self.welfare_obs(params, bandwidth, seed=seed), weights=weights))

    def evaluate(
        self,
        thresholds: Any,
        *,
        seed: int | None = None,
        n_boot: int | None = None,
        n_jobs: int | None = None,
    ) -> Results:
        """Results for a rule that was fixed without looking at the estimates.

        Parameters
        ----------
        thresholds
            A number, a value for each row, a column's name, an expression such as
            ``"1.645 * se"``, or the name ``"naive"`` or ``"p<0.05"``. Under a constraint that they
            do not meet, they are shifted as any other rule is.
        seed, n_boot, n_jobs
            As for `fit`. They serve the comparisons.
        """
        spec, method = self._spec.fixed_at(thresholds, caller_scope(1))
        return self._of(spec)._results(method, seed, n_boot, n_jobs)


class EmpiricalBayes(Model):
    """A prior for the units' means, to select on the posterior mean. See also `empirical_bayes`.

    The arguments are those of `Assure`, where `rule` is ``"shrink"`` or ``"close"``, and the
    `prior` of `empirical_bayes`.
    """

    def __init__(
        self,
        endog: ArrayLike,
        se: ArrayLike | None = None,
        exog: ArrayLike | None = None,
        rule: str = "shrink",
        cost: ArrayLike = 0,
        *,
        prior: str | None = None,
        family: str = "gaussian",
        select: str = "above",
        missing: str = "drop",
        check_noise: bool = True,
        **options: Any,
    ) -> None:
        options |= {"cost": cost, "missing": missing, "check_noise": check_noise}
        sample = _array_sample(rule, family, select, endog, se, exog, **options)
        self._spec, self._prior = self._specify(sample, prior)

    @staticmethod
    def _specify(sample: Sample, prior: str | None) -> tuple[Specification, str]:
        family = sample.family
        shape = family.conjugate if prior is None else prior
        known = [key[1:] for key in PRIORS if key[0] == family.name]
        if (sample.term, shape) not in known:
            choices = ", ".join(f'{term}() with prior="{name}"' for term, name in known)
            raise FormulaError(
                f"{sample.term}() with prior={shape!r} does not apply to empirical Bayes for "
                f'family="{family.name}". Use one of: {choices}.'
            )
        parametric = (sample.term, shape) == ("shrink", family.conjugate)
        return replace(Specification.of(sample), parametric=parametric), shape

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        prior: str | None = None,
        family: str = "gaussian",
        select: str = "above",
        missing: str = "drop",
        *,
        check_noise: bool = True,
        **misplaced: Never,
    ) -> Self:
        """An empirical Bayes model, from a formula.

        Parameters
        ----------
        formula
            As for `assure`. With ``shrink()`` the prior is the same at every standard error. With
            ``close()`` its mean and variance change smoothly with the standard error.
        prior
            ``"normal"`` or ``"npmle"``; for Poisson counts ``"gamma"``, ``"npmle"`` or
            ``"robbins"``; for binomial ones ``"beta"`` or ``"npmle"``. The first is the default.
        data, family, select, missing, check_noise
            As for `assure`.
        """
        _refuse(misplaced)
        sample = _formula_sample(
            formula, data, family, select, missing=missing, check_noise=check_noise
        )
        return cls._of(*cls._specify(sample, prior))

    def fit(
        self,
        *,
        tau2: str | None = None,
        grid: int | ArrayLike | None = None,
        seed: int | None = None,
        n_boot: int | None = None,
        n_jobs: int | None = None,
    ) -> Results:
        """Fit the prior, and select where the posterior mean pays the cost.

        Parameters
        ----------
        grid
            Where the NPMLE's atoms may lie, as for `npmle`.
        tau2, seed, n_boot, n_jobs
            As for `Assure.fit`.
        """
        assert self._prior is not None
        prior = self._spec.sample.term, self._prior
        method = Method.bayes(*prior, **arguments.prior_options(prior, tau2, grid))
        return self._results(method, seed, n_boot, n_jobs)


assure = Assure.from_formula
empirical_bayes = EmpiricalBayes.from_formula
