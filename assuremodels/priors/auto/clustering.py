"""How much less the units say of an effect when the residuals in a cluster move together."""

from typing import Any

import numpy as np
import scipy

from assuremodels.data import Floats, Ints


class Clustering:
    """Moulton's factor for any coefficient, with one `correlation` for all pairs in a cluster."""

    def __init__(self, cluster: Ints, scores: Floats, information: Floats) -> None:
        """Estimate the correlation from products of `scores` within each `cluster`.

        Units whose residuals move together say less about a covariate's effect than independent
        ones, and this correlation sets the discount. A score is the slope of a unit's
        log-likelihood in its fitted value. Units are weighted by the roots of their `information`,
        and `sizes` are the clusters' sums of those roots.
        """
        root, rows = np.sqrt(information), np.arange(len(cluster))
        self._members = scipy.sparse.csr_array((root, (cluster, rows)))
        squares, totals = scores @ scores, np.bincount(cluster, scores)
        self.sizes = self.totals(np.ones(len(cluster)))
        pairs = self.sizes @ self.sizes / information.sum() - 1
        excess = totals @ totals - squares
        self.correlation = (
            float(np.clip(excess / (pairs * squares), 0, 1)) if pairs * squares > 0 else 0.0
        )

    def totals(self, columns: Any) -> Any:
        """Each cluster's sums of `columns`, weighting units by the root of their information.

        The squares of these sums show how far a regressor is constant within clusters, which
        `inflation` needs for Moulton's factor.
        """
        return self._members @ columns

    def inflation(self, squares: Floats, information: Floats) -> Floats:
        """The factor, at least 1, by which clustering raises each coefficient's variance.

        The evidence for an effect is divided by it, so that correlated units do not count as
        independent. `information` is the coefficient's under independence, and `squares` is the sum
        over clusters of the squared `totals` of its column.
        """
        ratio = np.divide(
            squares, information, out=np.ones(len(information)), where=information > 0
        )
        return np.maximum(1 + self.correlation * (ratio - 1), 1.0)
