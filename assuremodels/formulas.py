"""The models, from a formula."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Never

import pandas as pd

from assuremodels.data import ModelData, caller_scope, from_formula
from assuremodels.errors import FormulaError
from assuremodels.evidence import EVIDENCE
from assuremodels.families import Family, get_family
from assuremodels.inference.best_of import best_among
from assuremodels.inference.comparison import check_comparable
from assuremodels.model import Assure, EmpiricalBayes
from assuremodels.procedures.methods import rule_terms
from assuremodels.procedures.posing import options_for, pose
from assuremodels.results import Results
from assuremodels.rules import Rule


def _formula_data(
    formula: str,
    data: Any,
    family: Family,
    rule: Rule | None,
    misplaced: Any,
    missing: str,
    check_noise: bool,
) -> ModelData:
    """The data that `formula` describes, for `assure`, `empirical_bayes` and `best_of`.

    Those must call it directly, since the formula may use their caller's variables. `rule` is the
    user's own class, if any. `misplaced` holds their unknown keyword arguments, which are refused
    with advice.
    """
    for name in misplaced:
        raise TypeError(
            f"{name}= is not an argument here. Options such as cost= and weights= go in the "
            'formula, after a bar: "y ~ shrink(se) | cost=0.1, weights=w". Those such as tau2= and '
            "n_boot= go to fit()."
        )
    if rule is not None and not isinstance(rule, Rule):
        raise FormulaError("With a formula, the rule term names the class. rule= takes an am.Rule.")
    names = list(dict.fromkeys([*rule_terms(), *([rule.name] if rule else [])]))
    return from_formula(
        formula,
        data,
        names,
        options_for(family),
        caller_scope(2),
        EVIDENCE,
        missing=missing,
        check_noise=check_noise,
    )


def assure(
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
) -> Assure:
    """A rule for choosing among noisy estimates, from a formula. Call `fit` to tune it.

    Parameters
    ----------
    formula
        ``"estimate ~ rule term + covariates | options"``, such as
        ``"y ~ auto(se) + x | cost=0.1"``. A formula runs code. See the notes.
    data
        A pandas or polars data frame, a dict of columns, or `Estimates`.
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
    **misplaced
        Refused: options belong in the formula.

    Returns
    -------
    Assure

    Notes
    -----
    The rule term names the standard errors, or a count's exposure or trials, and the rule:

    ======================= ==============================================================
    ``auto(se)``            The best rule that can be found, with nothing to choose
    ``shrink(se)``          Select where estimate > cost + b se^2: the paper's main class
    ``tstat(se)``           Select where estimate > cost + b se
    ``cutoff(se)``          Select where estimate > cost + b
    ``close(se)``           A threshold that bends with se, after CLOSE
    ``among(se, d1, d2)``   The best of your own thresholds
    ``ensemble(se)``        A mix of predictions
    ======================= ==============================================================

    Covariates make b a linear function of them. The options are:

    ======================= ==============================================================
    ``cost=``               The true mean at which a unit breaks even: 0 by default
    ``weights=``            Each unit's weight in welfare
    ``cluster=``            Groups whose noise is correlated
    ``df=``                 The degrees of freedom behind the standard errors
    ``top=``, ``at_most=``  Select exactly, or at most, this number or share
    ``at_least=``           Select no fewer than this number or share
    ``budget=``, ``spend=`` A ceiling on the selected units' total spend
    ``by=``                 Groups in which limits apply, unless wrapped in ``total()``
    ``shared=``             The standard error of a group's common control
    ``fdr=``                A ceiling on the expected share of mistakes
    ======================= ==============================================================

    Examples
    --------
    >>> results = am.assure("estimate ~ auto(se) + predictor | cost=0.361", tracts).fit()
    >>> chosen = tracts[results.selected]
    >>> summary = results.summary()
    """
    chosen = get_family(family, select)
    data = _formula_data(formula, data, chosen, rule, misplaced, missing, check_noise)
    return Assure._of(*pose(data, chosen, rule, members))


def empirical_bayes(
    formula: str,
    data: Any,
    prior: str | None = None,
    family: str = "gaussian",
    select: str = "above",
    missing: str = "drop",
    *,
    check_noise: bool = True,
    **misplaced: Never,
) -> EmpiricalBayes:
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
    **misplaced
        Refused: options belong in the formula.

    Returns
    -------
    EmpiricalBayes

    Examples
    --------
    >>> results = am.empirical_bayes("estimate ~ close(se) | cost=0.361", tracts).fit()
    >>> means = results.posterior_mean
    """
    chosen = get_family(family, select)
    data = _formula_data(formula, data, chosen, None, misplaced, missing, check_noise)
    return EmpiricalBayes.__new__(EmpiricalBayes)._with_prior(data, chosen, prior)


def best_of(
    formulas: list[str] | Mapping[str, str],
    data: Any,
    family: str = "gaussian",
    select: str = "above",
    missing: str = "drop",
    *,
    method: str = "assure",
    check_noise: bool = True,
    seed: int | None = None,
    n_boot: int | None = None,
    n_jobs: int | None = None,
    **misplaced: Never,
) -> Results:
    """Fit several formulas, and return the results of the one that is estimated to pay most.

    Its welfare allows for that choice, and its summary lists the candidates.

    Parameters
    ----------
    formulas
        A list of formulas for `assure`, or a dict of them by name. They must have the same units,
        costs and limits, and so may differ only in their rule terms and covariates.
    data, family, select, missing, check_noise
        As for `assure`.
    method, seed, n_boot, n_jobs
        As for `Assure.fit`. A formula with ``auto()`` keeps its own method.
    **misplaced
        Refused: options belong in the formulas.

    Returns
    -------
    Results

    Examples
    --------
    >>> terms = ["shrink(se)", "tstat(se)", "shrink(se) + predictor"]
    >>> results = am.best_of([f"estimate ~ {each} | cost=0.361" for each in terms], tracts)
    >>> winner = results.model.formula
    """
    if not pd.api.types.is_list_like(formulas, allow_sets=False) or not (texts := list(formulas)):
        raise FormulaError('best_of takes a list of formulas, as in ["y ~ shrink(se)", ...].')
    chosen, models = get_family(family, select), {}
    for name in texts:
        text = formulas[name] if isinstance(formulas, Mapping) else name
        read = _formula_data(text, data, chosen, None, misplaced, missing, check_noise)
        models[label := " ".join(str(name).split())] = model = Assure._of(*pose(read, chosen))
        check_comparable(next(iter(models.values()))._problem, model._problem, label)
    fits = {
        label: model.fit(
            "assure" if model._problem.own_method else method,
            seed=seed,
            n_boot=n_boot,
            n_jobs=n_jobs,
        )
        for label, model in models.items()
    }
    return fits[best_among({label: fit._analysis for label, fit in fits.items()})]


Assure.from_formula = staticmethod(assure)
EmpiricalBayes.from_formula = staticmethod(empirical_bayes)
