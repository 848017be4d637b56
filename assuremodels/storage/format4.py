"""The migration from format 4 and those before it, which kept the units' noise in loose dicts."""

from dataclasses import fields
from typing import Any

from assuremodels.data.noise import NOISE_OPTIONS, RowNoise

_RENAMED = {"sway": "shift_covariance", "lent": "pool_influence"}


def migrate(data: dict[str, Any]) -> dict[str, Any]:
    """A model's saved `data` from format 4, with its units and groups' labels as in format 5."""
    unmeasured = (rows := data.get("unmeasured")) and (rows[0], _units(rows[1]))
    groups = dict(data.get("levels", ())).get("by")
    return data | {"units": _units(data["units"]), "unmeasured": unmeasured, "groups": groups}


def _record(kind: str, source: dict[str, Any], keys: list[str]) -> dict[str, Any] | None:
    """Gather those `keys` that `source` has into a saved record, a dict tagged with `kind`.

    Format 4 kept all that was known of the noise in one dict, which format 5 splits into such
    records. The result is None if `source` lacks the first key, which shows that the model had no
    noise of this kind.
    """
    found = {key: source[key] for key in keys if key in source}
    return {"kind": kind} | found if keys[0] in source else None


def _units(old: dict[str, Any]) -> dict[str, Any]:
    """Format 5's record of units, from format 4's.

    The clusters, the options that describe the noise and the dict of other noise become one "noise"
    record.
    """
    options = dict(old["extras"]["items"])
    loose = {_RENAMED.get(k, k): v for k, v in old.get("noise", {"items": ()})["items"]}
    moving = [
        (name, {"kind": "noise.moving", "columns": columns, "values": loose[name]})
        for name in ("x", "cost", "candidates")
        if (columns := loose.get(f"{name} columns"))
    ]
    noise = {held: options.pop(name, None) for name, held in NOISE_OPTIONS.items()} | {
        "kind": "noise",
        "cluster": old["cluster"],
        "stated": loose.get("stated"),
        "rows": _record("noise.rows", loose, ["shift", *(f.name for f in fields(RowNoise))]),
        "dispersion": _record("noise.dispersion", loose, ["working", "spurious", "stray"]),
        "thinning": _record("noise.thinning", loose, ["mixture", "seen", "scales", "weights"]),
        "moving": {"kind": "dict", "items": moving},
    }
    return old | {"noise": noise, "options": {"kind": "dict", "items": list(options.items())}}
