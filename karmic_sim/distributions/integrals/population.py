"""A law's population quantities: from its closed forms where it has them, else from rows."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.sharing import shared
from karmic_sim.distributions.bayes import (
    BayesRule,
    bayes_rule,
    constrained_rule,
    crossings,
    no_interior_optimum,
)
from karmic_sim.distributions.integrals.points import (
    GROUPS,
    Nodes,
    focused,
    sobol_points,
    standard_error,
)
from karmic_sim.distributions.law import LawBase, RowChange, is_frame, take
from karmic_sim.metrics.base import Confusion, Metric
from karmic_sim.metrics.constraints import Constrained

REFERENCE_ROWS = 2**20
_REFERENCE_NUMBERS = 2**25
_POOLED_SAMPLES = 1024


class EtaValues:
    """Equally likely values of η, with exact sums over them."""

    def __init__(self, eta: np.ndarray) -> None:
        self.eta = np.sort(eta)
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
        if isinstance(metric, Constrained):
            slack = metric.slack(self.confusion(cuts))
            edges = (self._just_meeting(metric, cuts, at + 1) for at in crossings(slack))
            return constrained_rule(metric, self.bayes_rule, edges, slack)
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

    def _just_meeting(self, goal: Constrained, cuts: np.ndarray, at: int) -> BayesRule:
        """The rule that leaves no slack, by a coin for the rows with η = cuts[at]."""
        ends = np.array(self.confusion(cuts[[at, at - 1]]))
        none, everyone = goal.coefficients(tuple(ends[:, 0])) @ ends
        share = float(np.clip(none / (none - everyone), 0, 1))
        matrix = tuple((ends @ [1 - share, share]).tolist())
        return BayesRule(float(cuts[at]), float(goal.objective(matrix)), matrix, tie_share=share)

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
    Row r of the draw belongs to part r mod `GROUPS`, and the parts are independent.
    """

    def __init__(self, law: LawBase, changes: tuple[RowChange, ...] = ()) -> None:
        self.law, self.changes = law, changes
        self.columns = law.columns
        self.forms = law.closed_forms()
        if changes:
            # No line is then exact, and each row of a finite support can change in many ways.
            self.forms = self.forms._replace(
                linear_index=None, linear_rules=None, normal_index=None, support=None
            )
        self._is_finite = self.forms.support is not None

    @property
    def is_smooth(self) -> bool:
        """Whether `confusion` is exact and continuous, rather than a sum over rows."""
        return self.forms.confusion is not None

    @property
    def is_sampled(self) -> bool:
        """Whether a reference sample gives the Bayes rule, or the points of the integrals."""
        return not (self._is_finite or (self.is_smooth and self.forms.from_uniform))

    @property
    def is_pooled(self) -> bool:
        """Whether the reference is many samples, since one would hold only its own clusters."""
        return self.is_sampled and self.law.is_clustered

    @property
    def reference_rows(self) -> float:
        """The size of the sample that stands for the law; infinite if none has to."""
        return math.inf if self.is_smooth or self._is_finite else len(self._reference[1])

    def confusion(self, threshold: Any) -> Confusion:
        """The matrix of the rule η > threshold."""
        return (self.forms.confusion or self._values.confusion)(threshold)

    def bayes_rule(self, metric: Metric) -> BayesRule:
        if self.forms.confusion:
            return bayes_rule(self.forms.confusion, metric, self.forms.centre)
        eta = self._reference[1]
        if eta.max() == 0 or eta.min() == 1:
            raise SpecificationError(
                f"the law {type(self.law.declared).__name__} has only one class."
            )
        rule = self._values.bayes_rule(metric)
        if self._is_finite:
            return rule
        parts = eta.reshape(GROUPS, -1)
        called = rule.calls(parts)
        tp, fp, fn, tn = (
            (share * side).mean(axis=1)
            for side in (called, 1 - called)
            for share in (parts, 1 - parts)
        )
        maximised = rule.maximised(metric)
        thresholds = fixed_point(maximised, (tp, fp, fn, tn))
        if rule.multiplier > 0:
            thresholds = [EtaValues(part).bayes_rule(metric).threshold for part in parts]
        threshold_error, utility_error = (
            float(np.nan_to_num(standard_error(values)))
            for values in (thresholds, maximised((tp, fp, fn, tn)))
        )
        matrices = tuple(map(tuple, np.transpose([tp, fp, fn, tn]).tolist()))
        return replace(
            rule, threshold_error=threshold_error, utility_error=utility_error, parts=matrices
        )

    def nodes(
        self, count: int, rng: np.random.Generator, focus: float | None = None, width: float = 1e-4
    ) -> Nodes:
        """Points for integrals over X, which crowd at the quantile `focus` of η if it is given.

        `width` is the least mass around it that they should resolve.
        """
        if not self.changes:
            return self._nodes(count, rng, focus, width)
        # Changed rows are misjudged far from the boundary too, and a change may read all of them.
        nodes = self._nodes(count, rng, None, width)
        for change in self.changes:
            nodes = nodes._replace(features=change(nodes.features, rng))
        return nodes

    def _nodes(
        self, count: int, rng: np.random.Generator, focus: float | None, width: float
    ) -> Nodes:
        if self._is_finite:
            features, eta = self._reference
            return Nodes(features, eta, np.full(len(eta), 1 / len(eta)), 1)
        points = sobol_points(count, len(self.columns) if self.forms.from_uniform else 1, rng)
        weights = np.full(count, 1 / count)
        if focus is not None:
            tails = not self._is_compact
            points[:, 0], importance = focused(points[:, 0], focus, width, tails)
            weights *= importance
        if self.forms.from_uniform:
            features = self.forms.from_uniform(points)
            return Nodes(features, self.law.eta(features), weights, GROUPS)
        # Each group of points picks, by the quantile of η, from its own part of the reference.
        features, eta = self._reference
        size = len(eta) // GROUPS
        ranks = (points[:, 0] * size).astype(int).reshape(GROUPS, -1)
        rows = (ranks + size * np.arange(GROUPS)[:, None]).ravel()
        return Nodes(take(features, rows), eta[rows], weights, GROUPS)

    def prepare(self, count: int) -> None:
        """Do the slow work of a first call of `nodes`."""
        self.nodes(count, np.random.default_rng(0))

    @shared
    def boundary_point(self, bayes: BayesRule) -> tuple[Any, float]:
        """One row of features, always the same, at which η is δ* or nearly; and its η."""
        nodes = self.nodes(1024, np.random.default_rng(0), bayes.negative_calls)
        at = int(np.abs(nodes.eta - bayes.threshold).argmin())
        return take(nodes.features, [at]), nodes.eta[at]

    def faces(self, count: int, rng: np.random.Generator) -> Any:
        """Features on the edge of a bounded support, where a smoother errs most; else None."""
        if not (self.forms.from_uniform and self._is_compact):
            return None
        points = sobol_points(count, len(self.columns), rng)
        return self.forms.from_uniform(np.clip(1.2 * points - 0.1, 0.0, 1.0))

    @cached_property
    def _is_compact(self) -> bool:
        return self.law.facts(0.5).strong_density == 1

    @cached_property
    def _reference(self) -> tuple[Any, np.ndarray]:
        """Rows and their η. A sample's come part by part, and within each in order of η."""
        if self._is_finite:
            return self.forms.support, self.law.eta(self.forms.support)
        size = min(REFERENCE_ROWS, 2 ** int(math.log2(_REFERENCE_NUMBERS / len(self.columns))))
        rng = np.random.default_rng(1)
        features = self._pooled(size, rng) if self.is_pooled else self.law.sample(size, rng)[0]
        eta = self.law.eta(features)
        ranked = eta.reshape(-1, GROUPS).T.argsort(kind="stable")
        rows = (ranked * GROUPS + np.arange(GROUPS)[:, None]).ravel()
        return take(features, rows), eta[rows]

    def _pooled(self, size: int, rng: np.random.Generator) -> Any:
        """Rows of many samples, of which each lies within one part."""
        import pandas as pd

        rows = max(size // _POOLED_SAMPLES, 256)
        samples = [self.law.sample(rows, rng)[0] for _ in range(size // rows)]
        features = pd.concat(samples) if is_frame(samples[0]) else np.concatenate(samples)
        return take(features, np.arange(size).reshape(GROUPS, -1).T.ravel())

    @cached_property
    def _values(self) -> EtaValues:
        return EtaValues(self._reference[1])


# Few are kept, since one can be large. Built-in laws are equal by their parameters.
_kept = lru_cache(maxsize=12)(Population)


def population_of(law: LawBase) -> Population:
    """The population on which the fits to a law's samples are scored."""
    return _kept(law.scoring_law, law.scoring_changes)
