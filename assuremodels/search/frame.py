"""Coordinates in which a step of one moves thresholds by about one standard error."""

from dataclasses import dataclass

import numpy as np

from assuremodels.data import Floats

_LEVERAGE = 5.0  # caps a unit's speed at this multiple of the typical, so that none sets the scale
_RANK = 1e-9  # directions that move thresholds less than this, relatively, are left out
_CHUNK = 8192  # rows factorised at a time, which keeps the work in cache


@dataclass(frozen=True)
class Frame:
    """Coordinates for a search: an orthonormal basis for the ways parameters move thresholds.

    A step s changes the parameters by `basis @ s` and the thresholds by `s @ columns`. Its length
    is the norm of that change in thresholds, with each unit's multiplied by its `metric`. So a
    search does not depend on the covariates' units or on how correlated they are.
    """

    basis: Floats
    columns: Floats
    metric: Floats

    @classmethod
    def of(cls, jacobian: Floats, metric: Floats, compass: Floats | None = None) -> "Frame":
        """Orthonormal coordinates for a search, so that the covariates' scales cannot affect it.

        `jacobian` holds the thresholds' derivatives, parameters by units. `metric` is about one
        over each unit's standard error, so that a step of length one moves thresholds by one
        standard error in root mean square. Directions that move no threshold are dropped.

        An orthonormal basis is unique only up to rotation. `compass`, a number from -1 to 1 for
        each unit, fixes that: the axes are the eigenvectors of the basis's cross products weighted
        by it. They are then the same however the parameters are coded and the rows ordered, and
        they separate groups that share no parameter.
        """
        metric = metric / np.sqrt(len(metric))
        chunks = [slice(start, start + _CHUNK) for start in range(0, len(metric), _CHUNK)]
        parts = [np.linalg.qr((jacobian[:, c] * metric[c]).T, mode="r") for c in chunks]
        triangle = np.concatenate(parts)
        lengths = np.linalg.norm(triangle, axis=0)
        inverse = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        _, singular, right = np.linalg.svd(triangle * inverse, full_matrices=False)
        kept = singular > _RANK
        basis = inverse[:, None] * right[kept].T / singular[kept]
        if compass is not None and kept.sum() > 1:
            gram, direction = 0.0, 0.0
            for c in chunks:
                unit = basis.T @ jacobian[:, c] * metric[c]
                gram, direction = (
                    gram + (unit * compass[c]) @ unit.T,
                    direction + unit @ (2 + compass[c]),
                )
            axes = np.linalg.eigh(gram)[1]
            basis = basis @ (axes * np.where(direction @ axes < 0, -1, 1))
        return cls(basis, np.ascontiguousarray(basis.T @ jacobian), metric)

    def project(self, change: Floats) -> Floats:
        """The step that is nearest, by weighted least squares, to this `change` in thresholds.

        It expresses thresholds that are wanted, such as those of a starting rule, in the search's
        coordinates.
        """
        return self.columns @ (change * self.metric**2)


def tempered(speed: Floats, noise: Floats, typical: float = 0.0) -> Floats:
    """Each unit's weight in measuring the length of a search's step: its `metric` in a `Frame`.

    It is 1 / noise, reduced for units whose thresholds move unusually fast. `speed` is how far each
    threshold moves with a parameter. Relative to `noise`, it is capped at `_LEVERAGE` times the
    median, or times `typical` if that is greater. Otherwise a few extreme units would set the scale
    of a step, which would then hardly move the other thresholds.
    """
    relative = np.abs(speed) / noise
    moving = relative[relative > 0]
    cap = _LEVERAGE * max(float(np.median(moving)), typical) if len(moving) else 1.0
    return cap / np.maximum(relative, cap) / noise
