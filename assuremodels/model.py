"""The models that users build: a class of rules to tune, or a prior to fit."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from assuremodels import storage
from assuremodels._tools import Floats, arguments
from assuremodels.data import ModelData, caller_scope, from_arrays, numbers
from assuremodels.errors import FormulaError
from assuremodels.families import Family, get_family
from assuremodels.families.checks.standard_errors import without_stale_name
from assuremodels.inference import Analysis, PaperEstimator
from assuremodels.priors import conjugate_of, priors_for
from assuremodels.procedures.choosing import Fixed
from assuremodels.procedures.constrained import Constrained
from assuremodels.procedures.gated import check_safe
from assuremodels.procedures.methods import MethodSpec, bandwidth_for, prior_options, rule_terms
from assuremodels.procedures.policy import RulePolicy
from assuremodels.procedures.posing import fixed_at, options_for, pose
from assuremodels.procedures.problem import Problem
from assuremodels.results import Results
from assuremodels.rules import Rule


def array_data(rule: Any, family: Family, y: Any, se: Any, x: Any, /, **given: Any) -> ModelData:
    """The data of a model given as arrays: estimates `y`, scales `se`, covariates `x` and options.

    `rule` is a rule term's name or an `am.Rule`. It must be called directly by the public function,
    since it reads the variables of that function's caller.
    """
    if not isinstance(rule, Rule) and str(rule) not in (known := list(rule_terms())):
        raise FormulaError(f"rule={rule!r} is unknown. Use one of {known}, or an am.Rule.")
    name = rule.name if isinstance(rule, Rule) else rule
    se = without_stale_name(se, caller_scope(2))
    return from_arrays(y, se, x, name, options_for(family), **given)


def _read_only(values: Floats) -> Floats:
    """A view of `values` that cannot be written to, as NumPy's broadcast views are."""
    return np.broadcast_to(values, values.shape)


class Model:
    """What `Assure` and `EmpiricalBayes` share: their data, saving, and statsmodels' attributes.

    The arrays hold the rows used, and are read-only.
    """

    from_formula: ClassVar[Any]  # as statsmodels names `assure` and `empirical_bayes`

    def _set(
        self, data: ModelData, problem: Problem, prior: Any = None, parametric: bool = True
    ) -> Self:
        """Give a new model its checked `data` and `problem`, and return it.

        `prior` is the class of prior, for empirical Bayes. `parametric` says that its results are
        members of its class of rules, and so have named parameters, which those of auto() never
        are.
        """
        self._data, self._problem, self._prior = data, problem, prior
        parametric = parametric and not problem.own_method
        self._saved = storage.Saved(data, problem, prior, parametric)
        self._param_names = problem.rule.param_names(data.labels) if parametric else []
        return self

    @classmethod
    def _of(cls, *parts: Any) -> Self:
        """A model made from the arguments of `_set`, without reading or checking any data."""
        return cls.__new__(cls)._set(*parts)

    def _results(self, method: MethodSpec, seed: Any, n_boot: Any, n_jobs: Any) -> Results:
        """The results of choosing a rule by `method`, with the user's options for resampling.

        A selection whose floors force in more mistakes than `fdr=` allows is refused.
        """
        analysis = Analysis(self._problem, method, *arguments.resampling(seed, n_boot, n_jobs))
        if analysis.problem.constraint.keeps_floors:
            check_safe(analysis.problem, analysis.selection)
        return Results(self, analysis)

    def __repr__(self) -> str:
        described = self.formula or f"{self._data.rule_term}, from arrays"
        return f"<{type(self).__name__} model of {self.nobs:,} units: {described}>"

    def __deepcopy__(self, memo: Any = None) -> Self:
        return self._of(*self._saved[:-1])  # nothing writes to its parts

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model in the saved format, which later versions can read."""
        return storage.reduced(self._saved)

    @property
    def formula(self) -> str | None:
        """The formula, or None for a model made from arrays."""
        return self._data.labels.formula

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return len(self._data.units)

    @property
    def endog(self) -> Floats:
        """The estimates, or the counts."""
        return _read_only(self._data.units.y)

    @property
    def se(self) -> Floats:
        """The standard errors or, for counts, the exposures or numbers of trials."""
        return _read_only(self._data.units.stated)

    @property
    def cost(self) -> Floats:
        """Each unit's cost."""
        return _read_only(self._data.units.cost)

    @property
    def exog(self) -> Floats:
        """The covariates, intercept included."""
        return _read_only(self._data.units.x)

    @property
    def endog_names(self) -> str:
        """The estimate's name."""
        return self._data.labels.estimate

    @property
    def exog_names(self) -> list[str]:
        """The parameters' names: the covariates', and any that the class adds."""
        return list(self._param_names)

    @property
    def data(self) -> SimpleNamespace:
        """The labels, where statsmodels' tools look for them."""
        names = self.exog_names
        return SimpleNamespace(
            ynames=self.endog_names, xnames=names, param_names=names, cov_names=names
        )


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
        ``"auto"``, ``"cutoff"``, ``"tstat"``, ``"shrink"``, ``"close"``, ``"among"``,
        ``"ensemble"``, or your own `Rule`.
    cost
        The mean at which selecting a unit breaks even: a number, or one for each unit.
    family, select, missing, check_noise, members
        As for `assure`.
    **options
        Those after a formula's bar, such as ``weights``, ``df`` and ``top``. For ``"among"``,
        ``candidates`` lists the thresholds and ``convex`` mixes them.

    Examples
    --------
    >>> model = am.Assure(tracts["estimate"], tracts["se"], cost=0.361)
    >>> results = model.fit()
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
        data = array_data(rule, chosen := get_family(family, select), endog, se, exog, **options)
        self._set(*pose(data, chosen, rule if isinstance(rule, Rule) else None, members))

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
            bootstrap; or the class's prior, by ``"plugin"`` or ``"sure"``. ``auto()`` takes
            no method, and none of the next three arguments.
        bandwidth
            h in (2.6), or the coupled bootstrap's epsilon.
        bounds
            A ``(lower, upper)`` pair for all parameters, a list with a pair for each, or a dict
            of pairs by name. None leaves a side at its default.
        tau2
            For the normal plug-in: ``"moments"``, ``"fay-herriot"``, ``"reml"`` or ``"ml"``.
        seed
            For the resampling, and the lottery among ties under a limit. The default is 0.
        n_boot
            The number of refits behind the correction and the standard errors. The default is at
            most 24. More make `bse` steadier.
        n_jobs
            Threads for the refits, which never change a result. The default is every core from
            2,000 units up, and one inside a joblib worker.

        Returns
        -------
        Results

        Examples
        --------
        >>> results = model.fit("stable")
        """
        chosen = MethodSpec.for_fit(method, self._problem, self.exog_names, bandwidth, bounds, tau2)
        return self._results(chosen, seed, n_boot, n_jobs)

    def welfare_obs(
        self, params: ArrayLike, bandwidth: float | None = None, *, seed: int | None = None
    ) -> Floats:
        """The summands (2.5), or (4.1) for counts, of the rule with these parameters.

        Under a limit the rule is first shifted to meet it, and `seed` breaks ties as in `fit`.

        Returns
        -------
        ndarray
            One for each row used.

        Examples
        --------
        >>> summands = model.welfare_obs([-10.0])
        """
        problem = self._problem.seeded(arguments.resampling(seed, None, None)[0])
        if not (names := self.exog_names):
            raise ValueError("This model has no parameters. To score a rule, use evaluate().")
        values = np.atleast_1d(numbers(arguments.in_order(params, names), "params"))
        if values.shape != (len(names),) or np.isnan(values).any():
            raise ValueError(f"params needs one number for each of {names}.")
        rule = problem.rule.prepared(problem.units, None)
        policy = RulePolicy(problem.family, rule, params=values)
        estimator = PaperEstimator(problem, bandwidth_for(bandwidth, problem.family))
        return estimator.summands(Constrained(Fixed(problem, policy)).fit())

    def welfare(
        self, params: ArrayLike, bandwidth: float | None = None, *, seed: int | None = None
    ) -> float:
        """The estimate (2.6): the mean of `welfare_obs`, under the welfare weights.

        Returns
        -------
        float

        Examples
        --------
        >>> estimate = model.welfare([-10.0])
        """
        weights = self._data.units.weight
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

        Thresholds that were fitted to them, with up to a few dozen coefficients, are allowed for.
        For a list of decisions, use `Results.score`.

        Parameters
        ----------
        thresholds
            A number, a value for each row, a column's name, an expression such as
            ``"1.645 * se"``, or the name ``"naive"`` or ``"p<0.05"``. Under a limit that they
            do not meet, they are shifted as any other rule is.
        seed, n_boot, n_jobs
            As for `fit`. They serve the comparisons.

        Returns
        -------
        Results

        Examples
        --------
        >>> today = model.evaluate("0.361 + 1.645 * se")
        """
        data, problem, method = fixed_at(self._data, self._problem, thresholds, caller_scope(1))
        return self._of(data, problem, None, False)._results(method, seed, n_boot, n_jobs)


class EmpiricalBayes(Model):
    """A prior for the units' means, to select on the posterior mean. See also `empirical_bayes`.

    Parameters
    ----------
    endog, se, exog, cost, family, select, missing, check_noise, **options
        As for `Assure`.
    rule
        ``"shrink"``, or ``"close"`` for the CLOSE priors.
    prior
        As for `empirical_bayes`.

    Examples
    --------
    >>> results = am.EmpiricalBayes(tracts["estimate"], tracts["se"], cost=0.361).fit()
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
        data = array_data(rule, chosen := get_family(family, select), endog, se, exog, **options)
        self._with_prior(data, chosen, prior)

    def _with_prior(self, data: ModelData, family: Family, prior: Any) -> Self:
        """Set up this model on `data` with the prior that the rule term and ``prior=`` name.

        If `prior` is None, it is the one named after the rule term, or else the family's conjugate
        prior.
        """
        known = {(k.rule_term, k.shape or k.name): k for k in priors_for(family).values()}
        default = data.rule_term if (data.rule_term,) * 2 in known else family.conjugate
        asked = data.rule_term, default if prior is None else prior
        if asked not in list(known):
            choices = ", ".join(f'{name}() with prior="{shape}"' for name, shape in known)
            raise FormulaError(
                f"{asked[0]}() with prior={asked[1]!r} does not apply to empirical Bayes for "
                f'family="{family.name}". Use one of: {choices}.'
            )
        kind = known[asked]
        return self._set(*pose(data, family), kind, kind is conjugate_of(family))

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

        Returns
        -------
        Results

        Examples
        --------
        >>> model = am.empirical_bayes("estimate ~ shrink(se) | cost=0.361", tracts)
        >>> results = model.fit(tau2="reml")
        """
        method = MethodSpec(self._prior.name, self._prior, prior_options(self._prior, tau2, grid))
        return self._results(method, seed, n_boot, n_jobs)


def _assemble(saved: storage.Saved) -> Model | Results:
    """The public object for what a file held: its results if it was fitted, or else its model."""
    model = (EmpiricalBayes if saved.prior else Assure)._of(*saved[:-1])
    return Results(model, saved.analysis) if saved.analysis else model


storage.opens_with(_assemble)
