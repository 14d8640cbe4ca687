"""Laws of η with closed-form confusion matrices, on which a metric's shape is tried."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from karmic_sim.metrics.base import Confusion

THRESHOLDS = special.expit(np.linspace(-12, 12, 481))


@dataclass(frozen=True)
class BetaMixture:
    """η is drawn from Beta(a, b), with the shapes (a, b) chosen by `weights`."""

    weights: tuple[float, ...]
    shapes: tuple[tuple[float, float], ...]

    @classmethod
    def random(cls, rng: np.random.Generator) -> "BetaMixture":
        """Three to six groups, from broad to sharp: gaps between groups are what make two peaks."""
        count = int(rng.integers(3, 7))
        means, sharpness = rng.uniform(0.05, 0.98, count) ** 2, np.exp(rng.uniform(3, 8, count))
        shapes = (sharpness * np.array([means, 1 - means])).T.round(2)
        weights = rng.dirichlet(np.ones(count))
        return cls(tuple(weights.tolist()), tuple((a, b) for a, b in shapes.tolist()))

    def confusion(self, threshold: Any) -> Confusion:
        """The confusion matrix of the rule η > threshold."""
        a, b = np.transpose(self.shapes)
        at = np.asarray(threshold)[..., None]
        positive, negative = self.weights * a / (a + b), self.weights * b / (a + b)
        return (
            special.betainc(b, a + 1, 1 - at) @ positive,
            special.betainc(b + 1, a, 1 - at) @ negative,
            special.betainc(a + 1, b, at) @ positive,
            special.betainc(a, b + 1, at) @ negative,
        )

    def __str__(self) -> str:
        parts = zip(self.weights, self.shapes, strict=True)
        return "η ~ " + " + ".join(f"{w:.3g}·Beta({a:g}, {b:g})" for w, (a, b) in parts)
