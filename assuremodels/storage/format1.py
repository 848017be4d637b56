"""The migration from format 1, whose records were the fields of that version's classes."""

from typing import Any

_TAG = "__record__"
_RENAMED = {"prior.close": "prior.close-gauss", "prior.close_parametric": "prior.parametric"}
_CLOSE = {"normal": "close-gauss", "npmle": "close-npmle", "parametric": "parametric"}


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    """The state of a format 1 file, rewritten as format 2 would hold it."""
    sample, rule, run = old["sample"], _converted(old["rule"]), None
    if "method" in old:
        run = {key: old[key] for key in ("seed", "refits", "n_jobs")}
        run |= {"method": _converted(old["method"]), "figures": _figures(old["findings"])}
        rule["seed"] = old["seed"]  # which drew an ensemble's folds
    return {
        "format": 2,
        "family": sample["family"][0],
        "below": sample["family"][1],
        "data": _data(sample),
        "rule": rule,
        "constraint": sample["limit"][0] if sample["limit"] else "",
        "prior": old["prior"] and _prior(sample["term"], old["prior"]),
        "parametric": old["parametric"],
        "run": run,
    }


def _dict(items: dict[Any, Any]) -> dict[str, Any]:
    """`items` as the record in which format 2 holds a dict."""
    return {"kind": "dict", "items": list(items.items())}


def _prior(rule_term: str, shape: str) -> dict[str, Any]:
    """Format 2's record for a class of prior, so that a format 1 file can be opened.

    Format 1 named the class by the formula's rule term, such as "close", and the prior's `shape`,
    such as "npmle". Format 2 has one name for it.
    """
    return {"kind": "prior", "name": _CLOSE[shape] if rule_term == "close" else shape}


def _data(old: dict[str, Any]) -> dict[str, Any]:
    """A model's data in format 2, from format 1's record of its sample.

    Options that format 1 lacked get the values that describe how it behaved.
    """
    units, labels, recipe = old["units"], old["labels"], old["recipe"]
    extras = ["spend"] * ("spend" in recipe["roles"])
    new = {
        "units": units | {"kind": "units", "extras": _dict({k: units[k] for k in extras})},
        "labels": _converted(labels | {_TAG: "labels", "extras": {k: labels[k] for k in extras}}),
        "roles": {"weights" if k == "weight" else k: v for k, v in recipe["roles"].items()},
        "covariates": recipe["terms"],
        "rule_term": old["term"],
        "settings": dict([old["limit"]] if old["limit"] else []),
        "grouping": ("cluster",),
        "references": {},
        "check_noise": True,
        "interacting": (),  # every boolean was a number
    }
    return old | recipe | new


def _figures(old: dict[str, Any]) -> dict[str, Any]:
    """Format 2's record of a fit's stored figures, such as its welfare, from format 1's dict.

    That dict held the figures of each method that the fit was compared with under the key "rival "
    and its name. Format 2 gathers them under "rivals".
    """
    rivals = {key[6:]: _figures(value) for key, value in old.items() if key.startswith("rival ")}
    own = {key: _converted(value) for key, value in old.items() if not key.startswith("rival ")}
    return own | {"kind": "figures", "welfare": own.get("assessment"), "rivals": _dict(rivals)}


def _converted(old: Any) -> Any:
    """A format 1 value, with every record in it given format 2's kind and keys.

    A *record* is the dict that stands for an object in a saved file, and its kind names the class.
    This is the step that lets format 1's rules, priors and fits be opened. Old keys that format 2
    lacks are left in place, since they are never read.
    """
    if isinstance(old, list | tuple):
        return type(old)(map(_converted, old))
    if not isinstance(old, dict):
        return old
    new = {key: _converted(value) for key, value in old.items() if key != _TAG}
    if (kind := old.get(_TAG)) is None:
        return _dict(new)
    if kind == "rule.linear":
        kind = f"rule.{old['term']}"
    elif kind == "prior.npmle" and old["base"] and old["base"][_TAG] == "prior.close":
        kind = "prior.close-npmle"
    elif kind == "method":
        new["prior"] = old["prior"] and _prior(*old["prior"])
    elif kind == "assessment":
        kind, new["value"] = "welfare", old["welfare"]
    elif kind == "fit":
        if new["policy"]["kind"] == "policy.rule" and not len(new["params"]):
            new["policy"] = {"kind": "policy.given"}
        new["policy"] |= {key: new[key] for key in ("params", "on_edge", "prior")}
        new |= new["decision"] | {"bars": new["decision"]["unswayed"]}
    return new | {"kind": _RENAMED.get(kind, kind)}
