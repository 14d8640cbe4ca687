"""What the theory needs to know of each law, metric and estimator."""

import math
from dataclasses import asdict, replace

import numpy as np

from karmic_sim.base.truth import Truth
from karmic_sim.base.validation import rounded
from karmic_sim.distributions.bayes import BayesRule
from karmic_sim.distributions.integrals.population import Population
from karmic_sim.estimators.base import EstimatorBase
from karmic_sim.metrics import checks
from karmic_sim.metrics.base import Metric
from karmic_sim.metrics.builtin import NoMetric
from karmic_sim.metrics.constraints import Lagrangian
from karmic_sim.metrics.trial_laws import THRESHOLDS
from karmic_sim.results.variables import EstimatorFacts, LawFacts

_SMALLEST_ATOM = 1e-4
"""A smaller one may be a row of a reference sample."""


def law_facts(population: Population, metric: Metric, bayes: BayesRule) -> LawFacts:
    rate = bayes.positive_rate
    if isinstance(metric, NoMetric):
        stated = replace(
            population.law.facts(bayes.threshold),
            margin_exponent=math.nan,
            positive_density=math.nan,
        )
        return LawFacts(**asdict(stated), positive_rate=rate, n_features=len(population.columns))
    fractional, concave = checks.is_linear_fractional(metric, rate), checks.is_concave(metric, rate)
    return LawFacts(
        **asdict(population.law.facts(bayes.threshold)),
        bayes_threshold=bayes.threshold,
        bayes_threshold_error=bayes.threshold_error,
        bayes_utility=bayes.utility,
        bayes_utility_error=bayes.utility_error,
        bayes_multiplier=bayes.multiplier,
        allowed_misses=rounded(1 - metric.goal.confidence)
        if isinstance(metric, Lagrangian)
        else math.nan,
        attainable_gain=max(bayes.utility - _best_constant_utility(metric, rate), 0.0),
        positive_rate=rate,
        n_features=len(population.columns),
        karmic_constant=float(metric.karmic_constant(bayes.confusion)),
        linear_fractional=fractional,
        concave=concave,
        bounded_hessian=checks.has_bounded_hessian(metric, rate),
        smooth_at_optimum=checks.is_smooth_at(metric, bayes.confusion),
        needs_a_coin=_tied_mass(population, bayes) > _SMALLEST_ATOM,
        quasi_concave=fractional or concave or _has_one_peak(population, metric),
    )


def _tied_mass(population: Population, bayes: BayesRule) -> float:
    """The share of the law that has η = δ*, and that the Bayes rule calls positive."""
    if not bayes.tie_share:
        return 0.0
    return sum(bayes.confusion[:2]) - float(sum(population.confusion(bayes.threshold)[:2]))


def _best_constant_utility(metric: Metric, rate: float) -> float:
    """The utility of the best classifier that ignores x. It may toss a coin, as G-mean needs."""
    called = np.linspace(0, 1, 1001)
    matrices = (rate * called, (1 - rate) * called, rate * (1 - called), (1 - rate) * (1 - called))
    utilities = metric(matrices)
    return float(np.max(utilities, where=np.isfinite(utilities), initial=-math.inf))


def _has_one_peak(population: Population, metric: Metric) -> bool:
    """Whether the metric has one peak on this law, if that can be told, and on 100 others."""
    if population.is_smooth:
        depth, _ = checks.deepest_dip(metric(population.confusion(THRESHOLDS)))
        if depth > checks.DIP_TOLERANCE:
            return False
    return checks.tqc_witness(metric, 100, rng=0) is None


def truth_of(population: Population, facts: LawFacts) -> Truth:
    forms = population.forms
    return Truth(
        columns=population.columns,
        relevant=forms.relevant or population.columns,
        link=forms.linear_index.link if forms.linear_index else None,
        smoothness=facts.smoothness,
        strong_density=facts.strong_density,
        margin_exponent=facts.margin_exponent,
        positive_rate=facts.positive_rate,
        bayes_threshold=facts.bayes_threshold,
        bayes_utility=facts.bayes_utility,
    )


def estimator_facts(
    estimator: EstimatorBase, population: Population, truth: Truth
) -> EstimatorFacts:
    rate, constant = estimator.rate(truth), math.nan
    is_mle = rate == 1 and truth.link is not None and estimator.linear_link() == truth.link
    law, formula = population.forms.linear_rules, estimator.parsed_formula()
    columns = formula and formula.plain_columns(truth.columns)
    if is_mle and law and columns and not math.isnan(truth.bayes_threshold):
        constant = law.disagreement_constant(truth.bayes_threshold, len(columns))
    return EstimatorFacts(rate_exponent=rate, well_specified=is_mle, disagreement_constant=constant)
