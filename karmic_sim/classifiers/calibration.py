"""Whether held-out scores can be read as probabilities, which bisection assumes."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

LEVEL = 0.01


class Calibration(NamedTuple):
    """The range of scores that is furthest from calibrated, and how surprising that is."""

    low: float
    high: float
    mean_score: float
    positive_rate: float
    p_value: float

    @property
    def rejected(self) -> bool:
        return self.p_value < LEVEL

    def __str__(self) -> str:
        if not self.rejected:
            return f"no evidence against it (p = {self.p_value:.2g})"
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.1g}"
        return (
            f"scores from {self.low:.3g} to {self.high:.3g} average {self.mean_score:.3g}, but "
            f"{self.positive_rate:.1%} of those rows are positive ({p_value})"
        )


def check_calibration(
    scores: np.ndarray, labels: np.ndarray, n_fitted: int, weights: np.ndarray | None = None
) -> Calibration:
    """Kuiper's test on the running sum of label − score, in order of score.

    For calibrated scores that sum is a Brownian motion, whose range passes x with probability
    below 8(1 − Φ(x)). A right model that was estimated on `n_fitted` rows errs as much as the sum's
    own noise, so the variance is widened by that share. The test is conservative.
    """
    weights = np.ones(len(scores)) if weights is None else weights / weights.mean()
    values, position = np.unique(scores, return_inverse=True)
    counts, positives = np.bincount(position, weights), np.bincount(position, weights * labels)
    running = np.append(0.0, np.cumsum(positives - counts * values))
    first, last = sorted((int(running.argmin()), int(running.argmax())))
    span = abs(running[last] - running[first])
    worst = slice(first, last) if first < last else slice(None)

    # The added row's worth keeps one surprise among scores near 0 or 1 from deciding the test.
    variance = (float(weights**2 * scores @ (1 - scores)) + 1) * (1 + len(scores) / n_fitted)
    rows = counts[worst].sum()
    return Calibration(
        low=float(values[worst][0]),
        high=float(values[worst][-1]),
        mean_score=float(values[worst] @ counts[worst] / rows),
        positive_rate=float(positives[worst].sum() / rows),
        p_value=min(1.0, 8 * float(special.ndtr(-span / math.sqrt(variance)))),
    )
