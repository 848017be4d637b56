"""Imports point the way that data flows, and heavy libraries stay in their places."""

import ast
from pathlib import Path

import assuremodels

PACKAGE = Path(assuremodels.__file__).parent
LAYERS = ["families", "search", "priors", "rules", "procedures", "inference"]
OWNERS = {
    "patsy": {"formula"},
    "cvxpy": {"priors"},
    "matplotlib": {"report", "mixing", "results", "simulation"},
}


def imports():
    for path in PACKAGE.rglob("*.py"):
        place = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((place, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((place, [*node.module.split("."), alias.name]) for alias in node.names)


def test_no_layer_imports_a_later_one():
    shared = {"compiled", "errors", "folds", "parallel", "records", "roots", "units"}
    for place, (package, *parts) in imports():
        if package == "assuremodels" and place in LAYERS:
            assert parts[0] in shared | set(LAYERS[: LAYERS.index(place) + 1]), (place, parts)


def test_heavy_libraries_stay_in_their_places():
    for place, (package, *_) in imports():
        assert place in OWNERS.get(package, {place}), (place, package)
