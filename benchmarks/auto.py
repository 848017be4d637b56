"""auto(se) beside every other method.

python benchmarks/auto.py regret [--cache FILE]
"""

from assuremodels.procedures import Method

BY_CLASS = {
    "shrink": ["assure", "stable", "cb", "plugin", "sure", "naive", "p<0.05"],
    "close": ["assure", "stable", "plugin", "sure"],
    "tstat": ["assure", "stable"],
    "cutoff": ["assure", "stable"],
    "ensemble": ["assure", "stable"],
}
BY_CLASS["shrink"] += ["npmle", "close-gauss", "close-npmle", "robbins"]
RUNS = {150: 24, 2_000: 6}


def rivals(model_of):
    """What each released method selects, where it applies."""
    selections = {}
    for rule, names in BY_CLASS.items():
        try:
            problem = model_of(rule)._problem
        except ValueError:
            continue
        for name in names:
            try:
                method = Method.named(name, problem.family)
                selections[f"{name}, {rule}"] = method.build(problem).fit().selected
            except ValueError:
                continue
    return selections
