"""Coordinates in which a step of one moves thresholds by about one standard error."""

from dataclasses import dataclass

import numpy as np

from assuremodels.data import Floats

_LEVERAGE = 5.0  # no unit counts for more than this many times the typical one
_RANK = 1e-9  # directions that move thresholds less than this, relatively, are left out
_CHUNK = 8192  # rows factorised at a time, which keeps the work in cache


@dataclass(frozen=True)
class Frame:
    """An orthonormal basis for the ways in which parameters move thresholds.

    A step s changes the parameters by `basis @ s` and the thresholds by `s @ columns`.
    """

    basis: Floats
    columns: Floats
    metric: Floats

    @classmethod
    def of(cls, jacobian: Floats, metric: Floats, compass: Floats | None = None) -> "Frame":
        """Orthonormalise the rows of `jacobian`, each unit scaled by its `metric`.

        With a `compass`, a number for each unit, the axes are those that diagonalise it. They are
        then the same however the parameters are coded and the rows ordered, and they separate
        groups that share no parameter.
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
            gram, lean = 0.0, 0.0
            for c in chunks:
                unit = basis.T @ jacobian[:, c] * metric[c]
                gram, lean = gram + (unit * compass[c]) @ unit.T, lean + unit @ (2 + compass[c])
            axes = np.linalg.eigh(gram)[1]
            basis = basis @ (axes * np.where(lean @ axes < 0, -1, 1))
        return cls(basis, np.ascontiguousarray(basis.T @ jacobian), metric)

    def project(self, change: Floats) -> Floats:
        """The step whose change in thresholds is nearest to `change`."""
        return self.columns @ (change * self.metric**2)


def tempered(speed: Floats, noise: Floats, typical: float = 0.0) -> Floats:
    """The metric 1 / noise, reduced for units whose thresholds move far faster than most.

    The typical speed, in units of noise, is the median but no less than `typical`.
    """
    relative = np.abs(speed) / noise
    moving = relative[relative > 0]
    cap = _LEVERAGE * max(float(np.median(moving)), typical) if len(moving) else 1.0
    return cap / np.maximum(relative, cap) / noise
