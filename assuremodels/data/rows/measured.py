"""The data behind `am.Estimates`: units' estimates, and the noise measured from their rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from assuremodels.data.columns import as_frame, listing, names_in, refuse, show
from assuremodels.data.labels import check_matchable
from assuremodels.data.noise import RowNoise
from assuremodels.data.recipe import fetch
from assuremodels.data.rows.fits import OMITTED, check_reproduced, read_fit
from assuremodels.data.rows.logit import adjust, uses_logit
from assuremodels.data.rows.noise import MeasuredNoise, Outcomes, measure
from assuremodels.data.rows.reading import Rows, read_rows
from assuremodels.data.rows.shared import MAX_RANK, factor_loadings, recentred
from assuremodels.data.rows.within import Within, regress
from assuremodels.data.units import Floats
from assuremodels.errors import DataError

_KEY = 0.9  # the share of a column's values that are units' labels, if it is taken for their key


@dataclass(frozen=True, eq=False, repr=False)
class Measured:
    """A table of units' estimates, with the leave-one-out noise of each in the same order.

    `Estimates` adds the summary to this class. `_views` holds that noise, `_outcomes`
    the shape of the rows' distribution, `_facts` the lines of the summary, and `_controls` the
    controls' coefficients.
    """

    _frame: pd.DataFrame
    _views: RowNoise
    # The error that units share adds |a' loadings|^2 to the variance of a sum a' estimate.
    _loadings: Floats
    _outcomes: Outcomes
    _facts: dict[str, Any]
    _notes: tuple[str, ...]  # what had to be assumed
    _controls: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def frame(self) -> pd.DataFrame:
        """A copy of the table, with one row a unit, indexed by its label.

        `se` is the standard error that rules use, which borrows from other units and is never
        zero. `se_own` is the textbook one, missing where the unit has no degrees of freedom `df`
        for it. `n` counts the unit's rows. After a logit, `observed` counts its events, and
        `expected` those that its rows would have at one intercept for all units. Both are weighted,
        if there are weights. Joined columns follow.
        """
        return self._frame.copy()

    def to_pandas(self) -> pd.DataFrame:
        """The same as `frame`.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> frame = effects.to_pandas()
        """
        return self.frame

    @classmethod
    def from_fit(cls, fit: Any, term: str, data: Any = None) -> Self:
        """The effects of a categorical term in a fitted linear regression, centred on their mean.

        Parameters
        ----------
        fit
            Results from statsmodels, linearmodels or pyfixest that report the term's coefficients.
        term
            The term, such as "C(teacher)". Its omitted level is restored.
        data
            The regression's data. linearmodels keeps none, and without it the omitted level is
            labelled "(omitted)".

        Returns
        -------
        Estimates
            `se_own` is the regression's standard error, recentred, and on the residual degrees of
            freedom if it is classical. So is `se` if the regression reports that classical one,
            absorbs no effects and has at most 20 controls. Otherwise `se` is that of
            `am.estimates`: a robust or clustered one is too noisy and too small in a unit with
            few rows or clusters.

        Examples
        --------
        >>> import statsmodels.formula.api as smf
        >>> fit = smf.ols("score ~ lag + C(teacher)", pupils).fit()
        >>> effects = am.Estimates.from_fit(fit, "C(teacher)")
        """
        rows, found, variance = read_fit(fit, term, data)
        within = Within(rows)
        again = regress(rows, within)
        noise = measure(rows, within, again)
        check_reproduced(found, rows, within, again)
        own = (noise.se**2 - (again.factor**2).sum(axis=1)).clip(0)
        loadings = recentred(own, factor_loadings(again.factor, noise.se))[1]
        df = within.df.sum() - again.factor.shape[1]
        if found.classical:
            scale = within.total(again.residual**2).sum() / df
            variance, classical = recentred(scale / within.mass, scale**0.5 * again.classical)
        noise, notes = noise._replace(se_own=np.sqrt(variance)), _notes(rows, within, noise)
        few = not found.absorbed and again.factor.shape[1] <= MAX_RANK
        if found.classical and found.debiased and few and noise.power == 1:
            # No one row moves the classical standard error, so it serves without each of them.
            views = replace(noise.views, seen=noise.se_own[:, None] + 0 * noise.views.seen)
            noise = noise._replace(views=views, se=noise.se_own, df=np.full(within.count, df))
            loadings = classical
        if OMITTED in rows.labels:
            notes += (f"One unit is labelled {OMITTED}. Pass data= to from_fit to name it.",)
        frame = _frame(again.effect - again.effect.mean(), noise, within, rows)
        outcomes = Outcomes.of(rows, again.residual, again.effect.mean())
        return cls(frame, noise.views, loadings, outcomes, {"Term": term} | _counts(rows), notes)

    @classmethod
    def _from_rows(
        cls,
        formula: str,
        data: Any,
        roles: Mapping[str, Any],
        link: str | None,
        scope: Mapping[str, Any],
    ) -> Self:
        """Estimate each unit's effect and its noise from rows of data: the work of `am.estimates`.

        `formula` is outcome ~ controls. `roles` names the columns for unit and, if given, for
        block, effect and weights. `link` chooses between least squares and a logit, and `scope`
        holds the caller's variables. Units whose regressor never varies have no slope, and are left
        out.
        """
        rows = read_rows(formula, data, roles, scope)
        within = Within(rows)
        fit = regress(rows, within)  # which also refuses controls that a logit could not estimate
        logit = adjust(rows, within, fit) if uses_logit(rows, fit, link) else None
        fit = logit.fit if logit else fit
        controls = pd.DataFrame({"coef": fit.coefficients, "std err": fit.errors}, [*rows.controls])
        rows.controls.clear()  # they are most of the memory in use
        noise = logit.noise if logit else measure(rows, within, fit)
        kept = np.flatnonzero(within.has_effect)
        effect = f"slope on {roles['effect']}" if "effect" in roles else "mean"
        facts: dict[str, Any] = {"Formula": formula, "Effect": effect}
        if logit:
            facts |= {"Effect": "standardised rate", "Link": "logit"}
        facts |= _counts(rows) | {"Units": len(kept), "Rows dropped": rows.dropped}
        if "effect" in roles:
            facts["Units without an estimate"] = within.count - len(kept)
        facts["S.d. of rows" + " of weight 1" * ("weights" in roles)] = noise.variances[0] ** 0.5
        if "weights" in roles:
            facts["Rows' variance"] = f"as {roles['weights']} to the power {0.0 - noise.power:.2g}"
        if "block" in roles:
            facts["S.d. of blocks' shocks"] = noise.variances[1] ** 0.5
        frame = _frame(fit.effect, noise, within, rows).iloc[kept]
        loadings, notes = (
            factor_loadings(fit.factor[kept], noise.se[kept]),
            _notes(rows, within, noise),
        )
        if logit:
            frame, notes = frame.assign(**logit.columns), logit.notes + notes
        return cls(
            frame,
            noise.views.take(slice(None) if within.has_effect.all() else kept),
            loadings,
            Outcomes.of(rows, fit.residual),
            facts,
            notes,
            controls,
        )

    def join(self, table: Any) -> Self:
        """These estimates with more columns, for use as covariates, costs or weights.

        Parameters
        ----------
        table
            One row a unit, labelled by a column named as `unit` was, or by an index with that
            name or none. Units that it lacks get missing values.

        Returns
        -------
        Estimates

        Examples
        --------
        >>> joined = effects.join(pupils.groupby("teacher")[["years"]].first())
        """
        units = self._frame.index
        if isinstance(table, pd.Series) and table.name is None:
            raise DataError('Name the Series to join it, as in .join(values.rename("years")).')
        frame = as_frame(table.to_frame() if isinstance(table, pd.Series) else table)
        name, labels = str(units.name), frame.index
        if name in names_in(frame):
            labels = pd.Index(fetch(name, frame, {}))
        elif not _is_labelled(frame, units):
            raise DataError(
                f"The table needs a column or an index '{name}' of the units' labels. Give its key "
                "that name, with rename() or rename_axis()."
            )
        if (repeats := labels.duplicated() & labels.notna()).any():
            remedy = "Give one row a unit, as drop_duplicates() or groupby() would."
            refuse(name, "repeats a unit", remedy, repeats, labels, frame.index)
        frame = frame.drop(columns=name, errors="ignore").set_axis(labels)[labels.notna()]
        if not units.isin(frame.index).any():
            raise DataError(
                f"No label in the table is a unit's: it has {listing(map(show, labels[:3]))}, and "
                f"the units are {listing(map(show, units[:3]))} and so on. Check their types."
            )
        check_matchable(units, labels, name)
        if taken := [column for column in frame.columns if column in self._frame.columns]:
            raise DataError(f"The estimates already have {listing(taken)}. Rename the table's.")
        added = frame.reindex(units).set_axis(units)
        return replace(self, _frame=pd.concat([self._frame, added], axis=1))

    def __len__(self) -> int:
        return len(self._frame)


def _is_labelled(table: pd.DataFrame, units: pd.Index) -> bool:
    """Whether `join` can take the index of `table` for the labels of `units`.

    The index must have no name, and must not look like mere row numbers: a range that differs from
    the units' labels, or integers that disagree with a column which seems to hold those labels.
    """
    index = table.index
    if index.names != [None] or (isinstance(index, pd.RangeIndex) and not index.equals(units)):
        return False
    keys = (v for _, v in table.items() if v.is_unique and v.isin(units).mean() > _KEY)
    return index.dtype.kind != "i" or all(np.array_equal(key, index) for key in keys)


def _frame(effect: Floats, noise: MeasuredNoise, within: Within, rows: Rows) -> pd.DataFrame:
    """The table that users see: each unit's estimate, standard errors, d.f. and number of rows.

    `se` is the one that rules use, shrunk toward a pooled value, and `se_own` the textbook one.
    """
    columns = {"estimate": effect, "se": noise.se, "se_own": noise.se_own}
    return pd.DataFrame(columns | {"df": noise.df, "n": within.rows}, rows.labels)


def _counts(rows: Rows) -> dict[str, Any]:
    """The numbers of rows, units and any blocks, under their labels in the summary."""
    blocks = {} if rows.block is None else {"Blocks": int(rows.block.max()) + 1}
    return {"Rows": len(rows.unit), "Units": len(rows.labels)} | blocks


def _notes(rows: Rows, within: Within, noise: MeasuredNoise) -> tuple[str, ...]:
    """Notes for the summary on what the rows cannot identify, and what is assumed in its place.

    They count the units with no slope, and those with too few blocks (groups of rows that share a
    shock) or rows to leave one out, whose noise must then be taken as normal.
    """
    pooled = within.has_effect & ~noise.by_block
    counted = {
        "in which effect= does not vary have no estimate.": ~within.has_effect,
        "have no block to spare, so their own rows cannot tell a shock from their effect. Their "
        "shocks are taken as normal, with the variance seen in the other units, and as moving a "
        "block's level only.": pooled & (rows.block is not None),
        "have no row to spare, so their noise is taken as normal. For skewed or discrete outcomes "
        "their part of welfare can be far off.": pooled & ~noise.by_row,
    }
    notes = [f"{k:,} of the units {text}" for text, who in counted.items() if (k := who.sum())]
    if rows.block is None:
        notes.append(
            "Rows are taken as independent. A shock that a unit's rows share counts as its effect."
        )
    return tuple(notes)
