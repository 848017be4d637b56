"""How much less the units say of an effect when the residuals in a cluster move together."""

from typing import Any

import numpy as np
import scipy

from assuremodels.data import Floats, Ints


class Clustering:
    """With one `correlation` for all pairs in a cluster, as in Moulton's factor."""

    def __init__(self, cluster: Ints, scores: Floats, information: Floats) -> None:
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
        """Each cluster's sums of some columns, each unit's times the root of its information."""
        return self._members @ columns

    def inflation(self, squares: Floats, known: Floats) -> Floats:
        """For coefficients with this information, and these summed squares of their `totals`."""
        ratio = np.divide(squares, known, out=np.ones(len(known)), where=known > 0)
        return np.maximum(1 + self.correlation * (ratio - 1), 1.0)
