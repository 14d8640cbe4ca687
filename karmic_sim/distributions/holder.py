"""A margin family on the unit cube whose η is only Hölder smooth."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from karmic_sim.base.text import Words
from karmic_sim.base.validation import whole_number
from karmic_sim.base.words import with_details
from karmic_sim.distributions.bayes import SAME_THRESHOLD, BayesRule, bayes_rule, centred
from karmic_sim.distributions.law import (
    MAX_DIM,
    ClosedForms,
    FamilyBase,
    LawBase,
    StatedFacts,
    feature_names,
    margin_exponent,
)
from karmic_sim.metrics import registry
from karmic_sim.metrics.base import Confusion


@dataclass(frozen=True)
class HolderLaw(LawBase):
    """X is uniform on [0, 1]^dim, and η leaves `centre` as |2x₁ − 1|^(1/α), to reach 0 and 1."""

    revision: ClassVar[int] = 1
    dim: int
    alpha: float
    centre: float

    def sample(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        features = rng.random((self.dim, n)).T
        return features, rng.random(n) < self.eta(features)

    def eta(self, X: Any) -> np.ndarray:
        side = 2 * np.asarray(X)[:, 0] - 1
        size = np.abs(side) ** (1 / self.alpha)
        # For small α the rise is below rounding on a wide strip, which must stay above the centre.
        rise = np.maximum((1 - self.centre) * size, np.spacing(self.centre))
        # Products, since `np.where` is several times slower on rows in random order.
        return self.centre + (rise * (side > 0) - self.centre * size * (side <= 0))

    def from_uniform(self, points: np.ndarray) -> np.ndarray:
        return points

    def bayes_rule(self, of: registry.MetricLike) -> BayesRule:
        return bayes_rule(self.confusion, registry.metric(of), self.centre)

    def confusion(self, threshold: Any) -> Confusion:
        size, _ = self._size(threshold)
        side = np.sign(threshold - self.centre) * size**self.alpha
        tp = self._integral(1.0) - self._integral(side)
        fn = self._integral(side) - self._integral(-1.0)
        tp, fp, fn, tn = np.maximum([tp, (1 - side) / 2 - tp, fn, (1 + side) / 2 - fn], 0.0)
        return tp, fp, fn, tn

    def density(self, threshold: Any) -> Any:
        size, span = self._size(threshold)
        return self.alpha * size ** (self.alpha - 1) / (2 * span)

    @property
    def columns(self) -> tuple[str, ...]:
        return feature_names(self.dim)

    def closed_forms(self) -> ClosedForms:
        exact = (self.confusion, self.density, self.from_uniform)
        return ClosedForms(*exact, relevant=("x1",), centre=self.centre)

    def facts(self, threshold: float) -> StatedFacts:
        alpha, nearer_end = self.alpha, min(self.centre, 1 - self.centre)
        return StatedFacts(
            margin_exponent=alpha if abs(threshold - self.centre) < SAME_THRESHOLD else 1.0,
            smoothness=1 / alpha,
            density_bound=math.inf if alpha < 1 else alpha / (2 * nearer_end),
            positive_density=alpha <= 1,
            # The density of η jumps at 0 and at 1, whatever α is.
            integrable_characteristic=False,
            strong_density=True,
        )

    def _size(self, threshold: Any) -> tuple[Any, Any]:
        span = np.where(threshold > self.centre, 1 - self.centre, self.centre)
        return np.minimum(np.abs(threshold - self.centre) / span, 1.0), span

    def _integral(self, side: Any) -> Any:
        """∫ η dx₁ from the middle of the cube to (side + 1)/2."""
        power = 1 / self.alpha + 1
        span = np.where(side > 0, 1 - self.centre, self.centre)
        return (self.centre * side + span * np.abs(side) ** power / power) / 2


@dataclass(frozen=True)
class HolderMargin(FamilyBase):
    """Uniform features, and an η of Hölder smoothness β = 1/α centred on each metric's δ*.

    Parameters
    ----------
    dim
        The number of features. Only the first is informative.

    Examples
    --------
    >>> import karmic_sim as km
    >>> law = km.HolderMargin().at(2, km.metric("accuracy"))
    >>> round(law.bayes_rule("accuracy").threshold, 3)
    0.5
    """

    revision: ClassVar[int] = 1
    title = "Hölder"
    dim: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", whole_number("dim", self.dim, least=1, most=MAX_DIM))

    def words(self, varied: Collection[str]) -> Words:
        dim = with_details({"dim": f"$d = {self.dim}$"}, varied)
        return Words(
            "the Hölder model",
            rf"Its features are uniform on $[0, 1]^d${dim}, and $\eta$ runs from 0 to 1 as "
            r"$|\eta(x) - \delta^*| \propto |2x_1 - 1|^{1/\alpha}$.",
        )

    def at(self, alpha: float, metric: registry.MetricLike) -> HolderLaw:
        alpha = margin_exponent(alpha)
        return centred(
            lambda centre: HolderLaw(self.dim, alpha, float(centre)),
            registry.metric(metric),
            alpha,
            special.expit(np.arange(-12, 12.1, 0.25)),
        )
