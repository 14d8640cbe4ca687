"""Control variates: numbers of a replication that have mean zero and move with its outcomes.

A simulation knows η, so it knows the noise y − η(x) of each label. Given the features, a weighted
sum of that noise has mean zero, and two such sums have a known covariance. That holds at every n
and whether or not the model is right, so long as no weight depends on a label. The weights here
make each sum the first-order error of the fit or of the threshold. `docs/theory.md` has more.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special
from scipy.linalg.lapack import dposv

from karmic_sim.base.sharing import shared
from karmic_sim.classifiers.rules import RuleBase
from karmic_sim.distributions.integrals.landmarks import landmarks
from karmic_sim.distributions.integrals.population import fixed_point
from karmic_sim.distributions.law import LawBase
from karmic_sim.measures.base import MeasureBase
from karmic_sim.results.records import WIDTH
from karmic_sim.results.variables import CONTROL, Variable
from karmic_sim.simulation.draw import Draw
from karmic_sim.simulation.fitted import Fitted, Target

_RIDGE = 1e-6
_TRIALS, _TRIAL_ROWS = 1000, 256

_OF_THE_FIT = {
    "shift": "error of the fit at the Bayes boundary",
    "stretch": "error of the fit's slope along η",
    "boundary_error": "mean square error of the fit over the Bayes boundary",
    "wald": "Wald distance of the fit",
    "shift_squared": "square of the shift",
    "shift_stretch": "shift times stretch",
    "stretch_squared": "square of the stretch",
    "level": "mean error of the fit over the law",
}
_OF_THE_RULE = {
    "cut": "error of the threshold",
    "cut_squared": "square of the threshold's error",
    "cut_shift": "the threshold's error times the shift",
    "cut_stretch": "the threshold's error times the stretch",
}


@dataclass(frozen=True)
class Controls(MeasureBase):
    """As many controls as one cell holds, from the position `first` on."""

    revision: ClassVar[int] = 1
    name: ClassVar[str] = "controls"
    first: int

    @property
    def variable(self) -> Variable:
        return self.variables[0]

    @property
    def variables(self) -> list[Variable]:
        own = list((_OF_THE_FIT | _OF_THE_RULE).items())[self.first : self.first + WIDTH]
        per_rule = self.first == len(_OF_THE_FIT)
        return [
            Variable(
                CONTROL + name, f"{text}, less its expectation", per_rule=per_rule, role="control"
            )
            for name, text in own
        ]

    def compute(self, fitted: Fitted, target: Target, rule: RuleBase | None) -> tuple[float, ...]:
        if rule is not None:
            return _of_the_rule(fitted, target, rule)
        return _of_the_fit(fitted, target).controls[self.first : self.first + WIDTH]


CONTROLS = [Controls(first) for first in range(0, len(_OF_THE_FIT) + len(_OF_THE_RULE), WIDTH)]


def has_independent_rows(law: LawBase, n: int) -> bool:
    """Whether samples of a user's law look like independent rows, as the controls assume.

    With fixed class sizes, or with clusters, sums over rows do not have the variance of their
    terms.
    """
    if not law.knows_noise:
        return False
    rng, rows = np.random.default_rng(0), min(n, _TRIAL_ROWS)
    samples = (law.sample(rows, rng) for _ in range(_TRIALS))
    labels, eta = np.array([(y, law.eta(X)) for X, y in samples]).transpose(1, 0, 2)
    for terms in (labels - eta, labels - labels.mean(), eta - eta.mean()):
        between_rows = terms.sum(axis=1) ** 2 - (terms**2).sum(axis=1)
        error = between_rows.std() / np.sqrt(_TRIALS)
        if abs(between_rows.mean()) > 5.5 * error + 1e-9:
            return False
    return True


class _Step(NamedTuple):
    """One step of Fisher scoring from the truth, which is nearly the fit's error."""

    terms: np.ndarray
    """By fitted row, the weights of its noise in the score."""
    inverse: np.ndarray
    """The matrix that turns the score into the step."""
    step: np.ndarray
    centred_square: np.ndarray
    """The step's outer product with itself, less its expectation."""
    wald: float


class _FitControls(NamedTuple):
    controls: tuple[float, ...]
    directions: np.ndarray
    """The two rows that take the score to the shift and the stretch."""
    terms: np.ndarray


@shared
def _step(fitted: Fitted) -> _Step:
    rows, noise = slice(fitted.n_train), fitted.draw.noise
    terms = fitted.scores.score_terms(noise.eta[rows])
    information = (terms.T * noise.variance[rows]).dot(terms)
    # The ridge lets columns repeat each other. The expectations below are exact whatever it is.
    ridged = information + np.diag(_RIDGE * information.diagonal() + 1e-100)
    inverse = dposv(ridged, np.eye(len(ridged)))[1]
    step = inverse.dot(noise.residual[rows].dot(terms))
    square = step[:, None] * step - inverse.dot(information).dot(inverse)
    return _Step(terms, inverse, step, square, float(np.vdot(information, square)))


@shared
def _of_the_fit(fitted: Fitted, target: Target) -> _FitControls:
    terms, inverse, step, square, wald = _step(fitted)
    features, weights = landmarks(fitted.draw.population, target.bayes)
    marks = fitted.scores.terms(fitted.draw.named(features))
    directions = weights.dot(marks)
    on_boundary = (marks.T * weights[0]).dot(marks)
    shift, stretch, level = directions.dot(step)
    products = directions.dot(square).dot(directions.T)
    error = np.vdot(on_boundary, square)
    controls = (shift, stretch, error, wald, products[0, 0], products[0, 1], products[1, 1], level)
    return _FitControls(controls, directions[:2].dot(inverse), terms)


def _of_the_rule(fitted: Fitted, target: Target, rule: RuleBase) -> tuple[float, ...]:
    draw, is_cross_fitted = fitted.draw, fitted.n_train == fitted.draw.n
    rows = slice(0 if is_cross_fitted else fitted.n_train, None)
    eta, variance = draw.noise.eta[rows], draw.noise.variance[rows]
    weights, of_features = _through_the_matrix(draw, eta, target)
    if not rule.needs_probabilities:
        # A rule that reads only the ranking learns from the labels what each score is worth.
        weights = weights - _recalibration(eta, variance, target.bayes.threshold)
    cut = weights.dot(draw.noise.residual[rows]) + of_features.sum()
    weighted = weights * variance
    square = cut * cut - weighted.dot(weights) - of_features.dot(of_features)
    controls, directions, terms = _of_the_fit(fitted, target)
    products = cut * np.array(controls[:2])
    if is_cross_fitted:
        products -= directions.dot(weighted.dot(terms))
    return (cut / len(eta), square / len(eta) ** 2, *(products / len(eta)))


def _recalibration(eta: np.ndarray, variance: np.ndarray, threshold: float) -> np.ndarray:
    """The weights of the noise in a logistic regression on logit(η), read at the threshold."""
    index = special.logit(np.clip(eta, 1e-9, 1 - 1e-9))
    total = variance.mean() + 1e-100
    centre = variance.dot(index) / len(eta) / total
    index -= centre
    slope = (special.logit(threshold) - centre) / (variance.dot(index**2) / len(eta) + 1e-100)
    return threshold * (1 - threshold) * (1 / total + slope * index)


def _through_the_matrix(draw: Draw, eta: np.ndarray, target: Target) -> tuple[np.ndarray, ...]:
    """How each row moves the root of H: the weight of its noise, and a term of its features.

    That term has mean zero only under the scoring law, and only if the Bayes rule's matrix is
    exact. Otherwise there are none.
    """
    tp, fp, fn, tn = _sensitivities(target)
    called = target.bayes.calls(eta)
    weights = (fn - tn) + called * (tp - fp - fn + tn)
    if draw.law is not draw.law.scoring_law or np.isfinite(draw.population.reference_rows):
        return weights, np.empty(0)
    return weights, weights * eta + called * (fp - tn) + tn


@lru_cache(maxsize=256)
def _sensitivities(target: Target) -> tuple[float, ...]:
    """How a row in each cell of the Bayes rule's matrix moves the root of H. Their mean is zero."""
    matrix, size = np.array(target.bayes.confusion), 1e-6
    moved = matrix[:, None] + size * (np.eye(4) - matrix[:, None])
    roots = fixed_point(target.metric, tuple(moved)) - fixed_point(target.metric, tuple(matrix))
    if not np.abs(roots).max() > 1e-5 * size:
        return (0.0,) * 4
    return tuple(((roots - roots @ matrix) / size).tolist())
