"""One replication, as users see it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.base.errors import DataError
from karmic_sim.base.streams import Purpose
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.distributions.law import is_frame
from karmic_sim.estimators.glm.separation import keeping_separated
from karmic_sim.formulas.array_frame import RESPONSE, as_frame
from karmic_sim.metrics.base import Confusion
from karmic_sim.simulation.draw import Draw
from karmic_sim.simulation.fitted import Fitted, Score, Target

if TYPE_CHECKING:
    import pandas as pd


class Replication:
    """One sample, fit, metric and threshold rule: what a measure reads, and `replay` returns.

    Everything past `data` is computed on first use, so a fit that fails raises only then.
    """

    def __init__(
        self,
        draw: Draw,
        fitted: Callable[[], Fitted],
        n_train: int,
        target: Target,
        rule: RuleBase | None,
        labels: dict[str, Any] | None,
    ) -> None:
        self._labels = labels
        self._draw, self._fitted, self._target, self._rule = draw, fitted, target, rule
        self.n, self.n_train, self.seed = len(draw.labels), n_train, draw.seed
        self.metric = target.goal
        self.bayes_threshold = target.bayes.threshold if target.has_metric else math.nan
        self.bayes_utility = target.bayes.utility if target.has_metric else math.nan

    @cached_property
    def data(self) -> pd.DataFrame:
        """All n rows. The first `n_train` fit the model, and any others are held out."""
        return as_frame(self._draw.labelled(slice(None)))

    @property
    def cell(self) -> dict[str, Any]:
        """The cell's label on each dimension, with the real value of each varied parameter."""
        if self._labels is None:
            raise DataError("a measure that reads the cell needs reads_cell = True")
        return dict(self._labels)

    @cached_property
    def law(self) -> Any:
        return self._draw.law.private_copy()

    @cached_property
    def fit(self) -> Any:
        return self._fitted().fit.private_copy()

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator of the measure's own."""
        return self._draw.stream(Purpose.MEASURE).generator()

    @property
    def excess(self) -> float:
        return float(self._score.excess)

    @property
    def utility(self) -> float:
        return float(self._score.utility)

    @property
    def threshold(self) -> float:
        return float(self._score.threshold)

    @property
    @keeping_separated()
    def confusion(self) -> Confusion:
        """The shares (TP, FP, FN, TN) of the classifier under the law."""
        return self._fitted().confusion(self._target, self._own_rule)

    def expect(self, function: Callable[..., Any]) -> float:
        """E function(η(X), η̂(X)) over the law. A third argument gets X, as a frame."""
        wanted = (
            []
            if isinstance(function, np.ufunc)
            else inspect.signature(function).parameters.values()
        )
        comparison = self._fitted().comparison()
        if sum(each.default is each.empty for each in wanted) != 3:
            return comparison.expect(function)

        def integrand(eta: np.ndarray, estimate: np.ndarray, features: Any) -> Any:
            return function(eta, estimate, as_frame(self._draw.named(features)))

        return comparison.expect(integrand, with_features=True)

    @keeping_separated()
    def refit(self, rows: Any) -> Replication:
        """The replication of the whole method on other rows, with its threshold tuned again.

        `rows` are positions in `data`, which may repeat, or a mask, or a frame like `data`.
        """
        draw, columns = self._draw, list(self._draw.population.columns)
        try:
            if not is_frame(rows):
                draw = draw.part(np.arange(self.n)[rows].reshape(-1))
            elif rows[RESPONSE].isin([0, 1]).all():
                X = rows[columns].reset_index(drop=True)
                is_plain = not is_frame(draw.X) and X.notna().all(axis=None)
                labels = rows[RESPONSE].to_numpy(dtype=bool)
                draw = draw.with_rows(X.to_numpy(dtype=float) if is_plain else X, labels)
            else:
                raise ValueError(f"{RESPONSE} must be 0 or 1")
        except (LookupError, ValueError) as error:
            raise DataError(
                f"refit takes positions among the {self.n:,} rows, a mask, or a frame like data: "
                f"{error}"
            ) from None
        fit = self._fitted().refit(draw)
        return Replication(draw, lambda: fit, fit.n_train, self._target, self._rule, self._labels)

    def __repr__(self) -> str:
        return f"<Replication n={self.n}, seed={self.seed}, metric={self.metric.name}>"

    @cached_property
    @keeping_separated()
    def _score(self) -> Score:
        return self._fitted().score(self._target, self._own_rule)

    @property
    def _own_rule(self) -> RuleBase:
        if self._rule is None:
            raise DataError("a measure that reads the threshold needs reads_threshold = True")
        return self._rule
