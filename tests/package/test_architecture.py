"""Imports point the way that data flows, and each kind of thing stays behind its interface."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import assuremodels
from assuremodels.constraints import CONSTRAINTS
from assuremodels.families import FAMILIES

PACKAGE = Path(assuremodels.__file__).parent
ORDER = ["errors", "_tools", "data", "families", "priors", "evidence", "search", "rules"]
ORDER += ["constraints", "procedures", "inference", "report", "storage", "results", "model"]
ORDER += ["simulation", "formulas", "effects", "mixing", "datasets", "__init__"]
OWNERS = {"patsy": "data", "cvxpy": "priors", "matplotlib": "report", "cloudpickle": "storage"}
TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in PACKAGE.rglob("*.py")
}


def place(module):
    return module.partition(".")[0]


def imports(module):
    """Every dotted name that it imports, inside functions and for type checkers too."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports(module):
    for name in imports(module):
        if place(name) == "assuremodels":
            name = name.partition(".")[2]
            choices = [name, f"{name}.__init__", holder := name.rpartition(".")[0]]
            yield next(m for m in [*choices, f"{holder}.__init__", "__init__"] if m in TREES)


def test_everything_has_a_place_and_imports_only_from_earlier_ones():
    assert set(map(place, TREES)) == set(ORDER)
    for module in TREES:
        for other in own_imports(module):
            assert ORDER.index(place(other)) <= ORDER.index(place(module)), (module, other)


def test_no_modules_import_each_other():
    order = TopologicalSorter({module: set(own_imports(module)) for module in TREES}).static_order()
    assert set(order) == set(TREES)


def test_heavy_libraries_stay_in_their_places():
    for module in TREES:
        for library in map(place, imports(module)):
            assert OWNERS.get(library, place(module)) == place(module), (module, library)


def test_reports_are_handed_their_figures():
    names = {name for module in TREES if place(module) == "report" for name in imports(module)}
    assert {name.rpartition(".")[2] for name in names if ".inference" in name} <= {
        "SummaryContents",
        "LimitOutcome",
    }


def test_no_two_classes_share_a_name():
    classes = (n for tree in TREES.values() for n in tree.body if isinstance(n, ast.ClassDef))
    assert Counter(node.name.lstrip("_") for node in classes).most_common(1)[0][1] == 1


def questions(tree, home):
    """The code in `tree` that asks which family, or which constraint, it has."""
    kinds = (FAMILIES if home == "families" else CONSTRAINTS).values()
    classes = {base.__name__ for kind in kinds for base in kind.__mro__} - {"Family", "Limit"}
    classes |= {"OnAllUnits", "InEachGroup", "Nested"} if home == "constraints" else set()
    names = "|".join(kind.name for kind in kinds if kind.name)
    holder = "family" if home == "families" else "constraint"
    tested = rf"'({names})'|{holder}\.(name|conjugate|scale_\w+) (==|!=|in|not in) "
    tested += rf"|isinstance\([\w.]*{holder}\b|isfinite\([\w.]*mean_range"
    for node in ast.walk(tree):
        text = ast.unparse(node) if isinstance(node, ast.Compare | ast.Call | ast.Attribute) else ""
        asks = isinstance(node, ast.Compare) or text.startswith(("isinstance(", "np.isfinite("))
        if (asks and re.search(tested, text)) or text.endswith(f"{holder}.discrete"):
            yield text
        if isinstance(node, ast.Name) and node.id in classes - {"object", "ABC"}:
            yield node.id


@pytest.mark.parametrize("home", ["families", "constraints"])
def test_nothing_outside_asks_which_one_it_has(home):
    asked = {m: list(questions(tree, home)) for m, tree in TREES.items() if place(m) != home}
    assert {module: found for module, found in asked.items() if found} == {}


@pytest.mark.parametrize("option", ["by", "shared", "fdr"])
def test_few_files_know_the_names_of_options(option):
    knowing = {
        module
        for module, tree in TREES.items()
        if place(module) not in ("constraints", "storage")
        and any(isinstance(node, ast.Constant) and node.value == option for node in ast.walk(tree))
    }
    assert len(knowing) <= 4, knowing


@pytest.mark.parametrize(
    "code",
    [
        "isinstance(family, Gaussian)",
        "family.scale_column != 'se'",
        "problem.family.conjugate == 'normal'",
        "np.isfinite(self.family.mean_range[0])",
        "kind == 'budget'",
    ],
)
def test_such_a_question_would_be_found(code):
    assert [*questions(ast.parse(code), "families"), *questions(ast.parse(code), "constraints")]
