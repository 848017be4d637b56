"""Complete the public docstrings with what many of them share, so that it is written once.

That is the common parameters, the lines that an example needs before it, and the references.
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

_PARAMETERS = {
    "*others": 'More rules: other results on the same rows, or names such as ``"auto"``, '
    '``"stable"``, ``"npmle"``, ``"close-gauss"`` and ``"p<0.01"``.',
    "**named": "More rules, or lists with a boolean for each row, under labels of your own.",
    "alpha": "The chance that an interval misses: 0.05 gives 95% intervals.",
    "ax": "The matplotlib axes to draw on. By default there is a new figure.",
    "digits": "Significant digits in each figure.",
    "param": "A parameter, by its name or its place.",
    "values": "The parameter's values. By default, a range around the fit.",
    "costs": "The costs to try. By default they span the estimates.",
    "path": "The file.",
    "r_matrix": 'The restrictions: text such as ``"x = 0"``, or a matrix.',
    "params": "The rule's parameters, in the order of `exog_names` or labelled by them.",
    "bandwidth": "h in (2.6). By default, 1 / sqrt(2 log n).",
    "seed": "The seed of the random draws.",
}
# What each name in an example stands for. Later ones use earlier ones.
_NAMES = {
    "tracts": "am.datasets.simulated_tracts(300)",
    "model": 'am.assure("estimate ~ shrink(se) | cost=0.361", tracts)',
    "results": "model.fit()",
    "prior": 'am.npmle(tracts["estimate"], tracts["se"])',
    "simulation": 'am.simulate(tracts["true_mean"], tracts["se"], 0.361, runs=5)',
    "pupils": "am.datasets.simulated_pupils(100)",
    "effects": 'am.estimates("score ~ lag", pupils, "teacher", block="classroom")',
}
_PAPER = (
    "Chen, Lei, Sudijono, Sun and Xie (2025). Compound selection decisions: an almost SURE "
    "approach."
)
# By a word that shows that a docstring draws on them.
_WORKS = {
    "Armstrong": "Armstrong, Kolesar and Plagborg-Moller (2022). Robust empirical Bayes confidence "
    "intervals. Econometrica 90(6).",
    'nonparametric maximum likelihood|npmle"': "Kiefer and Wolfowitz (1956). Consistency of the "
    "maximum likelihood estimator in the presence of infinitely many incidental parameters. Annals "
    "of Mathematical Statistics 27(4).",
    "CLOSE": "Chen (2025). Empirical Bayes when estimation precision predicts parameters.",
}
_HEADING = re.compile(r"\n\n(\w+)\n-{3,}\n")
_ORDER = ("Parameters", "Returns", "Raises", "Attributes", "Notes", "References", "Examples")


def _wrapped(text: str, indent: str) -> str:
    """`text` as an indented paragraph of a docstring's width."""
    return textwrap.fill(text, 88, initial_indent=indent, subsequent_indent=indent)


def _with_setup(example: str) -> str:
    """A docstring's example, preceded by the import and the lines that define the names it uses."""
    for name, value in reversed(_NAMES.items()):
        if re.search(rf"(?<![\w.\"]){name}\b(?!\")", example) and f">>> {name} =" not in example:
            example = f">>> {name} = {value}\n{example}"
    return f">>> import assuremodels as am\n{example}"


def _completed(item: Any) -> str:
    """The numpydoc docstring of `item`, with the shared parts filled in.

    Those are the common parameters that its signature has and its text lacks, the References, and
    the example's first lines. Sections are put in `_ORDER`, and any other is dropped.
    """
    summary, *rest = _HEADING.split(text := inspect.cleandoc(item.__doc__))
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    names = [re.split("[:=]", str(each))[0] for each in inspect.signature(item).parameters.values()]
    entries = re.findall(r"^\S.*(?:\n .*)*", sections.get("Parameters", ""), re.MULTILINE)
    listed = [name for entry in entries for name in entry.partition("\n")[0].split(", ")]
    shared = (name for name in names if name in _PARAMETERS and name not in listed)
    entries += [f"{name}\n{_wrapped(_PARAMETERS[name], '    ')}" for name in shared]
    entries.sort(key=lambda entry: names.index(re.split("[,\n]", entry)[0]))
    works = [_PAPER, *(work for word, work in _WORKS.items() if re.search(word, text))]
    sections |= {"Parameters": "\n".join(entries), "Examples": _with_setup(sections["Examples"])}
    sections["References"] = "\n\n".join(_wrapped(work, "") for work in works)
    parts = (f"{k}\n{'-' * len(k)}\n{sections[k]}" for k in _ORDER if sections.get(k))
    return "\n\n".join([summary, *parts]) + "\n"


def calls_in(item: Any) -> Iterator[Any]:
    """Yield `item` and, if it is a class, the public methods that this package gives it."""
    yield item
    for base in item.__mro__ if isinstance(item, type) else ():
        for name, member in vars(base).items():
            function = getattr(member, "__func__", member)
            ours = inspect.isfunction(function) and function.__module__.startswith("assuremodels")
            if ours and not name.startswith("_"):
                yield function


def complete(*items: Any) -> None:
    """Complete, in place, each docstring with an example among `items` and their public methods."""
    for call in dict.fromkeys(call for item in items for call in calls_in(item)):
        if re.search(r"Examples\n *-+\n", call.__doc__ or ""):
            call.__doc__ = _completed(call)
