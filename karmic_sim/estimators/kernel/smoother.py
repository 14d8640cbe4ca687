"""Local polynomial regression on plain arrays: from a grid where that is safe, else exactly."""

import numpy as np

from karmic_sim.estimators.kernel.exact import ExactSmoother
from karmic_sim.estimators.kernel.grid import Grid
from karmic_sim.estimators.kernel.spacing import lay_out
from karmic_sim.estimators.kernel.weights import Kernel


class Smoother:
    """The regression of a real `y` on finite `points` of shape (coordinates, rows), unclipped.

    The data alone decide where the grid is used, so a prediction never depends on the others.
    """

    def __init__(
        self,
        points: np.ndarray,
        y: np.ndarray,
        bandwidth: np.ndarray,
        kernel: Kernel,
        degree: int,
        *,
        exact: bool = False,
    ) -> None:
        self._exact = ExactSmoother(points, y, bandwidth, kernel, degree)
        axes = None if exact else lay_out(self._exact)
        self._grid = None if axes is None else Grid(self._exact, axes)

    def predict(self, queries: np.ndarray) -> np.ndarray:
        """The fit at each column of `queries`, which holds no NaN."""
        if self._grid is None:
            return self._exact.predict(queries)
        values = self._grid.predict(queries)
        rows = np.flatnonzero(np.isnan(values))
        if len(rows):
            values[rows] = self._exact.predict(queries[:, rows])
        return values
