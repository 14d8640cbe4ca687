"""The measures and curves of a linear fit by quadrature, where its index has a smooth density."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from karmic_sim.base.links import LINKS, Link
from karmic_sim.distributions.integrals.panels import gauss_panels
from karmic_sim.distributions.integrals.performance import NEAR, RARE, ScoreLaw

ORDER = 10
LINK_EDGES = np.array([-36.0, -16, -8, -4, -2, 0, 2, 4, 8, 16, 36])
"""Values of an index between which any link is nearly a polynomial."""


class IndexLaw(NamedTuple):
    """The joint law of the label and a standardised index z."""

    densities: Callable[[np.ndarray], np.ndarray]
    """Of z with Y=1 and with Y=0, as two rows."""
    edges: np.ndarray
    """Edges of panels that cover the law, on each of which a density is nearly a polynomial."""


class SmoothScoreLaw(ScoreLaw):
    """The law of the estimate link⁻¹(offset + spread·z), on Gauss-Legendre panels in z."""

    def __init__(self, law: IndexLaw, link: Link, offset: float, spread: float) -> None:
        self._law, self._link, self._offset, self._spread = law, link, offset, spread
        turns = (LINK_EDGES - offset) / spread
        self._edges = np.concatenate([law.edges, turns[np.abs(turns) < law.edges.max()]])
        self._edges.sort()
        self._z, weights = gauss_panels(self._edges, ORDER)
        super().__init__(
            link.to_log_odds(offset + spread * self._z), law.densities(self._z) * weights
        )

    def calibration_intercept(self) -> float:
        """Shifted, a steep fit turns between other panels' edges, so panels are added there."""
        if self._link is LINKS["logit"] and self._spread < 2:
            return self._shift
        scores, centre = self, 0.0
        for _ in range(20):
            if not abs(scores._shift - centre) > 0.5:
                break
            centre = scores._shift
            scores = scores._split_at(np.interp(LINK_EDGES - centre, scores.log_odds, scores._z))
        return scores._shift

    def roc_curve(self, rates: Any) -> np.ndarray:
        """Newton's method finds each cut, from a guess between two nodes."""
        ones, zeros = self.masses.sum(axis=1)
        wanted = zeros * np.asarray(rates)
        cuts = np.interp(-wanted, -self._above_middles()[1], self._z)
        for _ in range(20):
            (tp, fp), (positive, negative) = self._above_cuts(cuts), self._law.densities(cuts)
            steps = (fp - wanted) / negative
            if np.abs(steps).max() < 1e-5:
                break
            cuts = cuts + steps
        return np.minimum((tp - steps * positive) / ones, 1.0)

    def calibration_curve(self, risks: Any) -> np.ndarray:
        sides = special.expit(np.add.outer(NEAR, special.logit(risks)))
        low, high = self._above_risks(sides).sum(axis=0)
        positive, negative = self._law.densities(self._cuts(risks))
        return np.where(low - high > RARE, positive / (positive + negative), np.nan)

    def _cuts(self, risks: Any) -> np.ndarray:
        cuts = (self._link.to_index(np.asarray(risks)) - self._offset) / self._spread
        return np.clip(cuts, self._edges[0], self._edges[-1])

    def _above_risks(self, risks: Any) -> np.ndarray:
        return self._above_cuts(self._cuts(risks))

    def _above_cuts(self, cuts: np.ndarray) -> np.ndarray:
        """The whole panels above each cut, and the rest of the panel that it lies in."""
        after = self._edges.searchsorted(cuts).clip(max=len(self._edges) - 1)
        z, weights = gauss_panels(np.stack([cuts, self._edges[after]], axis=-1), ORDER)
        return self._above[:, after * ORDER] + np.vecdot(self._law.densities(z), weights)

    def _above_middles(self) -> np.ndarray:
        within = self.masses.reshape(2, -1, ORDER) @ _shares_above()
        return np.maximum(within + self._above[:, ORDER::ORDER, None], 0).reshape(2, -1)

    _called = _above_middles

    def _split_at(self, cuts: np.ndarray) -> "SmoothScoreLaw":
        law = self._law._replace(edges=np.concatenate([self._law.edges, cuts]))
        return SmoothScoreLaw(law, self._link, self._offset, self._spread)


def linear_scores(
    index_law: Callable[[float], IndexLaw], link: Link, offset: float, slope: float, noise: float
) -> ScoreLaw:
    """The law of the estimate link⁻¹(offset + slope·Z + noise·V), where η rises along Z."""
    if spread := math.hypot(slope, noise):
        return SmoothScoreLaw(index_law(slope / spread), link, offset, spread)
    classes = SmoothScoreLaw(index_law(0.0), link, 0.0, 1.0).masses.sum(axis=1, keepdims=True)
    return ScoreLaw(link.to_log_odds(np.array([offset])), classes)


@cache
def _shares_above() -> np.ndarray:
    """The matrix that takes a panel's masses to a polynomial's integral above each node."""
    legendre = np.polynomial.legendre
    nodes, weights = legendre.leggauss(ORDER)
    coefficients = np.linalg.inv(legendre.legvander(nodes, ORDER - 1))
    return -legendre.legval(nodes, legendre.legint(coefficients, lbnd=1)) / weights[:, None]
