"""The intercept that gives a prevalence, and the scale of the coefficients that gives an AUC."""

from dataclasses import dataclass

import numpy as np

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.links import Link
from karmic_sim.distributions.integrals.performance import scores_at
from karmic_sim.distributions.integrals.points import Nodes

_TRIED_SPREADS = 2.0 ** np.arange(-1, 15)


@dataclass(frozen=True)
class WeightedIndex:
    """The law of intercept + scale · terms + offsets, as weighted points.

    If `prevalence` is given, the intercept at each scale is the one that gives it.
    """

    terms: np.ndarray
    offsets: np.ndarray | float
    weights: np.ndarray
    link: Link
    intercept: float
    prevalence: float | None

    def intercept_at(self, scale: float) -> float:
        from scipy import optimize

        if (prevalence := self.prevalence) is None:
            return self.intercept
        index = scale * self.terms + self.offsets

        def surplus(intercept: float) -> float:
            eta = self.link.to_probability(intercept + index)
            return np.average(eta, weights=self.weights) - prevalence

        # At these ends every row has a probability on one side of the prevalence.
        level = self.link.to_index(prevalence)
        return optimize.brentq(
            surplus, level - index.max() - 1, level - index.min() + 1, maxiter=500
        )

    def auc_at(self, scale: float) -> float:
        """The AUC of the true η. It is NaN if every η has rounded to one class."""
        index = self.intercept_at(scale) + scale * self.terms + self.offsets
        nodes = Nodes(None, self.link.to_probability(index), self.weights, 1)
        with np.errstate(invalid="ignore"):
            return scores_at(nodes, index)[0].auc()

    def scale_for(self, auc: float) -> float:
        from scipy import optimize

        spread = np.sqrt(np.cov(self.terms, aweights=self.weights)) or 1.0
        low, largest = 0.0, self.auc_at(0.0)
        if largest > auc:
            raise SpecificationError(
                f"auc={auc:g} is too low: the formula's offset alone gives {largest:.4f}."
            )
        for high in _TRIED_SPREADS / spread:
            largest = max(largest, self.auc_at(high))
            if largest >= auc:
                return optimize.brentq(lambda s: self.auc_at(s) - auc, low, high, xtol=1e-10 * high)
            low = high
        raise SpecificationError(
            f"no scale of the coefficients gives auc={auc:g}: with these features the largest AUC "
            f"is {largest:.4f}."
        )
