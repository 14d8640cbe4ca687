"""One replication in three stages, each shared by all that follow it: draw, fit, evaluate."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.distributions import user_law as rows
from karmic_sim.distributions.bayes import BayesRule
from karmic_sim.distributions.integrals.comparison import Comparison
from karmic_sim.distributions.integrals.linear import LinearComparison
from karmic_sim.distributions.integrals.population import Population
from karmic_sim.errors import DataError, OneClassError
from karmic_sim.formulas.array_frame import RESPONSE, ArrayFrame, suited_to
from karmic_sim.hooks import is_built_in, isolated
from karmic_sim.links import LINKS, LinearIndex
from karmic_sim.metrics.base import Metric
from karmic_sim.streams import Purpose, seed_globals, stream
from karmic_sim.thresholds.sample import ScoredSample

if TYPE_CHECKING:
    import pandas as pd

_TRIAL_ROWS = 256
_COARSE_SHARE = 0.1
_COARSE_FLOOR = 0.01


class Draw:
    """The sample of one law, size and seed."""

    def __init__(self, population: Population, root_seed: int, n: int, seed: int) -> None:
        self.population = population
        self.name = (root_seed, n, seed)
        self.features, self.labels = population.draw(n, self.stream(Purpose.DATA))

    def stream(self, purpose: Purpose) -> np.random.Generator:
        return stream(*self.name, purpose)

    def part(self, which: slice, *, labelled: bool = True) -> ArrayFrame | pd.DataFrame:
        labels = self.labels[which] if labelled else None
        return self.table(rows.take(self.features, which), labels)

    def frame(self, which: slice, *, labelled: bool = True) -> pd.DataFrame:
        return suited_to(None, self.part(which, labelled=labelled))

    def table(self, features: Any, labels: np.ndarray | None = None) -> ArrayFrame | pd.DataFrame:
        if not rows.is_frame(features):
            numbers = np.asarray(features, dtype=float).reshape(len(features), -1)
            return ArrayFrame(numbers, self.population.columns, labels)
        if labels is not None:
            features = features.copy()
            features.insert(0, RESPONSE, labels.astype(np.int64))
        return features


class Fitted:
    """One estimator, fitted to the first `n_train` rows of a draw."""

    def __init__(self, draw: Draw, estimator: Any, n_train: int, points: int) -> None:
        self.draw = draw
        self.tuning_rows = slice(n_train, None)
        self._points = points
        self._scored: ScoredSample | None = None
        self._comparison: Comparison | None = None
        if not 0 < np.count_nonzero(draw.labels[:n_train]) < n_train:
            raise OneClassError("the training rows hold a single class")
        data = suited_to(estimator, draw.part(slice(n_train)))
        if is_built_in(estimator) and isinstance(data, ArrayFrame):
            # These draw nothing, and a generator costs a fifth of a small fit.
            self.fit = estimator.fit(data)
        else:
            seed_globals(*draw.name, Purpose.ESTIMATOR)
            self.fit = isolated(estimator).fit(data, rng=draw.stream(Purpose.ESTIMATOR))

    def predict(self, features: Any) -> np.ndarray:
        """η̂ at rows of features, checked to be probabilities."""
        scores = self._scores(features)
        _require_probabilities(scores.min(), scores.max())
        return scores

    @property
    def scored(self) -> ScoredSample:
        if self._scored is None:
            draw, tuning = self.draw, self.tuning_rows
            sample = ScoredSample(
                self._scores(rows.take(draw.features, tuning)),
                draw.labels[tuning],
                features=lambda: draw.frame(tuning, labelled=False),
                rng=lambda: draw.stream(Purpose.RULE),
            )
            _require_probabilities(*sample.score_range)
            if not 0 < sample.positives < sample.size:
                raise OneClassError("the tuning rows hold a single class")
            self._scored = sample
        return self._scored

    @property
    def comparison(self) -> Comparison:
        if self._comparison is None:
            draw, population = self.draw, self.draw.population
            parts = (
                population,
                self.predict,
                lambda: draw.stream(Purpose.INTEGRATION),
                self._points,
                len(draw.labels),
            )
            index = self.linear_index() if population.has_linear_forms else None
            self._comparison = LinearComparison(*parts, index) if index else Comparison(*parts)
        return self._comparison

    def release(self) -> None:
        """Break the cycle through `predict`, so that a large sample is freed at once."""
        self._comparison = None

    def linear_index(self) -> LinearIndex | None:
        """The fit's own account of its linear rule, unless its predictions contradict it."""
        stated = getattr(self.fit, "linear_index", None)
        found = stated() if stated else None
        if found is None or is_built_in(self.fit):
            return found
        intercept, slopes, *link = found
        columns = self.draw.population.columns
        pairs = slopes.items() if hasattr(slopes, "items") else zip(columns, slopes, strict=True)
        index = LinearIndex(intercept, dict(pairs), *link)
        if strangers := index.slopes.keys() - set(columns):
            raise DataError(f"linear_index() names {min(strangers)!r}, which is not a feature")
        trial = self.draw.features[:_TRIAL_ROWS]
        line = intercept + trial @ [index.slopes.get(column, 0.0) for column in columns]
        agrees = np.abs(LINKS[index.link].to_probability(line) - self.predict(trial)).max() < 1e-6
        return index if agrees else None

    def evaluate(self, target: Target, rule: Any) -> tuple[float, float, float, float]:
        """The excess, utility, threshold and integration error of one rule."""
        metric, bayes = target.metric, target.bayes
        if is_built_in(rule):
            threshold = rule.choose(self.scored if rule.reads_sample else None, metric)
        else:
            seed_globals(*self.draw.name, Purpose.RULE)
            threshold = float(isolated(rule).choose(self.scored.private_copy(), metric))
            if math.isnan(threshold):
                raise DataError("the threshold rule returned NaN")
        confusion, error = self.comparison.assess(threshold, bayes, metric)
        utility = metric(confusion)
        excess = bayes.utility - utility
        if not math.isfinite(excess):
            raise DataError(f"the metric {metric.name!r} is not finite for the fitted rule")
        if error > _COARSE_SHARE * excess and error > _COARSE_FLOOR / len(self.draw.labels):
            warnings.warn(
                "the integration error is over a tenth of the excess; raise integration_points",
                stacklevel=1,
            )
        return excess, utility, threshold, error

    def _scores(self, features: Any) -> np.ndarray:
        if not is_built_in(self.fit):
            seed_globals(*self.draw.name, Purpose.ESTIMATOR)
        scores = np.asarray(self.fit.predict(suited_to(self.fit, self.draw.table(features))), float)
        if scores.size != len(features):
            raise DataError(f"predict gave shape {scores.shape}; it must give one number a row")
        return scores.reshape(-1)


@dataclass(frozen=True)
class Target:
    """A metric, and its Bayes rule on the law."""

    metric: Metric
    bayes: BayesRule


class Replication:
    """One sample, fit, metric and threshold rule: what a measure reads, and `replay` returns.

    Everything past `data` is computed on first use, so a fit that fails raises only then.
    """

    def __init__(
        self, draw: Draw, fitted: Callable[[], Fitted], n_train: int, target: Target, rule: Any
    ) -> None:
        self._draw, self._make_fitted, self._target, self._rule = draw, fitted, target, rule
        self.law = draw.population.law
        self.metric = target.metric
        self.bayes_threshold = target.bayes.threshold
        self.bayes_utility = target.bayes.utility
        _, self.n, self.seed = draw.name
        self.n_train = n_train

    @cached_property
    def data(self) -> pd.DataFrame:
        """All n rows. The first `n_train` fit the model, and the rest tune the threshold."""
        return self._draw.frame(slice(None))

    @property
    def fit(self) -> Any:
        return self._fitted.fit

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator of the measure's own."""
        return self._draw.stream(Purpose.MEASURE)

    @property
    def excess(self) -> float:
        return float(self._outcome[0])

    @property
    def utility(self) -> float:
        return float(self._outcome[1])

    @property
    def threshold(self) -> float:
        return float(self._outcome[2])

    def expect(self, function: Callable[[np.ndarray, np.ndarray], Any]) -> float:
        """E function(η(X), η̂(X)) over the law, by quasi-Monte Carlo integration."""
        return self._fitted.comparison.expect(function)

    def __repr__(self) -> str:
        return f"<Replication n={self.n}, seed={self.seed}, metric={self.metric.name}>"

    @cached_property
    def _fitted(self) -> Fitted:
        return self._make_fitted()

    @cached_property
    def _outcome(self) -> tuple[float, float, float, float]:
        if self._rule is None:
            raise DataError("a measure that reads the threshold needs reads_threshold = True")
        return self._fitted.evaluate(self._target, self._rule)


def _require_probabilities(least: float, greatest: float) -> None:
    if not (least >= -1e-9 and greatest <= 1 + 1e-9):
        problem = "NaN" if math.isnan(greatest) else "a value outside [0, 1]"
        raise DataError(f"predict must give probabilities, and gave {problem}")
