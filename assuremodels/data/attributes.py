"""The part of a model that statsmodels' own tools use."""

from types import SimpleNamespace

from assuremodels.data.model_data import ModelData
from assuremodels.data.units import Floats


def _read_only(values: Floats) -> Floats:
    view = values.view()
    view.flags.writeable = False
    return view


class ModelAttributes:
    """The arrays hold the rows used."""

    _data: ModelData
    _param_names: list[str]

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
