"""The records of the saved format, each a dict with its "kind" and the keys listed here.

The kinds and keys are the format, and changing one needs a migration. The classes are not: where a
field has another name than its key, the entry reads key=field.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from assuremodels._tools.foreign import Foreign
from assuremodels.data import Labels, Units
from assuremodels.families import Family
from assuremodels.inference import Figures, Refits, WelfareEstimate
from assuremodels.priors import PRIORS
from assuremodels.procedures import Method, policy
from assuremodels.rules import RULES, Panel, UserRule, members

_POLICY = "params on_edge prior"
_MIXTURE = "coef support weights base centre stray llf gap"
RECORDS: dict[str, tuple[type, str]] = {
    "units": (Units, "y scale cost x weight cluster candidates extras"),
    "labels": (
        Labels,
        "formula estimate scale covariates cost weights cluster candidates constants extras",
    ),
    "method": (Method, "name prior options bandwidth bounds"),
    "figures": (Figures, "fit insample welfare unblended swaying dominant rivals"),
    "fit": (policy.Fit, "policy thresholds=by_view selected above_one_less shift bars lottery"),
    "welfare": (WelfareEstimate, "value selected summands drift refits thresholds mismatch"),
    "refits": (Refits, "params on_edge n_selected frequency"),
    "policy.rule": (policy.RulePolicy, f"{_POLICY} rule"),
    "policy.prior": (policy.PriorPolicy, _POLICY),
    "policy.vanishing": (policy.VanishingPolicy, f"{_POLICY} variance"),
    "policy.given": (policy.GivenPolicy, ""),
    "policy.naive": (policy.NaivePolicy, ""),
    "policy.significant": (policy.SignificancePolicy, ""),
    "rule.cutoff": (RULES["cutoff"], "with_cost"),
    "rule.tstat": (RULES["tstat"], "with_cost"),
    "rule.shrink": (RULES["shrink"], "with_cost"),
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
}


class UnreadableError(ValueError):
    """A sound file that this version cannot read."""


def registered(registry: Mapping[str, Any], what: str, name: str) -> Any:
    """The entry that a file names."""
    if name not in registry:
        raise UnreadableError(
            f"These results use the {what} {name!r}, which is unknown here. Upgrade assuremodels, "
            "or import the code that adds it."
        )
    return registry[name]


def _records() -> dict[str, tuple[type, str]]:
    """A prior or a rule class that has no entry yet is saved by its fields."""
    added: dict[str, Any] = {f"prior.{name}": kind for name, kind in PRIORS.items()}
    added |= {f"rule.{name}": kind for name, kind in RULES.items()}
    keys = {k: " ".join(f.name for f in fields(v)[1:] if f.init) for k, v in added.items()}
    return {tag: (kind, keys[tag]) for tag, kind in added.items()} | RECORDS


def _keys(text: str) -> list[tuple[str, str]]:
    return [(entry.split("=")[0], entry.split("=")[-1]) for entry in text.split()]


def encode(value: Any) -> Any:
    """`value` as arrays and built-ins. Other dicts than records become lists of pairs."""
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
    for tag, (kind, keys) in _records().items():
        if type(value) is kind:
            return {"kind": tag} | {key: encode(getattr(value, name)) for key, name in _keys(keys)}
    raise TypeError(f"{type(value).__name__} cannot be saved: it is no array, built-in or record.")


def decode(value: Any, family: Family | None = None) -> Any:
    """The inverse of `encode`. Records that have a family are given the model's."""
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
    kind, keys = registered(_records(), "record", value["kind"])
    given = {name: decode(value[key], family) for key, name in _keys(keys) if key in value}
    return kind(family, **given) if fields(kind)[0].name == "family" else kind(**given)
