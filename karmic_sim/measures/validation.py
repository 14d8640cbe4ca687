"""Estimates of a classifier's performance from its own sample, as an analyst would make them."""

import math
import warnings
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from karmic_sim.base.errors import DataError, SpecificationError, unknown
from karmic_sim.base.sharing import shared
from karmic_sim.base.streams import Purpose
from karmic_sim.base.validation import number_between, whole_number
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.classifiers.splits import random_split, stratified_folds
from karmic_sim.distributions.integrals.performance import scores_at
from karmic_sim.distributions.integrals.points import Nodes
from karmic_sim.distributions.law import take
from karmic_sim.measures.base import MeasureBase
from karmic_sim.measures.built_in import MEASURES
from karmic_sim.metrics.constraints import PROPORTIONS, objective_of
from karmic_sim.results.variables import RULE_VARIABLES, Variable
from karmic_sim.simulation.fitted import Fitted, NoScoresError, Target

_STANDARD = [name for name, each in MEASURES.items() if each.reads and not each.variable.axes]
_WAYS = {
    "apparent": ("apparent", "is taken on the rows that were fitted"),
    "split": ("split-sample", "comes from a fit to {split:.0%} of the rows, scored on the rest"),
    "cv": ("cross-validated", "pools the held-out predictions of {folds} stratified folds"),
    "bootstrap": (
        "bootstrap-corrected",
        "is the apparent one less the mean optimism of {resamples} fits to resamples, each scored "
        "on its own rows and on the sample",
    ),
}
"""Each way's adjective, and what a report says of it."""
_OPTIONS = {"split": ("split", 0.5), "folds": ("cv", 10), "resamples": ("bootstrap", 100)}
"""The way that takes each option, and the default."""


@dataclass(frozen=True)
class Validation(MeasureBase):
    """An estimate of a measure from the sample alone, whose truth is that fit's own measure.

    Its variable is `<measure>_<how>`. Each refit repeats the whole method, the tuning of its
    threshold included.

    Parameters
    ----------
    measure
        "utility", or a standard measure that is one number, such as "auc" or "sensitivity".
    how
        "apparent" scores the rows that were fitted. "split" fits to a part of each class and
        scores the rest. "cv" pools the held-out predictions of stratified folds. "bootstrap" takes
        from the apparent value the mean optimism of fits to resamples.
    split, folds, resamples
        The share that is fitted (0.5), the number of folds (10), and that of resamples (100).

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian(separation=1, dim=20)], estimators=[km.GLM()],
    ...     outcomes=[km.Validation("auc", "apparent")], n=[100], seeds=10,
    ... )
    >>> km.performance(study.run(), "auc_apparent")["bias"].item() > 0.1
    True
    """

    measure: str
    how: str
    _: KW_ONLY
    split: float | None = None
    folds: int | None = None
    resamples: int | None = None

    revision: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if self.measure not in ["utility", *_STANDARD]:
            raise unknown("measure for Validation:", self.measure, ["utility", *_STANDARD])
        if self.how not in list(_WAYS):
            raise unknown("way to validate:", self.how, _WAYS)
        for option, (how, default) in _OPTIONS.items():
            given = getattr(self, option)
            if how == self.how:
                object.__setattr__(self, option, default if given is None else _read(option, given))
            elif given is not None:
                raise SpecificationError(f"{option} is for {how!r}, not for {self.how!r}.")

    @property
    def name(self) -> str:
        return f"{self.measure}_{self.how}"

    @property
    def variable(self) -> Variable:
        truth = RULE_VARIABLES.get(self.measure) or MEASURES[self.measure].variable
        adjective, way = _WAYS[self.how]
        if truth.per_rule and self.how != "apparent":
            way += "; every fit tunes its own threshold"
        return Variable(
            self.name,
            f"{adjective} {truth.words}",
            f"The {adjective} {truth.words} {way.format_map(vars(self))}.",
            per_rule=truth.per_rule,
            target=self.measure,
            reads_metric=self.measure == "utility",
        )

    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[float, ...]:
        X, labels = fitted.draw.X, fitted.draw.labels
        if self.how in ("split", "cv"):
            refits = _held_out(fitted, self.split, self.folds)
            pooled = [self._predicted(fit, take(X, rows), target, rule) for fit, rows in refits]
            scored = np.concatenate([rows for _, rows in refits])
            return (self._value(np.concatenate(pooled), labels[scored], target),)
        apparent = self._value(self._predicted(fitted, X, target, rule), labels, target)
        if self.resamples is None:
            return (apparent,)
        optimism = []
        for fit, rows in _resampled(fitted, self.resamples):
            with suppress(DataError):
                predicted = self._predicted(fit, X, target, rule)
                own = self._value(predicted[rows], labels[rows], target)
                optimism.append(own - self._value(predicted, labels, target))
        if not (kept := [each for each in optimism if math.isfinite(each)]):
            raise DataError("no resample has a value")
        if len(kept) < self.resamples:
            warnings.warn("some resamples have no value, and are left out", stacklevel=1)
        return (apparent - float(np.mean(kept)),)

    def _predicted(self, fit: Fitted, X: Any, target: Target, rule: RuleBase | None) -> np.ndarray:
        """A rule's calls, or else the log odds."""
        if rule is not None:
            labeller = fit.decision(target, rule)
            return labeller.comparison.predict(X) > labeller.cut
        only_ranks = MEASURES[self.measure].reads == "ranking"
        risks = (fit.ranking() if only_ranks else fit.comparison()).predict(X)
        log_odds = special.logit(risks)
        if np.isinf(log_odds).any():  # The risks may only have been rounded to 0 or 1.
            with suppress(NoScoresError):
                stated = fit.scores.log_odds(fit.draw.named(X))
                if stated is not None and np.allclose(special.expit(stated), risks, atol=1e-6):
                    return stated
        return log_odds

    def _value(self, predicted: np.ndarray, labels: np.ndarray, target: Target) -> float:
        if predicted.dtype != bool:
            rows = Nodes(None, labels.astype(float), np.ones(len(labels)), 1)
            return getattr(scores_at(rows, predicted)[0], self.measure)()
        matrix = (np.bincount(2 * ~predicted + ~labels, minlength=4) / len(labels)).tolist()
        if self.measure == "utility":
            return float(objective_of(target.goal)(tuple(matrix)))
        part, rest = (matrix[at] for [at] in PROPORTIONS[self.measure])
        return part / (part + rest) if part + rest else math.nan


def _read(option: str, given: Any) -> float:
    if option == "split":
        return number_between(option, given, 0, 1)
    return whole_number(option, given, least=2 if option == "folds" else 1)


@shared
def _held_out(fitted: Fitted, split: float | None, folds: int | None) -> list[tuple[Fitted, Any]]:
    """Fits to parts of the sample, each with the rows that it did not see."""
    labels, rng = fitted.draw.labels, fitted.draw.stream(Purpose.MEASURE).generator()
    parts = (
        [random_split(labels, split, rng)] if split else stratified_folds(labels, folds or 0, rng)
    )
    return [(fitted.refit(fitted.draw.part(part.fitting)), part.tuning) for part in parts]


@shared
def _resampled(fitted: Fitted, count: int) -> list[tuple[Fitted, np.ndarray]]:
    """Fits to resamples, each with its rows, less those that cannot be fitted."""
    size, rng = len(fitted.draw.labels), fitted.draw.stream(Purpose.MEASURE).generator()
    fits = []
    for rows in rng.integers(size, size=(count, size)):
        with suppress(DataError):
            fits.append((fitted.refit(fitted.draw.part(rows)), rows))
    return fits
