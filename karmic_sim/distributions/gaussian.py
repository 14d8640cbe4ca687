"""The paper's Gaussian model."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import special

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.text import Words
from karmic_sim.distributions.bayes import BayesRule
from karmic_sim.distributions.logistic import LogisticLaw
from karmic_sim.metrics.base import Confusion


@dataclass(frozen=True)
class Gaussian(LogisticLaw):
    """P(Y=1) = prior, and X | Y is N(±μ/2, I) in `dim` dimensions with μ = separation·e₁.

    Its margin exponent is 1 at every threshold.

    Parameters
    ----------
    separation
        The distance between the means of the two classes, below 15.
    prior
        P(Y=1).
    dim
        The number of features. Only the first is informative.

    Examples
    --------
    >>> import karmic_sim as km
    >>> rule = km.Gaussian(separation=2.0).bayes_rule("accuracy")
    >>> round(rule.threshold, 3), round(rule.utility, 3)  # Φ(1)
    (0.5, 0.841)
    """

    title = "Gaussian"

    def words(self, varied: Collection[str]) -> Words:
        return Words("the Gaussian model", f"In it {self.model_in_words(varied)}.")

    def at(self, alpha: float, metric: object = None) -> "Gaussian":
        if alpha != 1:
            raise SpecificationError(
                f"Gaussian has alpha = 1 at every threshold, not {alpha:g}. "
                "Use GaussianMargin for other values."
            )
        return self

    def sample(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        labels = rng.random(n) < self.prior
        columns = rng.standard_normal((self.dim, n))
        first = columns[0]
        first += labels * self.separation
        first -= self.separation / 2
        return columns.T, labels

    def confusion(self, threshold: float | np.ndarray) -> Confusion:
        boundary, half = self.boundary(threshold), self.separation / 2
        return (
            self.prior * special.ndtr(half - boundary),
            (1 - self.prior) * special.ndtr(-half - boundary),
            self.prior * special.ndtr(boundary - half),
            (1 - self.prior) * special.ndtr(boundary + half),
        )

    def linear_shift(
        self, offset: np.ndarray, slope: float, noise: float, boundary: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        spread, half = math.hypot(slope, noise) or 1e-100, self.separation / 2
        tp, fp = (
            share * (special.ndtr((offset + slope * mean) / spread) - special.ndtr(mean - boundary))
            for share, mean in ((self.prior, half), (1 - self.prior, -half))
        )
        return tp, fp

    def linear_confusion(
        self, offset: float, slope: float, noise: float, bayes: BayesRule
    ) -> Confusion:
        spread = math.sqrt(2) * math.hypot(slope, noise) or 1e-100
        shift, prior = slope * self.separation / 2, self.prior
        positive, negative = (offset + shift) / spread, (offset - shift) / spread
        return (
            prior * math.erfc(-positive) / 2,
            (1 - prior) * math.erfc(-negative) / 2,
            prior * math.erfc(positive) / 2,
            (1 - prior) * math.erfc(negative) / 2,
        )
