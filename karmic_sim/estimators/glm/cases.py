"""The rows of a likelihood: each of one class, with a weight and an offset."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from karmic_sim.estimators.glm.losses import LOG_LIKELIHOODS, Derivatives
from karmic_sim.formulas.formula import ModelData


@dataclass
class Cases:
    """A row of the data that counts successes and failures is one case of each class."""

    matrix: np.ndarray
    labels: np.ndarray
    link: str
    weights: np.ndarray | None = None
    """All are positive; None stands for 1."""
    offset: np.ndarray | None = None

    @classmethod
    def of(cls, data: ModelData, link: str) -> "Cases":
        if data.weights is None or (data.labels.dtype == bool and data.weights.all()):
            return cls(data.matrix, data.labels, link, data.weights, data.offset)
        counts = np.stack([1.0 - data.labels, data.labels], axis=1) * data.weights[:, None]
        rows, classes = np.nonzero(counts)
        offset = None if data.offset is None else data.offset[rows]
        return cls(data.matrix[rows], classes == 1, link, counts[rows, classes], offset)

    @cached_property
    def signs(self) -> np.ndarray:
        return np.where(self.labels, 1.0, -1.0)

    def with_mean_weight_one(self) -> "Cases":
        """The same maximum of the likelihood, whatever the weights' unit."""
        if self.weights is None:
            return self
        return replace(self, weights=self.weights / self.weights.mean())

    def predictor(self, params: np.ndarray) -> np.ndarray:
        return self.matrix @ params if self.offset is None else self.matrix @ params + self.offset

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else self.weights * values

    def derivatives(self, index: np.ndarray) -> Derivatives:
        height, slope, curvature = LOG_LIKELIHOODS[self.link](index, self.signs)
        return self.weighted(height), self.weighted(slope), self.weighted(curvature)
