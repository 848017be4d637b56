"""Read a regression from statsmodels, linearmodels or pyfixest, without importing any of them."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from assuremodels.data.columns import as_frame
from assuremodels.errors import DataError

INSTEAD = "Give the rows to am.estimates instead"
# How the libraries' names for covariances begin, in lower case.
_CLASSICAL = ("nonrobust", "unadjusted", "homo", "iid")
_OTHER_INDEPENDENT = ("fixed", "hc", "hetero", "robust", "cluster", "crv", "one")


class Fitted(NamedTuple):
    """A linear regression on the rows that it used, in one form for all libraries.

    Attributes
    ----------
    design
        The regressors before any weighting or absorbing, with those that the library dropped.
    absorbed
        The rows' labels in each set of absorbed fixed effects.
    clusters
        The rows' labels by which the covariance is clustered, or None.
    covariance, kind, debiased
        The covariance of the estimated coefficients; the library's name for its type; and whether
        it corrects for the degrees of freedom that the coefficients took.
    frame
        What the library kept of the data.
    frequencies
        Whether the weights are frequency weights, each counting identical rows.
    """

    outcome: Any
    residual: Any
    weight: Any
    design: pd.DataFrame
    absorbed: dict[str, Any]
    clusters: Any
    covariance: pd.DataFrame
    kind: str
    debiased: bool
    frame: pd.DataFrame
    frequencies: bool = False

    @property
    def classical(self) -> bool:
        """Whether the covariance is one estimated variance times the inverse of X'WX."""
        return self.kind.lower().startswith(_CLASSICAL)


def fitted(fit: Any, data: Any) -> Fitted:
    """Read a library's results object `fit`, and refuse a regression that `from_fit` cannot use.

    It must be least squares, without frequency weights, and with a covariance that takes rows or
    clusters as independent. `data`, if not None, is matched to the rows used by its index, and
    replaces what the library kept, except for pyfixest.
    """
    readers = {"statsmodels": _statsmodels, "linearmodels": _linearmodels, "pyfixest": _pyfixest}
    refusal = DataError(
        "from_fit takes one fitted linear regression, by ordinary or weighted least squares with "
        "no penalty or instruments, from statsmodels, linearmodels or pyfixest, with its data "
        f"stored. This {type(fit).__name__} is not one. {INSTEAD}."
    )
    try:
        found = readers[library := type(fit).__module__.partition(".")[0]](fit)
    except Exception as error:  # each library fails in its own way where it has not kept a part
        raise refusal from error
    if found is None:
        raise refusal
    if found.frequencies:
        raise DataError("from_fit needs each row's own residual. Expand the frequency weights.")
    if not found.kind.lower().startswith(_CLASSICAL + _OTHER_INDEPENDENT):
        raise DataError(
            f"from_fit needs rows, or clusters of them, that are independent, and the regression's "
            f"{found.kind} covariance says that they are not. {INSTEAD}, with block= for long "
            "stretches of time."
        )
    if data is None or library == "pyfixest":  # which renumbers the rows of its own copy
        return found
    if not (frame := as_frame(data)).index.equals(index := found.design.index):
        if not frame.index.is_unique or (rows := frame.index.get_indexer(index)).min() < 0:
            raise DataError(
                "data= must be the regression's own data, with no repeated index labels."
            )
        frame = frame.iloc[rows]
    return found._replace(frame=frame)


def _statsmodels(fit: Any) -> Fitted | None:
    """Read statsmodels' results of OLS or WLS. None for any other model, or a penalised fit."""
    model, names = fit.model, fit.model.exog_names
    linear = any(base.__name__ == "WLS" for base in type(model).__mro__)  # as OLS is
    if not linear or hasattr(fit, "regularized") or model.endog.ndim > 1:
        return None
    design = pd.DataFrame(model.exog, model.data.row_labels, names, copy=False)
    frame = as_frame(getattr(model.data, "frame", pd.DataFrame()))
    used = np.delete(np.arange(len(frame)), getattr(model.data, "missing_row_idx", None) or [])
    return Fitted(
        *(model.endog, fit.resid, model.weights, design, {}),
        getattr(fit, "cov_kwds", {}).get("groups"),
        pd.DataFrame(np.asarray(fit.cov_params()), names, names),
        *(fit.cov_type, True, frame.iloc[used] if len(used) == len(design) else design),
    )


def _linearmodels(fit: Any) -> Fitted | None:
    """Read linearmodels' results of a panel, absorbing or plain least-squares regression.

    None if it has endogenous regressors. Columns that the library dropped as absorbed are put back
    in the design, so that a control that never varies within a unit can be noticed.
    """
    model, absorbed = fit.model, {}
    if type(model).__name__ in ("PanelOLS", "PooledOLS"):
        y, weight, design = model.dependent.values2d, model.weights.values2d, model.exog.dataframe
        kind, clusters = fit._cov_type, getattr(fit._deferred_cov.__self__, "_clusters", None)
        if getattr(model, "_has_effect", False):
            absorbed = {
                f"absorbed effect {j + 1}": c for j, c in enumerate(model._collect_effects().T)
            }
        if model._x.shape[1] > design.shape[1]:  # drop_absorbed= keeps no names of what it drops
            whole = (
                model._x if model._singleton_index is None else model._x[~model._singleton_index]
            )
            kept = {column.tobytes() for column in design.to_numpy().T}
            lost = {
                f"dropped column {j + 1}": c
                for j, c in enumerate(whole.T)
                if c.tobytes() not in kept
            }
            design = pd.concat([design, pd.DataFrame(lost, design.index)], axis=1)
    else:
        y, weight, design = model.dependent.ndarray, model.weights.ndarray, model.exog.pandas
        kind, clusters = fit.cov_type, fit.cov_config.get("clusters")
        if type(model).__name__ == "AbsorbingLS":
            absorbed, numbers = dict(model._absorb_inter.cat.items()), model._absorb_inter.cont
            design = design.assign(**{f"absorbed {k}": v.to_numpy() for k, v in numbers.items()})
        elif model.endog.shape[1]:
            return None
    return Fitted(
        y, fit.resids, weight, design, absorbed, clusters, fit.cov, kind, fit._debiased, design
    )


def _pyfixest(fit: Any) -> Fitted | None:
    """Read pyfixest's results of `feols`, by the attributes that it has from version 0.70.

    None for another estimator, for instruments, or for absorbed slopes.
    """
    if not hasattr(fit, "options"):
        return _earlier_pyfixest(fit)
    # A fit without regressors has no covariance.
    matrix, errors = fit.model_matrix, getattr(fit, "variance_covariance", None)
    slopes = fit.model.fixed_effects and any(fit.fixef_counts.n_slopes_by_fe)
    if fit.model.method != "feols" or fit.model.is_iv or slopes:
        return None
    return Fitted(
        *(matrix.dependent, fit.resid(), 1.0 if matrix.weights is None else matrix.weights),
        matrix.independent,
        dict(matrix.fixed_effects.items()) if fit.model.fixed_effects else {},
        fit._data[list(errors.spec.clustervar)] if errors and errors.spec.clustervar else None,
        pd.DataFrame(errors.vcov, *[fit.coef().index] * 2) if errors else pd.DataFrame(),
        *(errors.spec.vcov_type if errors else "iid", fit.options.ssc.k_adj, fit._data),
        matrix.weights is not None and fit.options.weights_type == "fweights",
    )


def _earlier_pyfixest(fit: Any) -> Fitted | None:
    """Read the results of `feols` from pyfixest before 0.70, by their private attributes.

    None for another estimator, or for instruments.
    """
    if fit._method != "feols" or fit._is_iv:
        return None
    design, absorbed = fit._Xd, {}
    if fit._has_fixef:  # the fit keeps only demeaned regressors, so a copy builds them again
        again = copy(fit)
        again._data = fit._data.copy()
        again.prepare_model_matrix()
        design = again._X.reindex(columns=design.columns, fill_value=0.0)
        absorbed = {k.removeprefix("__fixed_effect__"): v for k, v in fit._fe.items()}
    names = fit._coefnames
    return Fitted(
        *(fit._Y_untransformed, fit.resid(), fit._weights, design, absorbed),
        fit._cluster_df if fit._is_clustered else None,
        pd.DataFrame(fit._vcov.reshape(len(names), len(names)), names, names),
        fit._vcov_type or "iid",  # a fit without regressors has none
        fit._ssc_dict.get("k_adj", True),
        fit._data,
        fit._has_weights and fit._weights_type == "fweights",
    )
