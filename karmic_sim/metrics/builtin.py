"""The built-in metrics. Only arithmetic is used, so that each is quick on floats and arrays."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from karmic_sim.base.validation import number_between
from karmic_sim.metrics.base import Confusion, Metric


@dataclass(frozen=True)
class Accuracy(Metric):
    """TP + TN."""

    revision: ClassVar[int] = 1
    name = "accuracy"
    definition = "TP + TN"

    def value(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        return tp + tn

    def partials(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Confusion:
        return 1.0, 0.0, 0.0, 1.0


@dataclass(frozen=True)
class NoMetric(Accuracy):
    """Takes the place of the metrics in a study that has none.

    Integrals are taken as differences from a Bayes rule, and that of accuracy serves as well as
    any. No value of this metric is recorded.
    """

    name = "none"


@dataclass(frozen=True)
class FBeta(Metric):
    """(1+β²)TP / ((1+β²)TP + β²FN + FP)."""

    revision: ClassVar[int] = 1
    beta: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "beta", number_between("the β of an F score", self.beta, 0))

    @property
    def name(self) -> str:
        return f"f{self.beta:g}"

    @property
    def title(self) -> str:
        return self.name.upper()

    @property
    def definition(self) -> str:
        weight = self.beta**2
        top, missed = f"{1 + weight:g} TP", f"{weight:g} FN".removeprefix("1 ")
        return f"{top}/({top} + {missed} + FP)"

    def value(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        weight = self.beta * self.beta
        return (1 + weight) * tp / ((1 + weight) * tp + weight * fn + fp)

    def partials(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Confusion:
        weight = self.beta * self.beta
        errors = weight * fn + fp
        total = (1 + weight) * tp + errors
        scale = (1 + weight) / (total * total)
        return scale * errors, -scale * tp, -scale * weight * tp, 0.0


@dataclass(frozen=True)
class Jaccard(Metric):
    """TP / (TP + FP + FN)."""

    revision: ClassVar[int] = 1
    name = "jaccard"
    title = "Jaccard index"
    definition = "TP/(TP + FP + FN)"

    def value(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        return tp / (tp + fp + fn)

    def partials(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Confusion:
        scale = 1 / (tp + fp + fn) ** 2
        return scale * (fp + fn), -scale * tp, -scale * tp, 0.0


@dataclass(frozen=True)
class CohenKappa(Metric):
    """2(TP·TN − FP·FN) / ((TP+FP)(FP+TN) + (TP+FN)(FN+TN))."""

    revision: ClassVar[int] = 1
    name = "cohen_kappa"
    title = "Cohen's kappa"
    definition = "the accuracy beyond chance, as a share of the most that is possible"

    def value(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        return 2 * (tp * tn - fp * fn) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))

    def partials(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Confusion:
        chance = (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)
        kappa = 2 * (tp * tn - fp * fn) / chance
        return (
            (2 * tn - kappa * (fp + fn + 2 * tn)) / chance,
            (-2 * fn - kappa * (tp + tn + 2 * fp)) / chance,
            (-2 * fp - kappa * (tp + tn + 2 * fn)) / chance,
            (2 * tp - kappa * (fp + fn + 2 * tp)) / chance,
        )


@dataclass(frozen=True)
class MatthewsCorrelation(Metric):
    """(TP·TN − FP·FN) / √((TP+FP)(TP+FN)(TN+FP)(TN+FN))."""

    revision: ClassVar[int] = 1
    name = "mcc"
    title = "MCC"
    definition = "the correlation between the labels and the predictions"

    def value(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        return (tp * tn - fp * fn) / ((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)) ** 0.5

    def partials(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Confusion:
        called, passed, positive, negative = tp + fp, tn + fn, tp + fn, tn + fp
        scale = 1 / (called * passed * positive * negative) ** 0.5
        half = (tp * tn - fp * fn) / 2
        return (
            scale * (tn - half / called - half / positive),
            scale * (-fn - half / called - half / negative),
            scale * (-fp - half / passed - half / positive),
            scale * (tp - half / passed - half / negative),
        )


class MeanOfRates(Metric):
    """A metric of the true positive and true negative rates alone."""

    revision: ClassVar[int] = 1

    @abstractmethod
    def mean(self, tpr: Any, tnr: Any) -> Any: ...

    @abstractmethod
    def mean_partials(self, tpr: Any, tnr: Any) -> tuple[Any, Any]: ...

    def value(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Any:
        return self.mean(tp / (tp + fn), tn / (tn + fp))

    def partials(self, tp: Any, fp: Any, fn: Any, tn: Any) -> Confusion:
        positive, negative = tp + fn, tn + fp
        d_tpr, d_tnr = self.mean_partials(tp / positive, tn / negative)
        d_tpr, d_tnr = d_tpr / (positive * positive), d_tnr / (negative * negative)
        return d_tpr * fn, -d_tnr * tn, -d_tpr * tp, d_tnr * fp


@dataclass(frozen=True)
class BalancedAccuracy(MeanOfRates):
    """(TPR + TNR) / 2."""

    name = "balanced_accuracy"
    definition = "(TPR + TNR)/2"

    def mean(self, tpr: Any, tnr: Any) -> Any:
        return (tpr + tnr) / 2

    def mean_partials(self, tpr: Any, tnr: Any) -> tuple[Any, Any]:
        return 0.5, 0.5


@dataclass(frozen=True)
class GeometricMean(MeanOfRates):
    """√(TPR·TNR)."""

    name = "g_mean"
    title = "G-mean"
    definition = "the geometric mean of TPR and TNR"

    def mean(self, tpr: Any, tnr: Any) -> Any:
        return (tpr * tnr) ** 0.5

    def mean_partials(self, tpr: Any, tnr: Any) -> tuple[Any, Any]:
        scale = 0.5 / (tpr * tnr) ** 0.5
        return scale * tnr, scale * tpr


@dataclass(frozen=True)
class HarmonicMean(MeanOfRates):
    """2·TPR·TNR / (TPR + TNR)."""

    name = "h_mean"
    title = "H-mean"
    definition = "the harmonic mean of TPR and TNR"

    def mean(self, tpr: Any, tnr: Any) -> Any:
        return 2 * tpr * tnr / (tpr + tnr)

    def mean_partials(self, tpr: Any, tnr: Any) -> tuple[Any, Any]:
        scale = 2 / (tpr + tnr) ** 2
        return scale * tnr * tnr, scale * tpr * tpr


@dataclass(frozen=True)
class QuadraticMean(MeanOfRates):
    """1 − √((FNR² + FPR²) / 2)."""

    name = "q_mean"
    title = "Q-mean"
    definition = "1 less the root mean square of 1 − TPR and 1 − TNR"

    def mean(self, tpr: Any, tnr: Any) -> Any:
        return 1 - (((1 - tpr) ** 2 + (1 - tnr) ** 2) / 2) ** 0.5

    def mean_partials(self, tpr: Any, tnr: Any) -> tuple[Any, Any]:
        scale = 0.5 / (((1 - tpr) ** 2 + (1 - tnr) ** 2) / 2) ** 0.5
        return scale * (1 - tpr), scale * (1 - tnr)
