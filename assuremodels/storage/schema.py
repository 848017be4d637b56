"""The records of the saved format, each a dict with its "kind" and the keys listed here.

The kinds and keys are the format, and changing one needs a migration. The classes are not: where a
field has another name than its key, the entry reads key=field.
"""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np

from assuremodels._tools.foreign import Foreign
from assuremodels.data import Labels, Units, noise
from assuremodels.data.recipe import EvidenceTerm
from assuremodels.evidence import EVIDENCE, EvidenceSource, Forecaster
from assuremodels.families import Family
from assuremodels.inference import Refits, StoredFigures, WelfareEstimate
from assuremodels.priors import PRIORS, Prior
from assuremodels.priors.auto.additive import Trend
from assuremodels.priors.auto.effects import Curve
from assuremodels.priors.auto.variables import Variable
from assuremodels.priors.belief import PosteriorModel
from assuremodels.priors.peers import Peers
from assuremodels.procedures import MethodSpec, policy
from assuremodels.procedures.checked import CheckedPolicy
from assuremodels.procedures.gated import GatedPolicy
from assuremodels.procedures.shared import IsolatingPolicy
from assuremodels.rules import RULES, Panel, RuleClass, UserRule, members

_POLICY = "params on_edge prior"
_MIXTURE = "coef support weights base centre stray=diffuse llf gap"
RECORDS: dict[str, tuple[type, str]] = {
    "units": (Units, "y scale cost x weight candidates noise options terms"),
    "noise": (noise.Noise, "cluster group control df stated rows dispersion thinning moving"),
    "noise.rows": (
        noise.RowNoise,
        "seen shift share lift overlap loss shift_covariance pool_influence variance pooled rest "
        "gap loadings notes support asymmetry binary centre spread quasi",
    ),
    "noise.dispersion": (noise.Dispersion, "working spurious stray"),
    "noise.thinning": (noise.Thinning, "seen scales weights mixture"),
    "noise.moving": (noise.MovingColumns, "columns values"),
    "labels": (
        Labels,
        "formula estimate scale covariates cost weights cluster candidates constants "
        "extras=options",
    ),
    "term": (EvidenceTerm, "source label roles"),
    "forecaster": (Forecaster, "terms sources names"),
    "method": (MethodSpec, "name prior options bandwidth bounds"),
    "figures": (
        StoredFigures,
        "fit=selection insample welfare unblended=scatter products swaying=influential dominant "
        "belief=posterior_model mistakes candidates rivals=comparators",
    ),
    "fit": (
        policy.Selection,
        "policy thresholds=by_view selected above_one_less shift bars lottery flipped",
    ),
    "welfare": (
        WelfareEstimate,
        "value se freedom parts refits doubt=extra_se advantage=optimism outside=swap_loss",
    ),
    "refits": (Refits, "params on_edge n_selected frequency"),
    "policy.rule": (policy.RulePolicy, f"{_POLICY} rule"),
    "policy.prior": (policy.PriorPolicy, _POLICY),
    "policy.vanishing": (policy.VanishingPolicy, f"{_POLICY} variance"),
    "policy.checked": (CheckedPolicy, f"{_POLICY} moves"),
    "policy.isolating": (IsolatingPolicy, f"{_POLICY} inner peers"),
    "policy.gated": (GatedPolicy, f"{_POLICY} inner judge bar penalty"),
    "belief": (PosteriorModel, "prior peers"),
    "peers": (Peers, "pilot common"),
    "policy.given": (policy.GivenPolicy, ""),
    "policy.naive": (policy.NaivePolicy, ""),
    "policy.significant": (policy.SignificancePolicy, "alpha"),
    "rule.cutoff": (RULES["cutoff"], "with_cost"),
    "rule.tstat": (RULES["tstat"], "with_cost"),
    "rule.shrink": (RULES["shrink"], "with_cost"),
    "rule.auto": (RULES["shrink"], "with_cost"),  # read, and no longer written
    "rule.close": (RULES["close"], "linear"),
    "rule.among": (RULES["among"], "size convex"),
    "rule.ensemble": (RULES["ensemble"], "size members seed panel"),
    "rule.user": (UserRule, "function bounds labels=names reads_cost"),
    "ensemble.panel": (Panel, "members centre spread"),
    "member.prior": (members.PriorMember, "prior covariates"),
    "member.regression": (members.RegressionMember, "coef"),
    "member.learner": (members.LearnerMember, "estimator columns"),
    "prior.normal": (PRIORS["normal"], "coef tau2 estimator"),
    "prior.gamma": (PRIORS["gamma"], "coef strength floor"),
    "prior.beta": (PRIORS["beta"], "coef strength floor"),
    "prior.parametric": (PRIORS["parametric"], "coef slope log_variance exponent estimator"),
    "prior.close-gauss": (PRIORS["close-gauss"], "coef knots means variances"),
    "prior.npmle": (PRIORS["npmle"], _MIXTURE),
    "prior.close-npmle": (PRIORS["close-npmle"], _MIXTURE),
    "prior.robbins": (PRIORS["robbins"], "coef counts frequencies exposure fallback"),
    "prior.auto": (
        PRIORS["auto"],
        "coef centre spread lean=log_noise table doubt=mean_covariance others=draws "
        "normal=normal_chance wild=outliers strays=outlier_components unproven=unproven_atom quasi",
    ),
    "auto.trend": (Trend, "level curves"),
    "auto.curve": (Curve, "variable values variances chance spread by factors"),
    "auto.variable": (Variable, "source knots columns keys"),
}
# The classes that are saved without an entry above, as "what.name": each base class and registry.
_REGISTRIES: dict[str, tuple[type, Mapping[str, type]]] = {
    "prior": (Prior, PRIORS),
    "rule": (RuleClass, RULES),
    "evidence": (EvidenceSource, EVIDENCE),
}


class UnreadableError(ValueError):
    """A sound file that this version cannot read."""


def registered(registry: Mapping[str, Any], what: str, name: str) -> Any:
    """The class that a file names in a `registry`, or an error that this `what` is unknown here."""
    if name not in registry:
        raise UnreadableError(
            f"These results use the {what} {name!r}, which is unknown here. Upgrade assuremodels, "
            "or import the code that adds it."
        )
    return registry[name]


@cache
def _entry(kind: Any) -> tuple[str, list[tuple[str, str]]]:
    """The tag under which the class `kind` is saved, and its pairs of a saved key and a field.

    `encode` and `decode` both follow it, so that a class or a field can be renamed without changing
    the saved format. A prior, rule class or source of evidence that `RECORDS` does not list is
    saved by all its dataclass fields but the first, which is its family.
    """
    tag, keys = next(((k, text) for k, (cls, text) in RECORDS.items() if cls is kind), ("", ""))
    if not tag:
        if not (what := [k for k, (base, _) in _REGISTRIES.items() if issubclass(kind, base)]):
            raise TypeError(f"{kind.__name__} cannot be saved: it is no array, built-in or record.")
        tag = f"{what[0]}.{kind.name}"
        keys = " ".join(field.name for field in fields(kind)[1:] if field.init)
    return tag, [(entry.split("=")[0], entry.split("=")[-1]) for entry in keys.split()]


def encode(value: Any) -> Any:
    """`value` as arrays and built-ins, so that a saved file does not depend on our classes.

    An object becomes its *record*, a dict of its fields tagged with a "kind", and a dict becomes a
    list of pairs. A class must be a prior's, and is saved by name. A user's code is pickled apart,
    as bytes.
    """
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | bytes | int | float | np.ndarray):
        return value
    if isinstance(value, list | tuple):
        return type(value)(map(encode, value))
    if isinstance(value, dict):
        return {"kind": "dict", "items": encode(list(value.items()))}
    if isinstance(value, Foreign):
        from assuremodels.storage.functions import dumps  # which imports cloudpickle

        blob = value.blob if value.live is None else dumps(value.live)
        return {"kind": "foreign", "name": value.name, "blob": blob}
    if isinstance(value, type):
        return {"kind": "prior", "name": value.name}  # type: ignore[attr-defined]
    tag, keys = _entry(type(value))  # type: ignore[arg-type]
    if tag not in RECORDS and (lost := vars(value).keys() - {"family", *dict(keys)}):
        raise TypeError(f"{tag} cannot be saved: make {sorted(lost)} fields of its dataclass.")
    return {"kind": tag} | {key: encode(getattr(value, name)) for key, name in keys}


def decode(value: Any, family: Family | None = None) -> Any:
    """Rebuild the object that `encode` saved as `value`, when a file is opened.

    Objects that have a `family`, the model's likelihood, are given this one, since it is saved only
    once. A key that an older file lacks leaves its field at the default.
    """
    if isinstance(value, list | tuple):
        return type(value)(decode(item, family) for item in value)
    if not isinstance(value, dict):
        return value
    if value["kind"] == "dict":
        return dict(decode(value["items"], family))
    if value["kind"] == "foreign":
        return Foreign(value["name"], value["blob"])
    if value["kind"] == "prior":
        return registered(PRIORS, "prior", value["name"])
    what, _, name = (tag := value["kind"]).partition(".")
    kind: Any = RECORDS[tag][0] if tag in RECORDS else registered(_REGISTRIES[what][1], what, name)
    given = {name: decode(value[key], family) for key, name in _entry(kind)[1] if key in value}
    return kind(family, **given) if "family" in kind.__dataclass_fields__ else kind(**given)
