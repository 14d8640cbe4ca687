"""Numerical checks of the properties that the theory asks of a metric."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from karmic_sim.base.validation import whole_number
from karmic_sim.metrics.base import Confusion, Metric
from karmic_sim.metrics.registry import MetricLike, read_metric
from karmic_sim.metrics.trial_laws import THRESHOLDS, BetaMixture


@dataclass(frozen=True)
class MetricCheck:
    """What a search for counterexamples found. A pass is evidence; a witness is proof."""

    name: str
    karmic: bool
    tqc: bool
    karmic_witness: tuple[float, float, float, float] | None
    """A confusion matrix (TP, FP, FN, TN) at which C_G ≤ 0."""
    tqc_witness: tuple[BetaMixture, tuple[float, float, float]] | None
    """A law of η, and three thresholds of which the middle one has the lowest utility."""

    def __str__(self) -> str:
        karmic, tqc = "Karmic: no counterexample found.", "TQC: no counterexample found."
        if self.karmic_witness:
            karmic = f"Not Karmic: C_G ≤ 0 at (TP, FP, FN, TN) = {_listed(self.karmic_witness)}."
        if self.tqc_witness:
            law, thresholds = self.tqc_witness
            tqc = f"Not TQC: for {law} the utility dips in the middle of {_listed(thresholds)}."
        return f"{self.name}\n  {karmic}\n  {tqc}"


def check_metric(metric: MetricLike, *, laws: int = 300, rng: Any = 0) -> MetricCheck:
    """Search for a witness that a metric is not Karmic, or not threshold-quasi-concave (TQC).

    Parameters
    ----------
    metric
        A name, an expression or a function, as for `metric`.
    laws
        How many random mixtures of Beta laws for η to try, besides 10,000 confusion matrices.
    rng
        A seed or a generator.

    Returns
    -------
    MetricCheck
        Its `karmic_witness` and `tqc_witness` hold what was found, or None.

    Examples
    --------
    >>> import karmic_sim as km
    >>> km.check_metric("f1", laws=10).karmic_witness is None
    True
    """
    found = read_metric(metric)
    generator = np.random.default_rng(rng)
    matrices = generator.dirichlet(np.full(4, 0.7), 10_000)
    matrices = matrices[matrices.min(axis=1) > 1e-4]
    failing = matrices[~(found.karmic_constant(tuple(matrices.T)) > 0)]
    karmic_witness = tuple(failing[0].tolist()) if len(failing) else None

    dip = tqc_witness(found, whole_number("laws", laws, least=1), generator)
    return MetricCheck(found.name, not karmic_witness, not dip, karmic_witness, dip)


def tqc_witness(
    metric: Metric, laws: int, rng: Any
) -> tuple[BetaMixture, tuple[float, float, float]] | None:
    """The first of some random laws on which the metric has two peaks, and where it dips."""
    generator = np.random.default_rng(rng)
    for _ in range(laws):
        law = BetaMixture.random(generator)
        depth, places = deepest_dip(metric(law.confusion(THRESHOLDS)))
        if depth > DIP_TOLERANCE:
            return law, tuple(THRESHOLDS[list(places)].tolist())
    return None


DIP_TOLERANCE = 1e-7
"""Above the rounding error of a square root near zero."""


def deepest_dip(utility: np.ndarray) -> tuple[float, tuple[int, int, int]]:
    """How far a curve falls between two peaks, relative to its size, and the three positions."""
    curve = np.where(np.isfinite(utility), utility, np.nan)
    curve /= np.nanmax(np.abs(curve)) or 1.0
    depth = np.fmin(np.fmax.accumulate(curve), np.fmax.accumulate(curve[::-1])[::-1]) - curve
    middle = int(np.nanargmax(depth))
    left, right = np.nanargmax(curve[: middle + 1]), middle + np.nanargmax(curve[middle:])
    return float(depth[middle]), (int(left), middle, int(right))


def is_linear_fractional(metric: Metric, positive_rate: float) -> bool:
    """Whether G is a ratio of linear functions of the matrices with this P(Y=1)."""
    tpr, fpr = np.random.default_rng(0).uniform(0.05, 0.95, (2, 40))
    value = metric(_from_rates(tpr, fpr, positive_rate))
    if not np.isfinite(value).all():
        return False
    # a·C − G·(b·C) = 0 has a solution exactly when these six columns are dependent.
    basis = np.array([np.ones_like(tpr), tpr, fpr])
    scaled = (value - value.mean()) / value.std()
    spectrum = np.linalg.svd(np.vstack([basis, basis * scaled]), compute_uv=False)
    return bool(spectrum[-1] < 1e-10 * spectrum[0])


def is_concave(metric: Metric, positive_rate: float) -> bool:
    """Whether G lies above its chords, among the matrices with this P(Y=1)."""
    one, other = np.random.default_rng(0).uniform(0.01, 0.99, (2, 2, 500))
    ends, middle = (
        metric(_from_rates(rates[0], rates[1], positive_rate))
        for rates in (np.stack([one, other], axis=1), (one + other) / 2)
    )
    return bool((middle >= ends.mean(axis=0) - 1e-12 * np.abs(ends).max()).all())


def has_bounded_hessian(metric: Metric, positive_rate: float) -> bool:
    """Whether G's curvature stays bounded towards the edges of the matrices with this P(Y=1)."""

    def curvature(gap: float) -> float:
        tpr, fpr = np.meshgrid([gap, 0.5, 1 - gap], [gap, 0.5, 1 - gap])
        here = metric.gradient(_from_rates(tpr, fpr, positive_rate))
        right = metric.gradient(_from_rates(tpr + gap / 2, fpr, positive_rate))
        above = metric.gradient(_from_rates(tpr, fpr + gap / 2, positive_rate))
        return float(np.abs([right - here, above - here]).max() / (gap / 2))

    near = 1e-3 * min(positive_rate, 1 - positive_rate)
    bounded_at_edges = curvature(near / 100) <= 3 * curvature(near) + 1e-6
    return bounded_at_edges and not _has_a_kink(metric, positive_rate)


def is_smooth_at(metric: Metric, confusion: Confusion) -> bool:
    """Whether G is twice differentiable there. At a kink, a finer step finds more curvature."""
    angles = np.linspace(0, np.pi, 6, endpoint=False)
    along = np.array([np.cos(angles), np.sin(angles), -np.cos(angles), -np.sin(angles)])

    def curvature(step: float) -> float:
        ends = (np.array(confusion)[:, None] + side * step * along for side in (1, -1))
        ahead, behind = (metric.gradient(tuple(end)) for end in ends)
        return float(np.abs(ahead - behind).max() / step)

    step = 0.02 * min(confusion)
    return step > 0 and curvature(step / 10) <= 3 * curvature(step) + 1e-6


def _has_a_kink(metric: Metric, positive_rate: float) -> bool:
    """Whether the gradient jumps, as that of abs or min does, along two chords."""
    for start, end in np.array([[(0.98, 0.97), (0.03, 0.001)], [(0.999, 0.001), (0.02, 0.96)]]):
        jumps = []
        for _ in range(4):
            points = np.linspace(start, end, 17)
            gradients = metric.gradient(_from_rates(points[:, 0], points[:, 1], positive_rate))
            steps = np.abs(np.diff(gradients)).max(axis=0)
            at = int(steps.argmax())
            # One interval more on each side, in case the jump is at a point of the grid.
            start, end = points[max(at - 1, 0)], points[min(at + 2, 16)]
            jumps.append(steps[at] if steps[at] > 1e-9 * np.abs(gradients).max() else 0.0)
        if jumps[-1] > 0.45 * jumps[-2]:
            return True
    return False


def _from_rates(tpr: Any, fpr: Any, positive_rate: float) -> Confusion:
    negative_rate = 1 - positive_rate
    return (
        positive_rate * tpr,
        negative_rate * fpr,
        positive_rate * (1 - tpr),
        negative_rate * (1 - fpr),
    )


def _listed(numbers: tuple[float, ...]) -> str:
    return "(" + ", ".join(f"{number:.4g}" for number in numbers) + ")"
