"""The base of `Results`: the fit itself, and the coefficients as statsmodels' tools read them."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.base.wrapper import ResultsWrapper

from assuremodels.data import Floats, ModelData
from assuremodels.inference.analysis import Analysis
from assuremodels.inference.averages import critical
from assuremodels.inference.covariance import covariance, joint_covariance


class Coefficients(ResultsWrapper):
    """A rule's parameters, and inference on the class's best ones for these units."""

    # Tools such as stargazer know results by the base class. Nothing is wrapped here.
    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__

    def __init__(self, model: Any, analysis: Analysis) -> None:
        """Run the `analysis`'s fit now, so that any error is raised by the call that asks."""
        self.model, self._analysis = model, analysis
        self._data: ModelData = model._data
        self._problem, self._selection = analysis.problem, analysis.selection
        self._unit = self._problem.family.estimate_name(self._data.labels)  # for plots' axes

    def _labelled(self, values: Floats) -> pd.Series:
        """A value for each parameter, as a Series under the parameters' names."""
        kind = float if len(values) else object  # summary_col fails on empty columns of floats
        return pd.Series(values, index=self.model.exog_names, dtype=kind, copy=True)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return len(self._problem.units)

    @property
    def use_t(self) -> bool:
        """Whether tests use Student's distribution, as they do with clusters."""
        return self._problem.blocks is not None

    @property
    def df_resid(self) -> int:
        """The rows less the parameters or, with clusters, the clusters less one."""
        clusters = self._analysis.averages.clusters
        return len(clusters) - 1 if clusters else self.nobs - len(self.params)

    @property
    def df_resid_inference(self) -> float:
        """The degrees of freedom of tests. Clusters of unequal size leave fewer than `df_resid`."""
        clusters = self._analysis.averages.clusters
        return clusters.freedom if clusters else self.df_resid

    @property
    def params(self) -> pd.Series:
        """The rule's parameters. A positive coefficient raises the threshold."""
        return self._labelled(self._selection.policy.params)

    def cov_params(self) -> pd.DataFrame:
        """The parameters' covariance over refits: NaN where they are not identified.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> covariance = results.cov_params()
        """
        names = self.model.exog_names
        return pd.DataFrame(joint_covariance(self._analysis), index=names, columns=names)

    def _columns(self, alpha: float = 0.05) -> Floats:
        """The table of coefficients as six rows, with a column for each parameter.

        They are the estimates, standard errors, t statistics, two-sided p-values, and the lower and
        upper ends of 1 - `alpha` intervals.
        """
        params, freedom = self._selection.policy.params, self._analysis.averages.freedom
        errors = np.sqrt(np.diag(covariance(self._analysis)[0]))
        with np.errstate(all="ignore"):
            ratios, reach = params / errors, critical(freedom, alpha) * errors
        tail = special.stdtr(freedom, -np.abs(ratios))
        return np.array([params, errors, ratios, 2 * tail, params - reach, params + reach])

    @property
    def bse(self) -> pd.Series:
        """The parameters' standard errors."""
        return self._labelled(self._columns()[1])

    @property
    def tvalues(self) -> pd.Series:
        """The parameters over their standard errors."""
        return self._labelled(self._columns()[2])

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values against zero, which for all of b is the naive rule."""
        return self._labelled(self._columns()[3])

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for the parameters, with the limits in columns 0 and 1.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> limits = results.conf_int(0.1)
        """
        return pd.DataFrame(dict(enumerate(map(self._labelled, self._columns(alpha)[4:]))))

    def _tester(self, params: pd.Series, covariance: Floats) -> Any:
        """statsmodels results with these `params` and `covariance`, to borrow their tests."""
        from statsmodels.base.model import LikelihoodModelResults

        class Tester(LikelihoodModelResults):
            """statsmodels' results, in which a NaN variance spoils only its own tests."""

            def cov_params(self, r_matrix: Floats, cov_p: Floats | None = None) -> Floats:
                """The covariance of the restrictions `r_matrix`, also kept in `restricted`.

                It is NaN only for restrictions on parameters that have no standard error.
                """
                matrix = np.asarray(self.normalized_cov_params if cov_p is None else cov_p)
                unknown = np.any(np.isnan(np.diag(matrix)) & (r_matrix != 0), axis=1)
                result = r_matrix @ np.nan_to_num(matrix) @ r_matrix.T
                self.restricted = np.where(unknown | unknown[:, None], np.nan, result)
                return self.restricted

        if params.empty:
            raise ValueError("This rule has no parameters to test. Use compare() for its welfare.")
        model = SimpleNamespace(data=SimpleNamespace(cov_names=list(map(str, params.index))))
        tester = Tester(model, params.to_numpy(), covariance)
        tester.df_resid, tester.use_t = self.df_resid_inference, self.use_t
        return tester

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> Any:
        """Test each linear restriction, such as ``"x = 0"``, as statsmodels does.

        Parameters
        ----------
        cov_p, use_t
            As in statsmodels.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Examples
        --------
        >>> test = results.t_test("Intercept = 0")
        """
        return self._tester(self.params, self.cov_params().to_numpy()).t_test(
            r_matrix, cov_p, use_t
        )

    def wald_test(self, r_matrix: Any, scalar: bool = True, **options: Any) -> Any:
        """Test linear restrictions jointly, as statsmodels does.

        Parameters
        ----------
        scalar, **options
            As in statsmodels.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Examples
        --------
        >>> test = results.wald_test("Intercept = 0")
        """
        tester = self._tester(self.params, self.cov_params().to_numpy())
        if options.get("invcov") is None:
            # statsmodels drops a restriction whose variance is tiny beside another's, as happens
            # with a covariate in dollars. So it is given their t-statistics and correlations.
            each = tester.t_test(r_matrix, options.pop("cov_p", None))
            spread = np.sqrt(np.diag(tester.restricted))
            spread[spread == 0] = 1.0
            correlation = tester.restricted / np.outer(spread, spread)
            tester = self._tester(pd.Series(np.ravel(each.statistic)), correlation)
            r_matrix = np.eye(len(spread))
        return tester.wald_test(r_matrix, scalar=scalar, **options)

    def f_test(self, r_matrix: Any, **options: Any) -> Any:
        """`wald_test` with the F distribution.

        Parameters
        ----------
        **options
            As in statsmodels.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Examples
        --------
        >>> test = results.f_test("Intercept = 0")
        """
        return self.wald_test(r_matrix, use_f=True, **options)
