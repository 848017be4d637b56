"""Fit a formula's sources of evidence, and give their forecasts to the units as covariates.

A term such as ``toy(z)`` adds the covariates ``toy(z)[centre]`` and ``toy(z)[log spread]``. Its
arguments may share the estimate's noise, so they are then taken off the units: nothing later can
read them. The forecasts meet the same checks for leaks of the estimate as any other covariate.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from assuremodels.data import Fault, Floats, Labels, ModelData, Units, checks, refuse
from assuremodels.data.recipe import EvidenceTerm
from assuremodels.evidence.base import Arguments, EvidenceSource
from assuremodels.families import Family

# A forecast is left out if the earlier covariates explain all but this share of its length. It is
# above the share at which a covariate is refused as collinear.
_REDUNDANT = 1e-8


@dataclass(frozen=True, eq=False)
class Forecaster:
    """A formula's `terms` of evidence, their fitted `sources`, and the covariates that they give.

    `names` lists those covariates, which are the last columns of `Units.x`.
    """

    terms: tuple[EvidenceTerm, ...]
    sources: tuple[EvidenceSource, ...]
    names: tuple[str, ...] = ()

    @property
    def reads_estimate(self) -> bool:
        """Whether any source needs a unit's own estimate to make its forecast."""
        return any(source.reads_estimate for source in self.sources)

    def columns(self, units: Units, fitted: bool) -> Iterator[tuple[str, Floats]]:
        """The name and the values of each source's centre and log spread, for these `units`.

        `fitted` says that they are the units to which the sources were fitted.
        """
        for term, source in zip(self.terms, self.sources, strict=True):
            forecast = source.forecast_fitted if fitted else source.forecast
            with np.errstate(divide="ignore", invalid="ignore"):  # callers check the result
                centre, spread = forecast(units, _arguments(term, units))
                log_spread = np.log(spread)
            yield f"{term.label}[centre]", centre
            yield f"{term.label}[log spread]", log_spread

    def extended(self, units: Units, fitted: bool = False) -> Units:
        """`units` as they were read, with forecasts among the covariates in place of arguments.

        `fitted` says that they are the units to which the sources were fitted.
        """
        return self._with_columns(units, dict(self.columns(units, fitted)))

    def _with_columns(self, units: Units, columns: dict[str, Floats]) -> Units:
        """`units` without the terms' arguments, and with the `columns` in `names` added to x."""
        x = np.column_stack([units.x, *(columns[name] for name in self.names)])
        first = units.x.shape[1] if units.terms else 0  # the first column of no known term
        roles = {role for term in self.terms for role in term.roles.values()}
        options = {role: values for role, values in units.options.items() if role not in roles}
        terms = (*units.terms, *range(first + 1, x.shape[1] + 1))
        return replace(units, x=x, terms=terms, options=options)

    def faults(self, units: Units) -> list[Fault]:
        """The rows of new `units` whose columns for a term of evidence are invalid.

        A negative standard error of a second outcome is an example. `predict` refuses such rows, as
        the fit did.
        """
        pairs = zip(self.terms, self.sources, strict=True)
        return [fault for term, source in pairs for fault in _faults(term, type(source), units)]

    def describe(self, labels: Labels) -> dict[str, str]:
        """Each source's sentence for the summary, under its term as the formula writes it."""
        return {
            term.label: source.describe({k: labels.options[v] for k, v in term.roles.items()})
            for term, source in zip(self.terms, self.sources, strict=True)
        }


def with_evidence(
    data: ModelData, family: Family, kinds: Mapping[str, type[EvidenceSource]]
) -> ModelData:
    """`data`, with the sources of its terms of evidence fitted, and their forecasts as covariates.

    `kinds` has each source's class, by name. A forecast that adds nothing to the covariates before
    it, as a spread that is the same for all units does not, is left out.
    """
    units, terms, index = data.units, data.recipe.evidence, data.table.index
    faults = [fault for term in terms for fault in _faults(term, kinds[term.source], units)]
    faults += [_coded(role, units) for term in terms for role in term.roles.values()]
    checks.check_rows(units, data.labels, index, faults)
    sources = tuple(
        kinds[term.source].fit(family, units, _arguments(term, units)) for term in terms
    )
    columns = dict(Forecaster(terms, sources).columns(units, fitted=True))
    basis, names = np.column_stack([np.ones(len(units)), units.x]), []
    for name, values in columns.items():
        if (bad := ~np.isfinite(values)).any():
            refuse(name, "is not finite", "Check the term's arguments.", bad, values, index)
        if _adds_to(basis, values):
            basis = np.column_stack([basis, values])
            names.append(name)
    forecaster = Forecaster(terms, sources, tuple(names))
    if unmeasured := data.unmeasured:
        blank = forecaster.extended(unmeasured[1])
        known = np.flatnonzero(np.isfinite(blank.x).all(axis=1))
        unmeasured = unmeasured[0][known], blank.take(known)
    return replace(
        data,
        units=forecaster._with_columns(units, columns),
        labels=replace(data.labels, covariates=(*data.labels.covariates, *names)),
        unmeasured=unmeasured,
        forecaster=forecaster,
    )


def _arguments(term: EvidenceTerm, units: Units) -> Arguments:
    """The values of a term's arguments, from `units` that were just read and so still hold them."""
    return {name: units.options[role] for name, role in term.roles.items()}


def _faults(term: EvidenceTerm, kind: type[EvidenceSource], units: Units) -> list[Fault]:
    """The faults that a source finds in a term's arguments, each under that argument's role."""
    faults = kind.faults(_arguments(term, units))
    return [fault._replace(role=term.roles[fault.role]) for fault in faults]


def _coded(role: str, units: Units) -> Fault:
    """The rows in which the argument with this `role` holds a code for missing, such as -999."""
    rows = ~np.isnan(values := units.options[role])
    rows[rows] = rows.any() and checks.missing_codes(values[rows])
    return Fault(role, rows, checks.PROBLEM, checks.REMEDY + "give the column in other units.")


def _adds_to(basis: Floats, values: Floats) -> bool:
    """Whether `values` is not, up to rounding, a linear combination of the columns of `basis`."""
    scaled = basis / np.maximum(np.abs(basis).max(axis=0), np.finfo(float).tiny)
    residuals = values - scaled @ np.linalg.lstsq(scaled, values, rcond=None)[0]
    return bool(np.linalg.norm(residuals) > _REDUNDANT * np.linalg.norm(values))
