"""What a fitted prior found, in words."""

from itertools import compress

import numpy as np

from assuremodels.data import Floats, Labels, listing
from assuremodels.priors.auto.additive import Trend
from assuremodels.priors.auto.effects import Curve
from assuremodels.priors.auto.mixture import Mixture

_SURE = 0.8  # the chance from which something counts as found
_SLIGHT = 0.4  # prior standard deviations, or logs of one: a smaller change goes unmentioned
_TURN = 0.3  # of a curve's range: a smaller reversal leaves it rising or falling
_DIP = 0.7  # of the lower peak: how far the density must fall between two of them
_SKEWED, _HEAVY, _LIGHT = 0.6, 1.0, -0.6  # skewness, and excess kurtosis
_NAMED = 4  # the most covariates of no effect
_INNER = (0.15, 0.85)  # of the knots: about the central 90% of the units


def _course(values: Floats) -> int:
    """1 if they rise, -1 if they fall, and 0 if they do both."""
    falls = np.max(np.maximum.accumulate(values) - values)
    rises = np.max(values - np.minimum.accumulate(values))
    return int(np.sign(rises - falls)) * bool(min(rises, falls) < _TURN * max(rises, falls))


def _inner(values: Floats) -> Floats:
    first, last = np.rint(np.multiply(_INNER, len(values) - 1)).astype(int)
    return values[first : last + 1]


def by_scale(
    mixture: Mixture, centre: Trend, spread: Trend, lean: Curve | None, labels: Labels
) -> str:
    """How the means' level and spread follow the standard error."""
    if lean is None:
        return ""
    level, logs = (trend.level + trend.curves[0].values for trend in (centre, spread))
    location, variance = mixture.about(level, np.exp(logs), lean.values)
    means = mixture.chances @ location
    sizes = np.sqrt(mixture.chances @ (variance + (location - means) ** 2))
    curves = (
        (means / np.median(sizes), "change", ("vary", "rise", "fall")),
        (np.log(sizes), "changes", ("varies", "grows", "shrinks")),
    )
    verbs = [
        named[_course(_inner(values))] if np.ptp(_inner(values)) > _SLIGHT else f"barely {verb}"
        for values, verb, named in curves
    ]
    return f"The true means {verbs[0]} with {labels.scale}, and their spread {verbs[1]}."


def shape(mixture: Mixture, spread: float, normal: float, linked: bool) -> str:
    """Their peaks, skew and tails about that level."""
    if normal > 1 - _SURE:
        return "Nothing shows that their tails are heavy, or that they have several peaks."
    chances, variances = mixture.chances, mixture.variances
    places = mixture.places + mixture.offsets / spread
    gaps = places - chances @ places
    total = chances @ (gaps**2 + variances)
    skew = chances @ (gaps**3 + 3 * gaps * variances) / total**1.5
    excess = chances @ (gaps**4 + 6 * gaps**2 * variances + 3 * variances**2) / total**2 - 3
    points = np.linspace(-6, 6, 601)[:, None] * np.sqrt(total)
    density = np.exp(-0.5 * (points - gaps) ** 2 / variances) / np.sqrt(variances) @ chances
    walls = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    dips = (density < _DIP * walls) & (walls > 0.01 * density.max())
    peaks = 1 + int(np.sum(dips[1:] & ~dips[:-1]))
    traits = [f"{peaks} peaks" if peaks > 1 else "one peak"]
    if abs(skew) > _SKEWED:
        traits.append(f"a long {'upper' if skew > 0 else 'lower'} tail")
    elif peaks == 1 and not _LIGHT < excess < _HEAVY:
        traits.append("heavy tails" if excess > 0 else "light tails")
    return f"{'On a log scale they' if linked else 'They'} have {' and '.join(traits)}."


def by_covariates(centre: Trend, spread: Trend, labels: Labels) -> str:
    """Which covariates matter, the greatest first."""

    def name(curve: Curve) -> str:
        own = curve.variable.name(labels)
        if curve.by is not None:
            return " times ".join(sorted([own, curve.by.name(labels)]))
        course = 0 if curve.variable.cuts is not None else _course(_inner(curve.values))
        return own + ("", " (+)", " (-)")[course]

    def given(trend: Trend) -> list[Curve]:
        curves = (c for c in trend.curves if c.by or c.variable.source != "scale")
        return sorted(curves, key=lambda curve: -curve.spread)

    def found(trend: Trend) -> list[Curve]:
        """An interaction may be there twice, once in each order."""
        curves = given(trend)
        twins = ([o for o in curves if {o.variable, o.by} == {c.variable, c.by}] for c in curves)
        sure = (sum(twin.chance for twin in each) > _SURE for each in twins)
        return list(compress(curves, sure))

    sentences = [
        f"{lead}: {listing(dict.fromkeys(map(name, found(trend))))}."
        for lead, trend in (("Covariates that matter", centre), ("For the spread", spread))
        if found(trend)
    ]
    used = {v.name(labels) for c in found(centre) + found(spread) for v in (c.variable, c.by) if v}
    names = (curve.variable.name(labels) for curve in given(centre) if curve.by is None)
    if rest := [name for name in dict.fromkeys(names) if name not in used]:
        sentences.append(f"No clear effect: {listing(rest, _NAMED)}.")
    return " ".join(sentences)
