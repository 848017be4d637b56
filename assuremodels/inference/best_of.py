"""The welfare of the best of several fits, which allows for its having been chosen."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from assuremodels.inference.analysis import Analysis
from assuremodels.inference.welfare import WelfareEstimate

_PAIRS = 20  # of halves on which to choose again: more than for refits, as no fit is repeated


def best_among(candidates: Mapping[str, Analysis]) -> str:
    """The label of the candidate with the highest estimated welfare, which is then adjusted.

    The highest of several estimates is biased upward. So the choice is made again on halves, and
    each unit takes its *correction* (what its posterior payoff needs to allow for errors in the
    prior) from the candidates that win on halves without it, moved to the winner's posterior mean.
    The winner's stored figures get that welfare if it is lower, and the list of candidates.
    """
    label = max(candidates, key=lambda name: candidates[name].welfare.value)
    best, every = candidates[label], [each.welfare for each in candidates.values()]
    best.figures.candidates = [
        (name, round(each.selected.sum()), each.value, each.se)
        for name, each in zip(candidates, every, strict=True)
    ]
    own, variance, share = best.welfare, best.variance, best.averages.share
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
            other.variance.posterior.surplus - variance.posterior.surplus,
        )
        corrections += chance * [other.variance.corrections(parts) + gap * parts[2], parts[2]]
    chosen = WelfareEstimate.of(variance, own.selected, corrections, own.extra_se)
    if chosen.value < own.value:  # choosing the best can only have biased it upward
        best.figures.welfare = replace(own, value=chosen.value, se=chosen.se, parts=chosen.parts)
    return label
