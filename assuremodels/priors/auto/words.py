"""Sentences for the summary on what `auto`'s prior found. Nothing here affects a selection."""

from itertools import chain, compress

import numpy as np

from assuremodels.data import Floats, Labels, listing
from assuremodels.priors.auto.additive import Trend
from assuremodels.priors.auto.effects import Curve
from assuremodels.priors.auto.mixture import Mixture

_SURE = 0.9  # the chance from which something counts as found
_NO_POWER = 1e-3  # a power of the noise that is smaller than this was held at zero
_SLIGHT = 0.4  # prior standard deviations, or logs of one: a smaller change goes unmentioned
_TURN = 0.3  # of a curve's range: a smaller reversal leaves it rising or falling
_DIP = 0.7  # of the lower peak: how far the density must fall between two of them
_SKEWED, _HEAVY, _LIGHT = 0.6, 1.0, -0.6  # the skewness and excess kurtoses that are mentioned
_NAMED = 4  # the most covariates of no effect that are listed by name
_INNER = (0.15, 0.85)  # of the knots: about the central 90% of the units
_MANY = 0.4  # the expected share of means at the cost, from which it is mentioned
# For estimates from rows, by the name of the conjugate prior.
NOISE = {
    "beta": "Their noise is read as a proportion's.",
    "gamma": "Their noise is read as skewed, like a count's.",
    "beta prime": "Their noise is read as skewed, like that of earnings.",
}


def atom(share: float, labels: Labels) -> str:
    """A sentence on the `share` of true means exactly at the cost, unless it is small."""
    text = (
        f"About {share:.0%} of the means may be exactly {labels.cost}; what follows is of the rest."
    )
    return text * (share > _MANY)


def _direction(values: Floats) -> int:
    """1 if a curve's `values` mainly rise, -1 if they mainly fall, and 0 if they do both.

    The summary uses it to say which way a fitted effect goes. A small reversal is ignored.
    """
    falls = np.max(np.maximum.accumulate(values) - values)
    rises = np.max(values - np.minimum.accumulate(values))
    return int(np.sign(rises - falls)) * bool(min(rises, falls) < _TURN * max(rises, falls))


def _inner(values: Floats) -> Floats:
    """A curve's values at its inner knots, which span about the central 90% of the units.

    The summary describes a curve by these alone, so that its poorly estimated ends do not decide
    the wording.
    """
    first, last = np.rint(np.multiply(_INNER, len(values) - 1)).astype(int)
    return values[first : last + 1]


def by_scale(
    mixture: Mixture,
    trends: tuple[Trend, Trend],
    log_noise: Curve,
    slope_variance: float,
    labels: Labels,
) -> str:
    """A sentence on whether the true means, and their spread, rise or fall with the scale.

    `trends` are the centre and the log spread. The mixture may also follow a power of the noise,
    which gives its mean a slope in `log_noise` whose variance is `slope_variance`. A link is
    reported only if it is both nearly certain and large enough to matter.
    """
    level, logs = (trend.level + trend.curves[0].values for trend in trends)
    location, variance = mixture.about(level, np.exp(logs), log_noise.values)
    means = mixture.chances @ location
    sizes = np.sqrt(mixture.chances @ (variance + (location - means) ** 2))
    follows_noise = mixture.chances @ (np.abs(mixture.powers) > _NO_POWER) > _SURE
    slope = mixture.chances @ (mixture.places * mixture.powers) * np.exp(trends[1].level)
    directions = []
    for values, trend, shown in zip(
        (means / np.median(sizes), np.log(sizes)),
        trends,
        (follows_noise and slope**2 > 4 * slope_variance, follows_noise),
        strict=True,
    ):
        clear = (shown or trend.curves[0].chance > _SURE) and np.ptp(_inner(values)) > _SLIGHT
        directions.append(_direction(_inner(values)) if clear else 2)
    if directions == [2, 2]:
        return f"The true means show no clear link with {labels.scale}."
    first = ("vary with", "rise with", "show no clear trend in", "fall with")[directions[0]]
    second = ("varies with", "grows with", "shows no clear trend in", "shrinks with")[directions[1]]
    return f"The true means {first} {labels.scale}, and their spread {second} it."


def shape(mixture: Mixture, spread: float, normal: float, link: str) -> str:
    """A sentence on the peaks, skewness and tails of the true means about their centre.

    `normal` is the posterior chance that one component is enough, `spread` is the typical unit's,
    and `link` names the scale if it is not the means' own.
    """
    if normal > 1 - _SURE:
        return "Nothing shows that the means have heavy tails or several peaks."
    chances, variances = mixture.chances, mixture.variances
    places = mixture.places + mixture.offsets / spread
    gaps = places - chances @ places
    total = chances @ (gaps**2 + variances)
    skew = chances @ (gaps**3 + 3 * gaps * variances) / total**1.5
    excess = chances @ (gaps**4 + 6 * gaps**2 * variances + 3 * variances**2) / total**2 - 3
    points = np.linspace(-6, 6, 601)[:, None] * np.sqrt(total)
    density = np.exp(-0.5 * (points - gaps) ** 2 / variances) / np.sqrt(variances) @ chances
    lower_peak = np.minimum(
        np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
    )
    dips = (density < _DIP * lower_peak) & (lower_peak > 0.01 * density.max())
    peaks = 1 + int(np.sum(dips[1:] & ~dips[:-1]))
    traits = [f"{peaks} peaks" if peaks > 1 else "one peak"]
    if abs(skew) > _SKEWED:
        traits.append(f"a long {'upper' if skew > 0 else 'lower'} tail")
    elif peaks == 1 and not _LIGHT < excess < _HEAVY:
        traits.append("heavy tails" if excess > 0 else "light tails")
    return f"The means{link and f', in {link},'} have {' and '.join(traits)}."


def by_covariates(centre: Trend, spread: Trend, labels: Labels) -> str:
    """Sentences on which covariates matter for the centre and the spread, and which do not."""

    def name(curve: Curve) -> str:
        """A curve's variables by name, with (+) or (-) if it is a lone monotone one.

        It is how the summary lists an effect that matters. "Lone" means that no other curve has the
        same name.
        """
        own = curve.variable.name(labels)
        if curve.by is not None:
            return " times ".join(sorted([own, curve.by.name(labels)]))
        alone = curve.variable.keys is None and names.count(own) == 1
        direction = _direction(_inner(curve.values)) if alone else 0
        return own + ("", " (+)", " (-)")[direction]

    def given(trend: Trend) -> list[Curve]:
        """The trend's curves other than the scale's own, the largest first.

        They are the effects of covariates, the cost and interactions, which the summary may name.
        The standard error's effect has a sentence of its own.
        """
        curves = (c for c in trend.curves if c.by or c.variable.source in ("x", "cost"))
        return sorted(curves, key=lambda curve: -curve.spread)

    def found(trend: Trend) -> list[Curve]:
        """The curves that are nearly sure to be needed, adding up an interaction's two orders.

        These are the effects that the summary reports. An interaction is fitted twice, as a curve
        in each variable times a line in the other, and the two share its posterior chance.
        """
        curves = given(trend)
        twins = ([o for o in curves if {o.variable, o.by} == {c.variable, c.by}] for c in curves)
        sure = (sum(twin.chance for twin in each) > _SURE for each in twins)
        return list(compress(curves, sure))

    names = [curve.variable.name(labels) for curve in given(centre) if curve.by is None]
    leads = {"Covariates that matter": found(centre), "For the spread": found(spread)}
    sentences = [
        f"{lead}: {listing(dict.fromkeys(map(name, curves)))}."
        for lead, curves in leads.items()
        if curves
    ]
    used = {v.name(labels) for c in chain(*leads.values()) for v in (c.variable, c.by) if v}
    if rest := [
        name for name in dict.fromkeys(names) if not (name in used or {*name.split(":")} <= used)
    ]:
        sentences.append(f"No clear effect: {listing(rest, _NAMED)}.")
    return " ".join(sentences)
