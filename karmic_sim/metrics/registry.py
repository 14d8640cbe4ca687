"""From a name, an expression or a function to a metric."""

import ast
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.metrics import builtin
from karmic_sim.metrics.base import Metric
from karmic_sim.metrics.constraints import PROPORTIONS, Constrained
from karmic_sim.metrics.custom import (
    ExpressionMetric,
    FunctionMetric,
    JumpingMetric,
    rate_in_shares,
    tree_of,
)
from karmic_sim.metrics.trial_laws import THRESHOLDS, BetaMixture

MetricLike = str | Metric | Callable[..., Any]

METRICS: dict[str, Metric] = {
    item.name: item
    for item in (
        builtin.Accuracy(),
        builtin.BalancedAccuracy(),
        builtin.FBeta(1),
        builtin.FBeta(2),
        builtin.Jaccard(),
        builtin.CohenKappa(),
        builtin.GeometricMean(),
        builtin.HarmonicMean(),
        builtin.QuadraticMean(),
        builtin.MatthewsCorrelation(),
    )
}

_LAWS = [BetaMixture((1.0,), (shapes,)) for shapes in ((1.0, 1.0), (0.5, 3.0), (3.0, 0.5))]


def metric(specification: MetricLike) -> Metric:
    """The metric for a name, an expression or a function of (tp, fp, fn, tn).

    Parameters
    ----------
    specification
        A name such as "f1", "f0.5", "mcc" or "accuracy"; an unknown one gets an error that lists
        them all. Or an expression or a function of the four shares, which sum to 1. Larger values
        are better. A product such as "sensitivity * (specificity >= 0.9)" is a `constrained` goal.

    Returns
    -------
    Metric
        Call it on the four shares, or on their tuple. It also has `gradient` and `slope`, and
        `scorer()` gives it to scikit-learn.

    Examples
    --------
    >>> import karmic_sim as km
    >>> float(km.metric("2*tp / (2*tp + fp + fn)")(0.25, 0.25, 0.25, 0.25))
    0.5
    """
    found = read_metric(specification)
    is_own = isinstance(found, ExpressionMetric | FunctionMetric | JumpingMetric)
    if is_own and found is not specification and not _has_interior_optimum(found):
        raise SpecificationError(
            f"the metric {found.name!r} has no interior optimum: it is best at a threshold of 0 or "
            "1. A metric must penalise both kinds of error, as 'f0.5' and 'f2' do, or bound one "
            "with km.constrained. It must be larger for better rules, so negate a loss."
        )
    return found


def read_metric(specification: MetricLike) -> Metric:
    """As `metric`, but a user's own need not have an interior optimum."""
    if isinstance(specification, Metric):
        return specification
    if str(getattr(specification, "__module__", "")).startswith("sklearn."):
        raise SpecificationError(
            "scikit-learn's scores take labels, and a metric here takes the confusion matrix. "
            f"Give an expression, or one of: {', '.join(METRICS)}."
        )
    if callable(specification):
        return _tried(FunctionMetric(specification))
    if not isinstance(specification, str):
        raise SpecificationError(
            f"a metric is a name, an expression or a function, not {specification!r}."
        )
    name = re.sub(r"(?<=[a-z])[- ](?=mean|accuracy|kappa)", "_", specification.strip().lower())
    if name in METRICS:
        return METRICS[name]
    if beta := re.fullmatch(r"f_?(\d+\.?\d*|\.\d+)", name):
        return builtin.FBeta(float(beta[1]))
    if name in PROPORTIONS:
        return ExpressionMetric(name)
    if re.fullmatch(r"\w*", name):
        raise unknown("metric", specification, METRICS)
    factors = _factors(tree_of(specification))
    constraints = [ast.unparse(it) for it in factors if isinstance(it, ast.Compare)]
    if constraints and len(factors) > len(constraints):
        rest = [ast.unparse(it) for it in factors if not isinstance(it, ast.Compare)]
        objective = rest[0] if len(rest) == 1 else " * ".join(f"({it})" for it in rest)
        return constrained(objective, " and ".join(constraints))
    return _tried(ExpressionMetric(specification))


def constrained(objective: MetricLike, constraint: str, *, confidence: float = 0.9) -> Constrained:
    """The goal of the best objective among the classifiers that meet a constraint.

    It goes wherever a metric does. The built-in rules choose a threshold that meets the constraint
    on new rows with that confidence. In a study, `vary` reaches `bound` and `confidence`.

    Parameters
    ----------
    objective
        A metric, or a rate such as "sensitivity".
    constraint
        A bound on one proportion, such as "specificity >= 0.9": the sensitivity, specificity,
        fnr, fpr, precision, npv or positive_rate, which is the share of positive calls.
    confidence
        At least 0.5, which is nearly the plain cut on the tuning rows, and below 1.

    Examples
    --------
    >>> import karmic_sim as km
    >>> goal = km.constrained("sensitivity", "specificity >= 0.9")
    >>> goal == km.metric("sensitivity * (specificity >= 0.9)")
    True
    >>> round(km.Gaussian(separation=2.0).bayes_rule(goal).utility, 3)
    0.764
    """
    aim = read_metric(objective)
    if not aim.has_gradient:
        raise SpecificationError(f"a goal takes one constraint, and {aim.name!r} has one already.")
    return Constrained(aim, *_read_constraint(constraint), confidence)


def _factors(tree: ast.expr) -> list[ast.expr]:
    factors: list[ast.expr] = []
    while isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Mult):
        factors, tree = [tree.right, *factors], tree.left
    return [tree, *factors]


def _read_constraint(text: Any) -> tuple[str, str, float]:
    """The proportion, relation and bound of a constraint."""
    if len(re.findall("[<>≤≥]", str(text))) > 1:
        raise SpecificationError(f"a goal takes one constraint, and {text!r} has more.")
    match tree_of(text) if isinstance(text, str) else None:
        case ast.Compare(left, [ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE() as sign], [right]):
            is_least = isinstance(sign, ast.Gt | ast.GtE) != isinstance(left, ast.Constant)
            sides = (right, left) if isinstance(left, ast.Constant) else (left, right)
            name, bound = map(ast.unparse, sides)
        case _:
            raise SpecificationError(f"a constraint reads 'specificity >= 0.9', not {text!r}.")
    name = next((it for it in PROPORTIONS if rate_in_shares(it) == name), name)
    if name not in PROPORTIONS or not isinstance(sides[1], ast.Constant):
        raise SpecificationError(
            f"a constraint bounds one proportion by a number, and {text!r} does not. The "
            f"proportions are: {', '.join(PROPORTIONS)}."
        )
    return name, ">=" if is_least else "<=", ast.literal_eval(bound)


def _tried(candidate: Metric) -> Metric:
    """The metric, once its value and gradient have been seen to work, and marked if it jumps."""
    confusion = (0.2, 0.15, 0.1, 0.55)
    step = 1e-6 * np.eye(4)
    try:
        if any(_jumps(candidate, law) for law in _LAWS):
            if not (isinstance(candidate, FunctionMetric) and _has_interior_optimum(candidate)):
                return JumpingMetric(candidate)
            warnings.warn(
                f"the metric {candidate.name!r} jumps. Bisection and a study's Bayes rule follow "
                "its gradient, which does not see the jump; 'smooth' and 'empirical' do. No "
                "constraint in it is guaranteed on new rows, unlike that of km.constrained.",
                stacklevel=1,
            )
        gradient = candidate.gradient(confusion)
        above, below = (candidate(tuple((confusion + sign * step).T)) for sign in (1, -1))
    except Exception as error:
        raise SpecificationError(
            f"the metric {candidate.name!r} must be a function of (tp, fp, fn, tn) that returns "
            "one number, made of arithmetic and NumPy's elementary functions. "
            f"It raised {type(error).__name__}: {error}"
        ) from error
    if not np.isfinite([above, below]).all():
        raise SpecificationError(f"the metric {candidate.name!r} is not finite at {confusion}.")
    size = max(np.abs(gradient).max(), np.abs(above).max())
    if not np.abs(gradient - (above - below) / 2e-6).max() <= 1e-4 * size:
        raise SpecificationError(f"the metric {candidate.name!r} has no gradient at {confusion}.")
    return candidate


def _jumps(candidate: Metric, law: BetaMixture) -> bool:
    """Whether the metric's largest step between two thresholds stays as they come together."""
    # Further out, a cell of the matrix is so small that a guard against 0/0 would count as a jump.
    thresholds, steps = THRESHOLDS[(THRESHOLDS > 0.003) & (THRESHOLDS < 0.997)], []
    for _ in range(4):
        values = np.nan_to_num(candidate(law.confusion(thresholds)), posinf=1e300, neginf=-1e300)
        changes = np.abs(np.diff(values))
        at = int(changes.argmax())
        steps.append(changes[at] if changes[at] > 1e-9 * np.abs(values).max() else 0.0)
        thresholds = np.linspace(thresholds[at], thresholds[at + 1], 17)
    return bool(steps[-1] > 0.9 * steps[-2])


def _has_interior_optimum(candidate: Metric) -> bool:
    for law in _LAWS:
        confusions = law.confusion(THRESHOLDS)
        if candidate.has_gradient:
            slope = candidate.slope(THRESHOLDS, confusions)
        else:
            slope = np.diff(np.nan_to_num(candidate(confusions), nan=-1e300, neginf=-1e300))
        if (np.logical_or.accumulate(slope > 0) & (slope < 0)).any():
            return True
    return False
