"""The picture of a two-step classifier's tuning."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure
from scipy import special

from karmic_sim.base.errors import SpecificationError
from karmic_sim.classifiers.rules import Smooth
from karmic_sim.classifiers.two_step_fit import TwoStepFit
from karmic_sim.reporting.drawing.style import COLOURS, TWO_COLUMNS, PaperFigure, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from karmic_sim.classifiers.confidence import Guarantee
    from karmic_sim.classifiers.tuning import Tuning

_BLUE, _ORANGE = COLOURS[0], COLOURS[4]
_MAX_POINTS = 2_000


def plot_threshold(fit: Any) -> Figure:
    """The metric at every threshold, and the scores' calibration, both on the tuning rows.

    The figure is not registered with pyplot: save it with its `savefig`.

    Parameters
    ----------
    fit
        What `TwoStep.fit` returned, or a fitted `TwoStepClassifier`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np, pandas as pd
    >>> X, y = km.Gaussian(prior=0.3).sample(2000, np.random.default_rng(0))
    >>> frame = pd.DataFrame({"x": X[:, 0], "y": y})
    >>> figure = km.plot_threshold(km.TwoStep(km.GLM()).fit(frame))
    >>> len(figure.axes)
    2
    """
    fit = getattr(fit, "result_", fit)
    if not isinstance(fit, TwoStepFit):
        raise SpecificationError(
            "plot_threshold takes the result of TwoStep(...).fit(frame) or of "
            f"TwoStepClassifier(...).fit(X, y). This {type(fit).__name__} is neither."
        )
    with styled():
        figure = PaperFigure(figsize=(TWO_COLUMNS, 3.1), layout="constrained")
        left, right = figure.subplots(1, 2, sharex=True)
        left.set_xlim(*(span := _span(fit.tuning)))
        _draw_metric(left, fit.tuning, span)
        _draw_calibration(right, fit.tuning, span)
        positive = f"share of {fit.response.levels[1]!r}"
        right.set_ylabel(textwrap.fill(positive, 36, max_lines=2), parse_math=False)
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def _span(tuning: Tuning) -> tuple[float, float]:
    low, high = tuning.scores.min(), max(tuning.scores.max(), tuning.threshold_estimate.high)
    if not tuning.probabilities:
        margin = 0.02 * (high - low) or 1.0
        return low - margin, high + margin
    # Rare positives have small scores, which all of [0, 1] would squeeze into a corner.
    return 0.0, min(1.0, 1.05 * max(high, 1e-6))


def _draw_metric(axes: Axes, tuning: Tuning, span: tuple[float, float]) -> None:
    sample = tuning.sample()
    marked = [tuning.threshold, tuning.best_cut]
    spread = np.quantile(tuning.scores, np.linspace(0, 1, _MAX_POINTS // 2))
    thresholds = np.unique([*np.linspace(*span, _MAX_POINTS // 2), *spread, *marked])
    confusions = tuple(np.transpose([sample.confusion_at(at) for at in thresholds]))
    guarantee = tuning.guarantee
    metric = guarantee.goal.objective if guarantee else tuning.metric
    values = metric(confusions)
    sns.lineplot(x=thresholds, y=values, drawstyle="steps-post", color=_BLUE, ax=axes)
    best, which = tuning.best_cut, "best"
    if guarantee:
        axes.lines[-1].set_label("objective")
        _draw_constraint(axes, guarantee, thresholds, confusions)
        best, which = guarantee.plain_cut[0], "plain"

    if isinstance(tuning.rule, Smooth):
        cuts, expected = sample.thresholds, metric(sample.expected_confusions)
        shown = np.unique(np.linspace(0, len(cuts) - 1, _MAX_POINTS).astype(int))
        axes.plot(cuts[shown], expected[shown], "k:", label="with smoothed labels")

    _, _, low, high = tuning.threshold_estimate
    chosen = f"chosen threshold, {tuning.threshold:.3g}"
    axes.axvline(tuning.threshold, color=_ORANGE, label=chosen)
    axes.axvspan(low, high, color=_ORANGE, alpha=0.2, linewidth=0, label="its 95% limits")
    label = f"{which} cut on these rows, {best:.3g}"
    axes.plot(best, metric(sample.confusion_at(best)), "kD", fillstyle="none", label=label)
    axes.set(xlabel="threshold", title=f"Metric on {sample.size:,} tuning rows")
    axes.set_ylabel(textwrap.fill(metric.name, 36, max_lines=2), parse_math=False)


def _draw_constraint(axes: Axes, guarantee: Guarantee, at: np.ndarray, confusions: Any) -> None:
    goal, style = guarantee.goal, {"color": COLOURS[2], "drawstyle": "steps-post"}
    axes.plot(at, guarantee.proportion(confusions), label=goal.proportion, **style)
    limit = f"its one-sided {100 * goal.confidence:g}% limit"
    axes.plot(at, guarantee.limit(confusions), linestyle="--", label=limit, **style)
    axes.axhline(goal.bound, color="0.5", linewidth=0.7, label=f"its bound, {goal.bound:g}")


def _draw_calibration(axes: Axes, tuning: Tuning, span: tuple[float, float]) -> None:
    scores, labels = tuning.scores, tuning.labels
    bins = int(np.clip(min(labels.sum(), (~labels).sum()) // 10, 3, 12))
    edges = np.quantile(scores, np.linspace(0, 1, bins + 1)[1:-1])
    group = np.unique(np.searchsorted(edges, scores), return_inverse=True)[1]
    weights = np.ones(len(scores)) if tuning.weights is None else tuning.weights
    totals = np.bincount(group, weights)
    rate, rows = (
        np.bincount(group, weights * labels) / totals,
        totals**2 / np.bincount(group, weights**2),
    )
    positives = rate * rows
    # Jeffreys limits, which keep their width in a bin with one class.
    low, high = special.betaincinv(positives + 0.5, rows - positives + 0.5, [[0.025], [0.975]])
    axes.errorbar(
        np.bincount(group, weights * scores) / totals,
        rate,
        np.maximum([rate - low, high - rate], 0),
        fmt="o",
        color=_BLUE,
        clip_on=False,
        label="binned scores, 95% limits",
    )
    axes.axvline(tuning.threshold, color=_ORANGE)
    if tuning.probabilities:
        axes.plot(span, span, color="0.5", linestyle="--", label="calibrated", zorder=1)
        verdict = "rejected" if tuning.calibration.rejected else "not rejected"
        axes.set(xlabel="score", title=f"Calibration: {verdict}")
    else:
        axes.set(xlabel="decision function", title="Positives by score")
