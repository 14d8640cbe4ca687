"""A law's population quantities: from its closed forms where it has them, else from rows."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from karmic_sim.distributions.bayes import BayesRule, bayes_rule, no_interior_optimum
from karmic_sim.distributions.integrals.points import GROUPS, Nodes, focused, sobol_points
from karmic_sim.distributions.law import Law
from karmic_sim.distributions.user_law import Trial, draw, eta_at, take
from karmic_sim.errors import SpecificationError
from karmic_sim.hooks import offered, offered_by_package
from karmic_sim.metrics.base import Confusion, Metric

REFERENCE_ROWS = 2**20
_REFERENCE_NUMBERS = 2**25


class Rows:
    """Equally likely values of η, with exact sums over them."""

    def __init__(self, eta: np.ndarray) -> None:
        self.order = np.argsort(eta, kind="stable")
        self.eta = eta[self.order]
        # Each share is summed from its own end, so that an empty class is exactly 0.
        shares = np.array([self.eta, 1 - self.eta]) / len(eta)
        self._below = np.pad(shares.cumsum(axis=1), ((0, 0), (1, 0)))
        self._above = np.pad(shares[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))

    def confusion(self, threshold: Any) -> Confusion:
        passed = self.eta.searchsorted(threshold, "right")
        (tp, fp), (fn, tn) = self._above[:, passed], self._below[:, passed]
        return tp, fp, fn, tn

    def bayes_rule(self, metric: Metric) -> BayesRule:
        """The best of all cuts. δ* is the root of H, kept within the gap that makes that cut."""
        cuts = np.append(-1.0, np.unique(self.eta))
        coarse = np.unique(np.linspace(0, len(cuts) - 1, 4001).astype(int))
        peak = int(np.nanargmax(metric(self.confusion(cuts[coarse]))))
        near = np.arange(coarse[max(peak - 8, 0)], coarse[min(peak + 8, len(coarse) - 1)] + 1)
        best = near[np.nanargmax(metric(self.confusion(cuts[near])))]
        matrix: Confusion = tuple(map(float, self.confusion(cuts[best])))  # type: ignore[assignment]
        splits = (
            self._split_tie(metric, cuts, at) for at in (best, best + 1) if 0 < at < len(cuts)
        )
        split = max(splits, key=lambda rule: rule.utility)
        if split.utility > metric(matrix) + 1e-12 * abs(split.utility):
            return split
        low, high = max(cuts[best], 0.0), np.append(cuts, 1.0)[best + 1]
        root = fixed_point(metric, matrix)
        if not 0 < root < 1:
            if best in (0, len(cuts) - 1):
                raise no_interior_optimum(metric)
            root = (low + high) / 2
        threshold = float(np.clip(root, low, np.nextafter(high, 0)))
        return BayesRule(threshold, float(metric(matrix)), matrix)

    def _split_tie(self, metric: Metric, cuts: np.ndarray, at: int) -> BayesRule:
        """The best rule that calls a share of the rows with η = cuts[at] positive.

        For a curved metric that can beat every threshold, where many rows share one η.
        """
        none, everyone = np.array(self.confusion(cuts[[at, at - 1]])).T[:, :, None]
        low, high = 0.0, 1.0
        for _ in range(8):
            shares = np.linspace(low, high, 21)
            matrices = none * (1 - shares) + everyone * shares
            peak = int(np.nanargmax(metric(tuple(matrices))))
            low, high = shares[max(peak - 1, 0)], shares[min(peak + 1, 20)]
        matrix = tuple(matrices[:, peak].tolist())
        return BayesRule(
            float(cuts[at]), float(metric(matrix)), matrix, tie_share=float(shares[peak])
        )


def fixed_point(metric: Metric, confusion: Confusion) -> Any:
    """The threshold at which H vanishes for this matrix: ∇G·(0, −1, 0, 1) / C_G."""
    with np.errstate(all="ignore"):
        return metric.slope(0.0, confusion) / metric.karmic_constant(confusion)


class Population:
    """The integrals of one law.

    A law with only a sampler and η is represented by a large reference sample, drawn from a fixed
    seed. η stands in for its labels, and its sampling error is carried into the recorded errors.
    """

    def __init__(self, law: Law) -> None:
        self.law = law
        trial = Trial(law)
        self.columns, self._is_ordered = trial.columns, trial.is_ordered
        self._confusion = offered(law, "confusion")
        self._from_uniform = offered(law, "from_uniform")
        self._support = offered_by_package(law, "support")
        self.has_linear_forms = offered_by_package(law, "linear_shift") is not None
        self._boundary_points: dict[float, tuple[Any, float]] = {}

    @property
    def is_smooth(self) -> bool:
        """Whether `confusion` is exact and continuous, rather than a sum over rows."""
        return self._confusion is not None

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        """Features and bool labels, in an order that may be split anywhere."""
        features, labels = draw(self.law, n, rng)
        if not self._is_ordered:
            return features, labels
        order = rng.permutation(n)
        return take(features, order), labels[order]

    def confusion(self, threshold: Any) -> Confusion:
        """That of the rule η > threshold."""
        return (self._confusion or self._rows.confusion)(threshold)

    def bayes_rule(self, metric: Metric) -> BayesRule:
        if self._confusion:
            return bayes_rule(self._confusion, metric, offered_by_package(self.law, "centre"))
        eta = self._reference[1]
        if eta.max() == 0 or eta.min() == 1:
            raise SpecificationError(f"the law {type(self.law).__name__} has only one class.")
        rule = self._rows.bayes_rule(metric)
        if self._support:
            return rule
        parts = eta.reshape(-1, GROUPS)
        called = rule.calls(parts)
        tp, fp, fn, tn = (
            (share * side).mean(axis=0)
            for side in (called, 1 - called)
            for share in (parts, 1 - parts)
        )
        threshold_error, utility_error = (
            float(np.nan_to_num(np.std(values, ddof=1))) / math.sqrt(GROUPS)
            for values in (fixed_point(metric, (tp, fp, fn, tn)), metric((tp, fp, fn, tn)))
        )
        return replace(rule, threshold_error=threshold_error, utility_error=utility_error)

    def nodes(
        self,
        count: int,
        rng: np.random.Generator,
        bayes: BayesRule | None = None,
        width: float = 1e-4,
    ) -> Nodes:
        """Points for integrals over X, which crowd at the boundary of `bayes` if it is given.

        `width` is the least mass around that boundary that they should resolve.
        """
        if self._support:
            features, eta = self._reference
            return Nodes(features, eta, np.full(len(eta), 1 / len(eta)), 1)
        points = sobol_points(count, len(self.columns) if self._from_uniform else 1, rng)
        weights = np.full(count, 1 / count)
        if bayes is not None:
            tails = not offered(self.law, "strong_density")
            points[:, 0], importance = focused(points[:, 0], sum(bayes.confusion[2:]), width, tails)
            weights *= importance
        if self._from_uniform:
            features = self._from_uniform(points)
            return Nodes(features, eta_at(self.law, features), weights, GROUPS)
        # Each group of points picks, by the quantile of η, from its own part of the reference.
        features, eta = self._reference
        ranks = (points[:, 0] * (len(eta) // GROUPS)).astype(int).reshape(GROUPS, -1)
        rows = np.take_along_axis(self._ranked, ranks, axis=1).ravel()
        return Nodes(take(features, rows), eta[rows], weights, GROUPS)

    def prepare(self, count: int) -> None:
        """Do the slow work of a first call of `nodes`."""
        self.nodes(count, np.random.default_rng(0))

    def boundary_point(self, bayes: BayesRule) -> tuple[Any, float]:
        """One row of features, always the same, at which η is δ* or nearly; and its η."""
        if bayes.threshold not in self._boundary_points:
            nodes = self.nodes(1024, np.random.default_rng(0), bayes)
            at = int(np.abs(nodes.eta - bayes.threshold).argmin())
            self._boundary_points[bayes.threshold] = take(nodes.features, [at]), nodes.eta[at]
        return self._boundary_points[bayes.threshold]

    def faces(self, count: int, rng: np.random.Generator) -> Any:
        """Features on the edge of a bounded support, where a smoother errs most; else None."""
        if not (self._from_uniform and offered(self.law, "strong_density")):
            return None
        points = sobol_points(count, len(self.columns), rng)
        return self._from_uniform(np.clip(1.2 * points - 0.1, 0.0, 1.0))

    @cached_property
    def _reference(self) -> tuple[Any, np.ndarray]:
        if self._support:
            features = self._support()
        else:
            size = min(REFERENCE_ROWS, 2 ** int(math.log2(_REFERENCE_NUMBERS / len(self.columns))))
            features, _ = self.draw(size, np.random.default_rng(1))
        return features, eta_at(self.law, features)

    @cached_property
    def _rows(self) -> Rows:
        return Rows(self._reference[1])

    @cached_property
    def _ranked(self) -> np.ndarray:
        """For each group, its rows of the reference in order of η."""
        eta = self._reference[1]
        order = np.argsort(eta.reshape(-1, GROUPS).T, kind="stable")
        return order * GROUPS + np.arange(GROUPS)[:, None]
