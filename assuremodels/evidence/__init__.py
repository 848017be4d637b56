"""Other evidence on the units, such as a second outcome, which enters a model as a forecast.

`base` says what a source supplies, and `forecaster` turns its forecasts into covariates.
To add a source, subclass `EvidenceSource` and register it here under the name of its term.
"""

from assuremodels.evidence.base import Arguments, EvidenceSource, Forecast
from assuremodels.evidence.forecaster import Forecaster, with_evidence

EVIDENCE: dict[str, type[EvidenceSource]] = {}
