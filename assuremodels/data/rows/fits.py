"""Units' effects from another package's regression. None of those packages is imported here."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from assuremodels.data.columns import as_frame, listing, names_in, sorted_codes
from assuremodels.data.recipe import fetch
from assuremodels.data.rows.reading import Rows, nested
from assuremodels.data.units import Floats, Ints
from assuremodels.errors import DataError, FormulaError

OMITTED = "(omitted)"
_CLASSICAL = ("nonrobust", "fixed scale", "unadjusted", "homoskedastic", "iid")
_ROBUST = ("hc", "hetero", "robust", "cluster", "crv")  # how the other allowed kinds begin
_INSTEAD = "Give the rows to am.estimates instead"
_ROUNDING = 1e-6


class _Reported(NamedTuple):
    """A regression, whoever fitted it. `frame`, `design` and the rest have the rows used."""

    params: pd.Series
    covariance: Any
    df: float
    kind: str
    residual: Any
    weight: Any
    clusters: Any
    frame: pd.DataFrame
    design: pd.DataFrame | None
    free: Floats | None = None  # combinations of coefficients that the data do not determine
    omits: int = 1  # the most levels that may lack a coefficient


class Effects(NamedTuple):
    """Effects and their covariance, recentred. The rows' outcomes are the fit's residuals."""

    effect: Floats
    covariance: Floats
    df: float
    classical: bool
    rows: Rows


def read_fit(fit: Any, term: str, data: Any) -> Effects:
    """The effects of `term`'s levels, with the omitted one restored."""
    readers = {"statsmodels": _statsmodels, "linearmodels": _linearmodels, "pyfixest": _pyfixest}
    reader = readers.get(type(fit).__module__.partition(".")[0])
    if (found := reader and reader(fit)) is None:
        raise DataError(
            "from_fit takes one fitted linear regression, by ordinary or weighted least squares, "
            "from statsmodels, linearmodels or pyfixest, with its data stored. This "
            f"{type(fit).__name__} is not one. {_INSTEAD}."
        )
    if not found.kind.lower().startswith((*_CLASSICAL, *_ROBUST)):
        raise DataError(
            f"from_fit needs rows, or clusters of them, that are independent, and the regression's "
            f"{found.kind} covariance says that they are not. {_INSTEAD}, with block= for long "
            "stretches of time."
        )
    variable, levels, summed = _levels(found.params.index, term)
    if data is not None and found.design is not None:
        found = found._replace(frame=_rows_of(as_frame(data), found.design.index))
    unit, labels, named = _units(found, variable, levels)
    contrast = np.zeros((len(labels), len(levels)))
    contrast[np.setdiff1d(np.arange(len(labels)), named)] = -float(summed)
    contrast[named, np.arange(len(levels))] = 1.0
    contrast -= contrast.mean(axis=0)
    at = found.params.index.get_indexer(list(levels))
    if len(labels) - len(levels) > found.omits or (
        found.free is not None and (np.abs(contrast @ found.free[at]) > _ROUNDING).any()
    ):
        raise DataError(
            f"The regression cannot tell the effects of {term} from a control that never varies "
            "within a unit. Remove that control, and use it as a covariate of the rule."
        )
    covariance = contrast @ np.asarray(found.covariance)[np.ix_(at, at)] @ contrast.T
    residual, weight = (np.asarray(a, dtype=float).ravel() for a in (found.residual, found.weight))
    block = None if found.clusters is None else _blocks(unit, found.clusters)
    kept = (weight := weight * np.ones(len(unit))) > 0
    df = found.df - np.sum(~kept)  # the packages count rows of no weight
    if not (np.isfinite(covariance).all() and covariance.any() and df >= 1):
        raise DataError("The regression fits every row exactly, so it has no standard errors.")
    if classical := found.kind.lower() in _CLASSICAL:
        covariance *= found.df / df
    block = None if block is None else pd.factorize(block[kept])[0]
    rows = Rows(residual[kept], {}, None, weight[kept], unit[kept], block, labels, 0)
    effect = contrast @ found.params.to_numpy()[at]
    return Effects(effect, covariance, df, classical, rows)


def _levels(names: pd.Index, term: str) -> tuple[str, dict[str, str], bool]:
    """The term's variable, each of its coefficients' level as text, and whether they sum to 0."""
    inner = re.fullmatch(r"\s*[Ci]\(\s*(Q\(.*?\)|[^,]*?)\s*(,.*)?\)\s*", str(term))
    variable = inner[1] if inner else str(term).strip()
    head = rf"(?:C\(\s*{re.escape(variable)}\s*(?:,.*?)?\)|{re.escape(variable)})"
    mine = [name for name in names if re.search(rf"(?:^|:){head}(?:\[|::|\.Linear)", str(name))]
    if not mine:
        terms = dict.fromkeys(re.split(r"\[|::", str(name))[0] for name in names)
        raise FormulaError(
            f"The regression reports no coefficients for the levels of {term}. Its terms are "
            f"{listing(terms)}. Absorbed effects have no standard errors: write C({variable}) "
            f"among the regressors. Or: {_INSTEAD.lower()}."
        )
    levels, codings = {}, set()
    for name in mine:
        match = re.fullmatch(rf"{head}(?:\[(?:([TSHD])\.)?(.*)\]|::([^:]*))", name)
        if not match or "]:" in name or match[1] in ("H", "D"):
            raise FormulaError(
                f"from_fit reads a term that stands alone, in treatment or sum coding, and {name} "
                f"is not one. {_INSTEAD}, with effect= for each unit's own slope."
            )
        levels[name] = match[3] if match[2] is None else match[2]
        codings.add(match[1])
    return re.sub(r"""^Q\(['"](.*)['"]\)$""", r"\1", variable).strip("`"), levels, "S" in codings


def _units(fit: _Reported, variable: str, levels: dict[str, str]) -> tuple[Ints, pd.Index, Ints]:
    """Each row's unit, the units' labels, and the unit of each coefficient."""
    if variable in names_in(fit.frame):
        column = fetch(variable, fit.frame, {}, literal=True)
        unit, labels = sorted_codes(column, variable, fit.frame.index)
        position = {_plain(str(label)): i for i, label in enumerate(labels)}
        named = np.array([position.get(_plain(text), -1) for text in levels.values()])
        if named.min() >= 0:
            if fit.design is not None:
                _check_dummies(fit.design, levels, named, unit)
            return unit, labels, named
    elif fit.design is not None:
        dummies = fit.design[list(levels)].to_numpy() == 1
        names = [*map(_plain, levels.values()), OMITTED]
        code = np.where(dummies.any(axis=1), dummies.argmax(axis=1), -1)
        unit, labels = sorted_codes(pd.Index(names)[code], variable, fit.design.index)
        if dummies.any(axis=0).all():
            return unit, labels.infer_objects(), labels.get_indexer(names[:-1])
    raise DataError(
        f"The coefficients of {variable} do not match the labels in the rows that were used. Use "
        f"treatment coding, and remove categories without rows. Or: {_INSTEAD.lower()}."
    )


def _check_dummies(design: pd.DataFrame, levels: dict[str, str], named: Ints, unit: Ints) -> None:
    column = np.full(unit.max() + 1, -1)
    column[named] = design.columns.get_indexer(list(levels))
    rows = np.flatnonzero(column[unit] >= 0)
    if not np.all(design.to_numpy()[rows, column[unit[rows]]] == 1):
        raise DataError("The data were sorted or changed after the regression. Fit it again.")


def _plain(text: str) -> int | str:
    """A level's name as a whole number, if it is how one prints."""
    text = re.sub(r"^np\.\w+\('?(.*?)'?\)$", r"\1", text)  # as patsy names an array's levels
    return int(text.removesuffix(".0")) if re.fullmatch(r"(0|-?[1-9]\d*)(\.0)?", text) else text


def _rows_of(frame: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    if not frame.index.is_unique or (rows := frame.index.get_indexer(index)).min() < 0:
        raise DataError("data= must be the regression's own data, with no repeated index labels.")
    return frame.iloc[rows]


def _blocks(unit: Ints, clusters: Any) -> Ints:
    """The regression's clusters, which must divide its units."""
    table = np.asarray(clusters).reshape(len(unit), -1)
    codes = pd.factorize(table[:, 0])[0]
    block = nested(unit, codes)
    if block.max() == unit.max():
        raise DataError(
            "The regression is clustered on the units, or on groups of them. A unit's residuals "
            "sum to zero, so its standard error collapses. Refit without clusters, or cluster on "
            "blocks within units."
        )
    if table.shape[1] > 1 or block.max() > codes.max():
        raise DataError(
            "The regression's clusters span several units, so its covariance has too few degrees "
            f"of freedom for each. {_INSTEAD}, with block=, and give am.assure cluster=."
        )
    return block


def _statsmodels(fit: Any) -> _Reported | None:
    model = getattr(fit, "model", None)
    linear = any(base.__name__ == "WLS" for base in type(model).__mro__)  # as OLS is
    if model is None or not linear or model.exog is None or not hasattr(fit, "cov_type"):
        return None
    design = pd.DataFrame(model.exog, model.data.row_labels, model.exog_names, copy=False)
    frame = as_frame(getattr(model.data, "frame", pd.DataFrame()))
    used = np.delete(np.arange(len(frame)), getattr(model.data, "missing_row_idx", None) or [])
    free = None
    if (lost := design.shape[1] - model.rank) > 0:
        free = np.linalg.eigh(model.wexog.T @ model.wexog)[1][:, :lost]
    return _Reported(
        pd.Series(np.asarray(fit.params), model.exog_names),
        *(fit.cov_params(), fit.df_resid, fit.cov_type, fit.resid, getattr(model, "weights", 1)),
        getattr(fit, "cov_kwds", {}).get("groups"),
        frame.iloc[used] if len(used) == len(design) else pd.DataFrame(),
        *(design, free),
    )


def _linearmodels(fit: Any) -> _Reported | None:
    model = getattr(fit, "model", None)
    if model is None or not hasattr(model, "exog"):
        return None
    if hasattr(fit, "cov_config"):
        design, weight = model.exog.pandas, model.weights.ndarray
        kind, clusters = fit.cov_type, fit.cov_config.get("clusters")
    elif type(model).__name__ in ("PanelOLS", "PooledOLS"):
        design, weight = model.exog.dataframe, model.weights.values2d
        kind, clusters = fit._cov_type, getattr(fit._deferred_cov.__self__, "_clusters", None)
    else:
        return None
    return _Reported(
        fit.params, fit.cov, fit.df_resid, kind, fit.resids, weight, clusters, design, design
    )


def _pyfixest(fit: Any) -> _Reported | None:
    if not getattr(fit, "_method", "").startswith("feols") or not hasattr(fit, "_data"):
        return None
    if fit._weights_type == "fweights" and fit._has_weights:
        raise DataError("from_fit needs each row's own residual. Expand the frequency weights.")
    constant = "Intercept" in fit.coef().index or fit._has_fixef
    clusters = fit._cluster_df if fit._is_clustered else None
    df = fit._N - fit._k if fit._is_clustered else fit._df_t
    return _Reported(
        fit.coef(),
        fit._vcov,
        df,
        fit._vcov_type,
        fit.resid(),
        fit._weights,
        clusters,
        fit._data,
        None,
        omits=int(constant or not fit._collin_vars),
    )
