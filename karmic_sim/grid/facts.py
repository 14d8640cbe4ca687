"""What the theory needs to know of each law, metric and estimator. NaN is unknown; 1 is true."""

import math
from typing import Any

from karmic_sim.distributions.bayes import BayesRule
from karmic_sim.distributions.integrals.population import Population
from karmic_sim.distributions.law import fact
from karmic_sim.formulas.formula import Formula
from karmic_sim.hooks import offered, offered_by_package
from karmic_sim.metrics import checks
from karmic_sim.metrics.base import Metric
from karmic_sim.metrics.trial_laws import THRESHOLDS
from karmic_sim.truth import Truth

_STATED = {
    "margin_exponent": "margin exponent at the Bayes threshold",
    "smoothness": "Hölder smoothness of η",
    "density_bound": "upper bound on the density of η(X)",
    "positive_density": "whether the density of η(X) is positive",
    "integrable_characteristic": "whether η(X) has an integrable characteristic function",
    "strong_density": "whether X has a density bounded above and below on a compact support",
}
LAW_FACTS = _STATED | {
    "bayes_threshold": "Bayes threshold",
    "bayes_utility": "Bayes utility",
    "bayes_utility_error": "standard error of the Bayes utility, where it comes from a sample",
    "positive_rate": "P(Y=1)",
    "n_features": "number of features",
    "karmic_constant": "C_G at the Bayes rule",
    "linear_fractional": "whether the metric is a ratio of linear functions",
    "concave": "whether the metric is concave",
    "bounded_hessian": "whether the metric has a bounded Hessian",
    "quasi_concave": "whether the metric is threshold-quasi-concave",
}
ESTIMATOR_FACTS = {
    "rate_exponent": "exponent r of the estimation rate a_n = n^r",
    "well_specified": "whether the estimator is the MLE of a model that holds η",
    "disagreement_constant": "limit of the mean disagreement W times n_train^((1+α)/2)",
}
LONG_NAMES = (
    LAW_FACTS
    | ESTIMATOR_FACTS
    | {
        "rule_kind": "kind of threshold rule",
        "rule_key": "what identifies the threshold rule, whatever its label",
        "n_train": "number of rows that fit the model",
    }
)


def truth_of(population: Population, bayes: BayesRule) -> Truth:
    law, index = population.law, offered(population.law, "linear_index")
    return Truth(
        columns=population.columns,
        relevant=tuple(offered(law, "relevant") or population.columns),
        link=(*index(), "logit")[2] if index else None,
        smoothness=fact(law, "smoothness", bayes.threshold),
        margin_exponent=fact(law, "margin_exponent", bayes.threshold),
        positive_rate=bayes.positive_rate,
        bayes_threshold=bayes.threshold,
        bayes_utility=bayes.utility,
    )


def law_facts(population: Population, metric: Metric, bayes: BayesRule) -> dict[str, float]:
    rate = bayes.positive_rate
    fractional, concave = checks.is_linear_fractional(metric, rate), checks.is_concave(metric, rate)
    return {name: fact(population.law, name, bayes.threshold) for name in _STATED} | {
        "bayes_threshold": bayes.threshold,
        "bayes_utility": bayes.utility,
        "bayes_utility_error": bayes.utility_error,
        "positive_rate": rate,
        "n_features": len(population.columns),
        "karmic_constant": float(metric.karmic_constant(bayes.confusion)),
        "linear_fractional": fractional,
        "concave": concave,
        "bounded_hessian": checks.has_bounded_hessian(metric, rate),
        "quasi_concave": fractional or concave or _has_one_peak(population, metric),
    }


def _has_one_peak(population: Population, metric: Metric) -> bool:
    """On this law, where that can be told, and on a hundred others."""
    if population.is_smooth:
        depth, _ = checks.deepest_dip(metric(population.confusion(THRESHOLDS)))
        if depth > checks.DIP_TOLERANCE:
            return False
    return checks.tqc_witness(metric, 100, rng=0) is None


def estimator_facts(estimator: Any, law: Any, truth: Truth) -> dict[str, float]:
    rate = offered(estimator, "rate")
    exponent = float(rate(truth)) if callable(rate) else math.nan
    parametric = exponent == 1 and truth.link is not None
    well_specified = parametric and offered(estimator, "link") == truth.link
    constant = offered_by_package(law, "disagreement_constant")
    formula = getattr(estimator, "formula", None) if well_specified and constant else None
    columns = Formula(formula).plain_columns(truth.columns) if formula else None
    return {
        "rate_exponent": exponent,
        "well_specified": well_specified,
        "disagreement_constant": (
            constant(truth.bayes_threshold, len(columns)) if columns else math.nan
        ),
    }
