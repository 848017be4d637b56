"""The welfare of the best of several fits, which allows for its having been chosen."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from assuremodels.inference.analysis import Analysis
from assuremodels.inference.welfare import WelfareEstimate

_PAIRS = 20  # of halves, on each of which the choice is made again. No fit is repeated.


def best_among(candidates: Mapping[str, Analysis]) -> str:
    """The one of greatest estimated welfare, whose findings then allow for the choice.

    The winner's correction was lucky. So each unit takes its correction from the candidates that
    win on halves without it, moved to the winner's posterior mean.
    """
    label = max(candidates, key=lambda name: candidates[name].welfare.value)
    best, every = candidates[label], [each.welfare for each in candidates.values()]
    best.figures.candidates = [
        (name, round(each.selected.sum()), each.value, each.se)
        for name, each in zip(candidates, every, strict=True)
    ]
    own, errors, share = best.welfare, best.variance, best.averages.share
    if len(every) == 1 or not own.selected.any() or own.selected.all():
        return label
    summands = np.array([share * each.summands for each in every])
    wins = np.zeros(summands.shape)
    for pair in range(_PAIRS):
        for half in (first := best.halves.sides(pair) > 0), ~first:
            wins[np.argmax(summands[:, half].sum(axis=1))] += ~half / _PAIRS
    corrections = np.zeros((2, len(share)))
    for chance, other in zip(wins, candidates.values(), strict=True):
        parts, gap = (
            other.welfare.parts,
            other.variance.posterior.surplus - errors.posterior.surplus,
        )
        corrections += chance * [other.variance.corrections(parts) + gap * parts[2], parts[2]]
    chosen = WelfareEstimate.of(errors, own.selected, corrections, own.extra_se)
    if chosen.value < own.value:  # a choice can only have flattered it
        best.figures.welfare = replace(own, value=chosen.value, se=chosen.se, parts=chosen.parts)
    return label
