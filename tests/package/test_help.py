"""What `help` and tab completion show."""

import ast
import doctest
import inspect
import pydoc
import re
import textwrap
from contextlib import nullcontext

import matplotlib.pyplot as plt
import pytest
from helpers import make_units

import assuremodels as am
from assuremodels._tools.docs import calls_in

PUBLIC = [getattr(m, name) for m in (am, am.datasets) for name in m.__all__ if name != "datasets"]
PUBLIC = [item for item in PUBLIC if not (isinstance(item, type) and issubclass(item, Exception))]
CALLS = list(dict.fromkeys(call for item in PUBLIC for call in calls_in(item)))


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__qualname__)
def test_each_call_is_documented_and_its_example_runs(call):
    text, signature = call.__doc__, inspect.signature(call)
    assert isinstance(call, type) or "\nReturns\n-------\n" in text
    if call not in (
        am.Results,
        am.FittedPrior,
        am.Estimates,
        am.Simulation,
    ):  # which users never make
        listed = set(
            re.findall(r"\w+", " ".join(re.findall(r"^\S.*(?=\n    )", text, re.MULTILINE)))
        )
        assert set(signature.parameters) - {"self", "cls"} <= listed
        assert "numpy." not in str(signature) and "Union" not in str(signature)
    example = doctest.DocTestParser().get_doctest(text, {}, "example", None, None)
    doctest.DebugRunner().run(example)
    plt.close("all")
    assert len(example.examples) > 1


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__qualname__)
def test_help_shows_every_line_of_the_docstring_in_the_source(call):
    """Completing a docstring drops sections that it does not know, and replaces References."""
    written = ast.get_docstring(ast.parse(textwrap.dedent(inspect.getsource(call))).body[0])
    assert "\n\nExamples\n--------\n" in written  # without which it is not completed
    shown = call.__doc__.splitlines()
    assert [line for line in written.splitlines() if line not in shown] == []


def test_assure_is_shown_under_its_own_name_with_its_terms_and_options():
    text = pydoc.render_doc(am.assure, renderer=pydoc.plaintext)
    assert "assure(formula" in text and "from_formula" not in text
    model = am.assure("y ~ shrink(se)", make_units())
    words = [f"{term}(se" for term in am.rules.RULES]
    words += [f"{option}=" for option in am.procedures.posing.options_for(model._problem.family)]
    assert [word for word in words if word not in text] == []


def test_completion_offers_nothing_internal_and_nothing_that_raises():
    assert [n for n in dir(am) if inspect.ismodule(getattr(am, n))] == ["datasets"]
    assert dir(am.datasets) == am.datasets.__all__
    data = make_units(80)
    model = am.assure("y ~ shrink(se)", data)
    fits = [model.fit(), model.fit("plugin"), model.evaluate("naive")]
    fits += [am.assure("y ~ auto(se) | top=1, by=school", data).fit()]
    fits += [am.empirical_bayes("events ~ shrink() | cost=5", data, "robbins", "poisson").fit()]
    for item in [model, *fits, *(fit.prior for fit in fits if "prior" in dir(fit))]:
        assert all(hasattr(item, name) for name in dir(item))
    for fit in fits:
        for name in "welfare_curve", "cost_path", "by_group":
            with nullcontext() if name in dir(fit) else pytest.raises(ValueError):
                getattr(fit, name)(*[[0.1]] * (name == "cost_path"))
    assert ["by_group" in dir(fit) for fit in fits] == [False, False, False, True, False]
