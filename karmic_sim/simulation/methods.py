"""A whole method's fit to all the rows of a draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from karmic_sim.base.errors import DataError, OneClassError
from karmic_sim.base.items import Adapter
from karmic_sim.base.sharing import shared
from karmic_sim.base.streams import Purpose
from karmic_sim.base.truth import Truth
from karmic_sim.classifiers.labels import Labels
from karmic_sim.classifiers.methods import MethodBase, Own, ScikitMethod, TwoStepMethod
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.distributions.integrals.comparison import Comparison
from karmic_sim.estimators.scores import Scores, only_ranks
from karmic_sim.formulas.array_frame import as_frame
from karmic_sim.metrics.base import Metric
from karmic_sim.simulation.draw import Draw
from karmic_sim.simulation.fitted import Fitted, Labeller, Target
from karmic_sim.simulation.learners import EstimatorLearner, Learner, training_size


def steps_of(method: MethodBase, truth: Truth, metric: Metric, n: int) -> tuple[Learner, RuleBase]:
    """Its fit to n rows of a law with these facts, and the rule that follows the fit."""
    method = method.for_metric(metric)
    if not isinstance(method, TwoStepMethod):
        return MethodLearner(method, metric if method.reads_metric else None, n), Own()
    method.estimator.check(truth.columns)
    cv = method.declared.cv
    n_train = training_size(n, method.declared.split) if cv is None else n
    return EstimatorLearner(method.estimator.bind(truth), n_train, cv), method.rule.bind(truth)


@dataclass(frozen=True)
class MethodLearner(Learner):
    """A whole method on all the rows. `metric` is None if its fit does not read one."""

    method: Any
    metric: Metric | None
    n_train: int

    @property
    def ingredients(self) -> tuple[Any, ...]:
        return Own.kind, self.method, self.metric

    def fit(self, draw: Draw, points: int) -> Fitted:
        if not 0 < np.count_nonzero(draw.labels) < len(draw.labels):
            raise OneClassError("the training rows hold a single class")
        data, stream = draw.labelled(slice(None)), draw.stream(Purpose.ESTIMATOR)
        with stream.seeded():
            model = self.method.train(as_frame(data), self.metric, stream)
        if not callable(getattr(model, "predict", None)):
            raise DataError(f"a method's fit must return an object with predict, not {model!r}")
        # A measure finds a scikit-learn model in `fit.model`, as it does an estimator's.
        shown = Scores(model) if isinstance(self.method, ScikitMethod) else model
        return FittedMethod(draw, self, points, Labels(model, data, stream), Adapter(shown))

    def load_libraries(self) -> None:
        if hasattr(self.method.declared, "load_libraries"):
            self.method.declared.load_libraries()


class FittedMethod(Fitted):
    """A classifier of all the rows, whose own `predict` decides."""

    def __init__(
        self, draw: Draw, learner: Learner, points: int, labels: Labels, fit: Adapter
    ) -> None:
        self._labels = labels
        probabilities = None if only_ranks(labels.declared) else labels.scores
        super().__init__(draw, learner, points, fit, probabilities)

    def decide(self, target: Target, rule: RuleBase) -> Labeller:
        return self._own_decision()

    @shared
    def _own_decision(self) -> Labeller:
        threshold = self._labels.threshold
        if self._labels.scores is None and not 0 <= threshold <= 1:
            threshold = np.nan  # It is no probability. In a feature's units it is the `cutpoint`.
        return Labeller(self._compared(self._labels), 0.5, threshold)

    @shared
    def ranking(self) -> Comparison:
        if self._scores or not self._labels.scores:
            return self.comparison()
        return self._compared(self._labels.scores)
