"""What the Gaussian model and its margin family share: η is logistic in x₁, the rest is noise."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from scipy import special

from karmic_sim.base.links import LinearIndex, expit
from karmic_sim.base.text import listed
from karmic_sim.base.validation import number_between, whole_number
from karmic_sim.distributions.bayes import SAME_THRESHOLD, BayesRule, bayes_rule
from karmic_sim.distributions.integrals.panels import STEP_EDGES, gauss_panels, normal_density
from karmic_sim.distributions.integrals.quadrature import LINK_EDGES, IndexLaw
from karmic_sim.distributions.law import MAX_DIM, ClosedForms, LawBase, StatedFacts, feature_names
from karmic_sim.distributions.tilted import TiltedMixture
from karmic_sim.metrics.base import Confusion
from karmic_sim.metrics.registry import MetricLike, metric

mixture = lru_cache(maxsize=256)(TiltedMixture)


@dataclass(frozen=True)
class GaussianParameters:
    separation: float = 2.0
    prior: float = 0.5
    dim: int = 1

    def __post_init__(self) -> None:
        checked = {
            "separation": number_between("separation", self.separation, 0, 15),
            "prior": number_between("prior", self.prior, 0, 1),
            "dim": whole_number("dim", self.dim, least=1, most=MAX_DIM),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def intercept(self) -> float:
        return math.log(self.prior / (1 - self.prior))

    def model_in_words(self, varied: Collection[str]) -> str:
        symbols = {"separation": ("separation", "s"), "prior": ("prior", r"\pi")}
        values = [
            f"the {words} ${symbol}$ varied"
            if name in varied
            else f"the {words} ${symbol} = {getattr(self, name):g}$"
            for name, (words, symbol) in (symbols | {"dim": ("dimension", "d")}).items()
        ]
        return (
            r"$P(Y=1) = \pi$ and $X \mid Y \sim N(\pm (s/2, 0, \ldots, 0), I_d)$, so that "
            rf"$\mathrm{{logit}}\,\eta(x) = s x_1 + \mathrm{{logit}}\,\pi$, with {listed(values)}"
        )

    def boundary(self, threshold: Any) -> Any:
        """The x₁ at which η equals the threshold."""
        return (special.logit(threshold) - self.intercept) / self.separation


@dataclass(frozen=True)
class LogisticLaw(GaussianParameters, LawBase):
    """η = expit(separation·x₁ + logit(prior)), and the other coordinates are standard normal."""

    revision: ClassVar[int] = 1
    relevant: ClassVar[tuple[str, ...]] = ("x1",)

    @property
    def columns(self) -> tuple[str, ...]:
        return feature_names(self.dim)

    def closed_forms(self) -> ClosedForms:
        return ClosedForms(
            self.confusion,
            self.density,
            self.from_uniform,
            self.linear_index(),
            self.relevant,
            centre=self._centre,
            linear_rules=self,
        )

    def facts(self, threshold: float) -> StatedFacts:
        return StatedFacts(
            margin_exponent=self.margin_exponent(threshold),
            smoothness=math.inf,
            density_bound=self.density_bound,
            positive_density=self.first.alpha <= 1,
            integrable_characteristic=self.first.alpha >= 1,
            strong_density=False,
        )

    @property
    def _centre(self) -> float | None:
        return None

    @property
    def first(self) -> TiltedMixture:
        """The law of x₁."""
        return mixture(self.separation, self.prior)

    def eta(self, X: Any) -> np.ndarray:
        return expit(self.intercept + self.separation * np.asarray(X)[:, 0])

    def linear_index(self) -> LinearIndex:
        return LinearIndex(self.intercept, {"x1": self.separation}, "logit")

    def bayes_rule(self, of: MetricLike) -> BayesRule:
        return bayes_rule(self.confusion, metric(of), self._centre)

    def from_uniform(self, points: np.ndarray) -> np.ndarray:
        features = np.empty(points.shape, order="F")
        features[:, 0] = self.first.quantile(points[:, 0])
        features[:, 1:] = special.ndtri(points[:, 1:])
        return features

    def confusion(self, threshold: Any) -> Confusion:
        boundary = np.asarray(self.boundary(threshold))[..., None]
        nodes, positive, negative = self.first.quadrature(boundary)
        above = nodes > boundary
        return (
            (positive * above).sum(-1),
            (negative * above).sum(-1),
            (positive * ~above).sum(-1),
            (negative * ~above).sum(-1),
        )

    def linear_shift(
        self, offset: np.ndarray, slope: float, noise: float, boundary: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """TP and FP of the rule offset + slope·x₁ + noise·Z > 0, less those of x₁ > boundary.

        Z is standard normal. At large n the rule is nearly a step in x₁, so panels crowd there.
        """
        shape, offset, boundary = offset.shape, offset.reshape(-1, 1), boundary.reshape(-1, 1)
        breaks = [(noise * STEP_EDGES - offset) / (slope or 1e-100), boundary]
        if slope <= 0:  # The two rules then differ out to the ends of the law.
            breaks.append(np.tile([-math.inf, math.inf], (len(offset), 1)))
        owners, nodes, positive, negative = self.first.between(np.concatenate(breaks, axis=1))
        index = offset[owners] + slope * nodes
        called = special.ndtr(index / noise) if noise else 1.0 * (index > 0)
        change = called - (nodes > boundary[owners])
        tp, fp = (np.bincount(owners, np.vecdot(mass, change)) for mass in (positive, negative))
        return tp.reshape(shape), fp.reshape(shape)

    def linear_confusion(
        self, offset: float, slope: float, noise: float, bayes: BayesRule
    ) -> Confusion:
        """The matrix of that rule, as accurate in its difference from the Bayes rule's."""
        boundary = np.asarray(self.boundary(bayes.threshold))
        return bayes.shifted(*self.linear_shift(np.asarray(offset), slope, noise, boundary))

    def index_law(self, alignment: float) -> IndexLaw:
        """For α = 1, the law of alignment·x₁ plus normal noise, of variance 1 in each class."""
        half = alignment * self.separation / 2
        reach = abs(half) + 9

        def densities(z: np.ndarray) -> np.ndarray:
            positive, negative = normal_density(z - half), normal_density(z + half)
            return np.array([self.prior * positive, (1 - self.prior) * negative])

        turns = (LINK_EDGES - self.intercept) / (2 * half or 1e-100)
        even = np.linspace(-reach, reach, int(reach) + 2)
        return IndexLaw(densities, np.concatenate([even, turns[np.abs(turns) < reach]]))

    def density(self, threshold: Any) -> Any:
        """The density of η(X)."""
        of_x = self.first.density(self.boundary(threshold))
        return of_x / (self.separation * threshold * (1 - threshold))

    def margin_exponent(self, threshold: float) -> float:
        at_centre = abs(threshold - (self._centre or math.inf)) < SAME_THRESHOLD
        return self.first.alpha if at_centre else 1.0

    @property
    def density_bound(self) -> float:
        if self.first.alpha < 1:
            return math.inf
        # In the logit, the density of η peaks near ±(3/2)·separation².
        reach = 1.5 * self.separation + 8
        x = np.linspace(-reach, reach, 20_001)
        index, of_x = self.separation * x + self.intercept, self.first.density(x)
        return float((of_x * (2 + 2 * np.cosh(index))).max() / self.separation)

    def information(self) -> np.ndarray:
        """The Fisher information of (intercept, x₁). Each noise coordinate has the first entry."""
        nodes, positive, negative = self.first.quadrature(
            self.boundary(special.expit(np.arange(-12.0, 13, 2)))
        )
        weights = (positive + negative) / (
            2 + 2 * np.cosh(self.separation * nodes + self.intercept)
        )
        moments = [(weights * nodes**power).sum() for power in range(3)]
        return np.array([moments[:2], moments[1:]])

    def disagreement_constant(self, threshold: float, columns: int) -> float:
        """K such that E W ≈ K·n₁^(−(1+α)/2) for the logistic MLE on x₁ and columns − 1 others."""
        alpha, boundary = self.margin_exponent(threshold), self.boundary(threshold)
        power = (1 + alpha) / 2
        distance = abs(boundary - self.first.pivot) if alpha == 1 else 1.0
        height = self.first.smooth_density(boundary) * distance ** (self.first.alpha - 1)
        information, point = self.information(), np.array([1.0, boundary])
        variance = point @ np.linalg.solve(information, point)
        spread = variance**power
        if columns > 1:
            # The length of the noise coordinates has a chi law, which is within 9 of its mode.
            mode = math.sqrt(columns - 2)
            length, weights = gauss_panels(np.linspace(max(mode - 9, 0), mode + 9, 37), 10)
            weights *= special.softmax((columns - 2) * np.log(length) - length**2 / 2)
            spread = np.average(
                (variance + length**2 / information[0, 0]) ** power, weights=weights
            )
        normal_moment = 2**power * math.gamma(power + 0.5) / math.sqrt(math.pi)
        scale = threshold * (1 - threshold) / ((1 + alpha) * self.separation**alpha)
        return float(scale * height * normal_moment * spread)
