"""Recover the rows behind another library's regression, for `Estimates.from_fit`.

Coefficients' names only say which regressors belong to the units' term. Which unit each one stands
for is read from the design matrix.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from assuremodels.data.columns import listing, names_in, refuse, show
from assuremodels.data.labels import sorted_codes
from assuremodels.data.recipe import fetch
from assuremodels.data.rows.libraries import INSTEAD, Fitted, fitted
from assuremodels.data.rows.reading import Rows, nested
from assuremodels.data.rows.within import Regression, Within
from assuremodels.data.units import Floats, Ints
from assuremodels.errors import DataError, FormulaError

OMITTED = "(omitted)"
_MOST_LEVELS = 2_000  # of absorbed effects: each becomes a control, and time goes as their cube
_MOST_CELLS = 500_000_000  # rows times those levels, at a byte each
_ORTHOGONAL = 1e-4  # the largest cosine that an iterative solver leaves between residual and column
_SAME_FIT = 1e-6  # of the residual sum of squares


def read_fit(fit: Any, term: str, data: Any) -> tuple[Rows, Fitted, Floats]:
    """The rows of a user's regression `fit`, whose categorical `term` gives the units.

    Welfare needs each unit's rows, and not only its coefficient, so they are recovered here.

    Returns the rows of positive weight, as `am.estimates` would have read them; the regression,
    with those rows' residuals; and the variance of each unit's effect less the mean effect, by the
    regression's own covariance. Other regressors and any absorbed effects become controls, and
    clusters become blocks: sets of rows that share a shock.
    """
    found = fitted(fit, data)
    y, residual, weight = (np.asarray(a, float).ravel() for a in found[:3])
    weight = np.broadcast_to(weight, y.shape)
    kept: Any = slice(None) if weight.all() else weight > 0
    x, names = found.design.to_numpy(float)[kept], [str(name) for name in found.design.columns]
    varying = {int(j): names[j] for j in np.flatnonzero(np.ptp(x, axis=0))}
    inner = re.fullmatch(r"\s*[Ci]\(\s*(Q\(.*?\)|`.*?`|[^,]*?)\s*(,.*)?\)\s*", str(term))
    variable = inner[1] if inner else str(term).strip()
    variable = re.sub(r"""^Q\(['"](.*)['"]\)$""", r"\1", variable).strip("`")
    unit, labels, levels = _find_units(variable, x, names, varying, found.frame.iloc[kept])
    coding = _unit_coding(x, names, levels, unit, labels)

    at = found.covariance.index.astype(str).get_indexer([names[j] for j in levels])
    if (estimated := ((coding == 1).any(axis=0) & (at >= 0)).sum()) < len(labels) - 1:
        raise DataError(
            f"The regression has {estimated:,} coefficients for the {len(labels):,} levels of "
            f"{variable}. A library drops a dummy if a control or absorbed effect never varies "
            "within a unit. Remove that control, and use it as a covariate of the rule."
        )
    contrast, at = (coding - coding.mean(axis=0))[:, at >= 0], at[at >= 0]
    covariance = np.asarray(found.covariance, float)[np.ix_(at, at)]
    covariance[np.isinf(covariance)] = np.nan  # as HC3 is, if a row fits itself
    variance = (contrast @ covariance * contrast).sum(axis=1).clip(0)

    controls = {name: x[:, j].copy() for j, name in varying.items() if j not in levels}
    controls |= _absorbed_dummies({name: np.asarray(v)[kept] for name, v in found.absorbed.items()})
    block = (
        None
        if found.clusters is None
        else _blocks_from_clusters(unit, np.asarray(found.clusters)[kept])
    )
    weights = weight[kept] if np.ptp(weight[kept]) else None
    rows = Rows(y[kept], controls, None, weights, unit, block, labels, 0)
    return rows, found._replace(residual=residual[kept]), variance


def check_reproduced(found: Fitted, rows: Rows, within: Within, again: Regression) -> None:
    """Refuse a user's regression that is not least squares on `rows` with a dummy for each unit.

    `found` is that regression and `again` our own fit to its rows. The user's residuals must be
    orthogonal to every control and dummy, and no smaller than ours. Coefficients are not compared,
    since a library's are inexact if its design is ill-conditioned.
    """
    weighted = within.weighted(found.residual)
    squares = weighted @ found.residual
    explained = [
        (weighted @ x) ** 2 / (within.weighted(1.0 * x) @ x) for x in rows.controls.values()
    ]
    explained += list(within.total(found.residual) ** 2 / within.mass)
    least = within.weighted(again.residual) @ again.residual
    if not (max(explained) <= _ORTHOGONAL**2 * squares and least <= (1 + _SAME_FIT) * squares):
        raise DataError(
            f"Least squares on the regression's rows, with a dummy for each {rows.labels.name}, "
            "does not give its residuals. It lacks a constant, constrains a coefficient, absorbs "
            f"slopes, or lost its precision to controls that need centring. {INSTEAD}."
        )


def _find_units(
    variable: str, x: Floats, names: list[str], varying: dict[int, str], frame: pd.DataFrame
) -> tuple[Ints, pd.Index, dict[int, str]]:
    """Find the dummies of `variable` among the regressors `x`, and the unit of each row.

    `varying` names, by position, the columns of `x` that are not constant. Units are read from the
    data `frame` if it has the variable, and otherwise from the dummies, with the label `OMITTED`
    for rows that have none. Returns each row's unit code, the units' labels, and for each dummy's
    position the level that its name spells.
    """
    if given := variable in names_in(frame):
        column = fetch(variable, frame, {}, literal=True)
        if (absent := column.isna().to_numpy()).any():
            remedy = "Drop these rows, and fit the regression again."
            refuse(variable, "is missing", remedy, absent, column.array, frame.index)
        unit, labels = sorted_codes(column, variable, frame.index)
    bare = rf"""(?:Q\(['"])?`?{re.escape(variable)}`?(?:['"]\))?"""
    call = rf"C\(\s*{bare}\s*(?:,.*?)?\)"
    levels = _captured(
        rf"(?:.*:)??(?:(?:{call}|{bare})(?:\[(.*?)\]?|::(.*))|{call}\.(.*))", varying
    )
    if not levels:  # dummies made by linearmodels or pandas, which a control's name may resemble
        known = _spellings(labels) if given else None
        levels = {
            j: text
            for j, text in _captured(rf"{bare}[._](.*)", varying).items()
            if np.isin(x[:, j], (0, 1)).all() and (known is None or _as_label(text) in known)
        }
    if not levels:
        terms = dict.fromkeys(re.split(r"\[|::", name)[0] for name in names)
        raise FormulaError(
            f"The regression reports no coefficients for the levels of {variable}. Its terms are "
            f"{listing(terms) or 'none'}. Absorbed effects have no standard errors: write "
            f"C({variable}) among the regressors. Or: {INSTEAD.lower()}."
        )
    if not given:
        dummies, texts = (x == 1)[:, list(levels)], list(levels.values())
        code = np.where(dummies.any(axis=1), dummies.argmax(axis=1), -1)
        if code.min() < 0 and {text[:2] for text in texts} in ({"T."}, {"S."}):
            texts = [text[2:] for text in texts]  # the mark of treatment or sum coding
        column = pd.Index([*map(_as_label, texts), OMITTED], dtype=object)[code]
        unit, labels = sorted_codes(column, variable, frame.index)
    return unit, labels if given else labels.infer_objects(), levels


def _captured(pattern: str, names: dict[int, str]) -> dict[int, str]:
    """For each of `names` that matches `pattern` whole, the text of its groups, by the same key.

    It picks a term's dummies out of a regression's coefficient names, with the level that each
    spells.
    """
    matches = {j: re.fullmatch(pattern, name, re.DOTALL) for j, name in names.items()}
    return {j: "".join(match.groups("")) for j, match in matches.items() if match}


def _unit_coding(
    x: Floats, names: list[str], levels: dict[int, str], unit: Ints, labels: pd.Index
) -> Floats:
    """The contrast matrix, units by dummies, that turns the term's coefficients into effects.

    `levels` gives the dummies' positions in the design `x`. Raises unless they are in treatment or
    sum coding, constant within each unit, and named for the units that they mark. That catches
    interactions, and data that were sorted after the regression.
    """
    at, first = list(levels), np.unique(unit, return_index=True)[1]
    coding, probe = x[first[:, None], at], np.zeros(len(names))
    probe[at] = np.random.default_rng(0).random(len(at))  # compares rows without copying them
    gaps, ones = np.abs(x @ probe - (coding @ probe[at])[unit]), coding == 1
    odd = ~np.isin(coding, (-1, 0, 1)) | ones & ((ones.cumsum(0) > 1) | (ones.cumsum(1) > 1))
    odd = odd.any(axis=0) | (x[gaps.argmax(), at] != coding[unit[gaps.argmax()]])
    if odd.any():
        j = at[odd.argmax()]
        raise (DataError if np.isin(x[:, j], (0, 1)).all() else FormulaError)(
            f"{names[j]} is not the dummy of one {labels.name}. from_fit reads a term that stands "
            "alone, in treatment or sum coding. If the data were sorted or changed after the "
            f"regression, fit it again. Or: {INSTEAD.lower()}, with effect= for units' own slopes."
        )
    known = _spellings(labels)
    for (j, text), own in zip(levels.items(), ones.T, strict=True):
        spellings = map(_as_label, (text, re.sub(r"^[TS]\.", "", text)))
        named = [known[key] for key in spellings if key in known]
        if named and own.any() and not own[named].any():
            raise DataError(
                f"{names[j]} is the dummy of the rows labelled {show(labels[own.argmax()])}. The "
                "data were sorted or changed after the regression. Fit it again."
            )
    return coding


def _spellings(labels: pd.Index) -> dict[Any, int]:
    """Map each way in which a coefficient's name may spell a label to the label's position.

    It matches a regression's dummies to the units, since libraries write labels by str or by repr.
    """
    return {_as_label(write(label)): i for write in (repr, str) for i, label in enumerate(labels)}


def _as_label(text: str) -> int | str:
    """A level as spelled in a coefficient's name, normalised: "3", "3.0" and "np.int64(3)" give 3.

    Anything but a whole number stays text.
    """
    text = re.sub(r"^np\.\w+\('?(.*?)'?\)$", r"\1", text)  # as patsy names an array's levels
    return int(text.removesuffix(".0")) if re.fullmatch(r"(0|-?[1-9]\d*)(\.0)?", text) else text


def _absorbed_dummies(absorbed: dict[str, Any]) -> dict[str, Any]:
    """Absorbed fixed effects as controls: a dummy for each level but the first of each set.

    They are needed to find the error that those effects add to the units' estimates. Raises if they
    would take too much time or memory.
    """
    codes = {name: pd.factorize(labels)[0] for name, labels in absorbed.items()}
    count = sum(c.max() + 1 for c in codes.values())
    if any(count > min(_MOST_LEVELS, _MOST_CELLS / len(c)) for c in codes.values()):
        raise DataError(
            f"The regression absorbs {count:,} effects, in {listing(map(str, codes))}. That is too "
            "many for from_fit to find the error that they add to the units' estimates. Absorb "
            "fewer or coarser effects."
        )
    return {f"{name}[{k}]": c == k for name, c in codes.items() for k in range(1, c.max() + 1)}


def _blocks_from_clusters(unit: Ints, clusters: Any) -> Ints:
    """Each row's block, from the regression's clusters, which must be nested within units.

    A *block* is a group of one unit's rows that share a shock. The unit's noise is measured by
    leaving out one block at a time. Raises for clusters that are whole units, that span units, or
    that go two ways.
    """
    table = clusters.reshape(len(unit), -1)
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
            f"of freedom for each. {INSTEAD}, with block=, and give am.assure cluster=."
        )
    return block
