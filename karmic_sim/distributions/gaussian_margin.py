"""The Gaussian model with any margin exponent."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from karmic_sim.base.text import Words
from karmic_sim.distributions.bayes import centred
from karmic_sim.distributions.gaussian import Gaussian
from karmic_sim.distributions.law import FamilyBase, margin_exponent
from karmic_sim.distributions.logistic import GaussianParameters, LogisticLaw, mixture
from karmic_sim.distributions.tilted import TiltedMixture
from karmic_sim.metrics import registry


@dataclass(frozen=True)
class TiltedGaussian(LogisticLaw):
    """The density of x₁ is the Gaussian model's times |x₁ − z₀|^(α−1), where η(z₀) = centre."""

    alpha: float = 1.0
    centre: float = 0.5

    @property
    def _centre(self) -> float:
        return self.centre

    @property
    def first(self) -> TiltedMixture:
        return mixture(self.separation, self.prior, self.alpha, float(self.boundary(self.centre)))

    def sample(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        columns = np.empty((self.dim, n))
        rng.standard_normal(out=columns[1:])
        columns[0] = self.first.sample(n, rng)
        return columns.T, rng.random(n) < self.eta(columns.T)


@dataclass(frozen=True)
class GaussianMargin(GaussianParameters, FamilyBase):
    """The Gaussian model, with mass moved to or from each metric's own Bayes boundary.

    η is the Gaussian model's, so a logistic GLM is well specified at every α. For α ≠ 1, `prior`
    sets the intercept of η, and P(Y=1) differs from it.

    Parameters
    ----------
    separation
        The distance between the means of the two classes, below 15.
    prior
        P(Y=1) at α = 1.
    dim
        The number of features. Only the first is informative.

    Examples
    --------
    >>> import karmic_sim as km
    >>> law = km.GaussianMargin().at(2, km.metric("accuracy"))
    >>> round(law.bayes_rule("accuracy").threshold, 3)
    0.5
    """

    revision: ClassVar[int] = 1
    title = "tilted Gaussian"

    def words(self, varied: Collection[str]) -> Words:
        return Words(
            "the tilted Gaussian model",
            rf"It starts from {self.model_in_words(varied)}. It keeps that $\eta$, and multiplies "
            r"the density of $x_1$ by $|x_1 - z|^{\alpha - 1}$, where $z$ is the point at which "
            r"$\eta = \delta^*$.",
        )

    def at(self, alpha: float, metric: registry.MetricLike) -> Gaussian | TiltedGaussian:
        alpha, parameters = margin_exponent(alpha), (self.separation, self.prior, self.dim)
        if alpha == 1:
            return Gaussian(*parameters)
        across_the_data = self.intercept + self.separation * np.linspace(-4, 4, 25)
        logits = np.union1d(np.arange(-16, 16.1, 0.5), np.clip(across_the_data, -16, 16))
        return centred(
            lambda centre: TiltedGaussian(*parameters, alpha, float(centre)),
            registry.metric(metric),
            alpha,
            special.expit(logits),
        )
