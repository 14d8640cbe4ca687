"""The dimensions and variables of the results."""

from dataclasses import dataclass, fields

from karmic_sim.distributions.law import StatedFacts, fact

DIMENSIONS = ("distribution", "estimator", "threshold_rule", "n", "alpha", "metric", "seed")
LABELLED = ("distribution", "estimator", "threshold_rule", "metric")
OWN = "own"
"""The label and the kind of the rule of a whole method, which makes its own decisions."""
RULE_VARIABLES = {
    "excess": "excess: the Bayes utility less the utility",
    "utility": "value of the metric under the true law",
    "threshold": "chosen threshold",
    "excess_error": "standard error of the numerical integration of the excess",
}


@dataclass(frozen=True, kw_only=True)
class LawFacts(StatedFacts):
    """What the theory needs to know of a law with a metric."""

    bayes_threshold: float = fact("Bayes threshold")
    bayes_utility: float = fact("Bayes utility")
    bayes_utility_error: float = fact(
        "standard error of the Bayes utility, where it comes from a sample"
    )
    attainable_gain: float = fact("Bayes utility less that of the best constant classifier")
    positive_rate: float = fact("P(Y=1)")
    n_features: float = fact("number of features")
    karmic_constant: float = fact("C_G at the Bayes rule")
    linear_fractional: float = fact("whether the metric is a ratio of linear functions")
    concave: float = fact("whether the metric is concave")
    bounded_hessian: float = fact("whether the metric has a bounded Hessian")
    quasi_concave: float = fact("whether the metric is threshold-quasi-concave")


@dataclass(frozen=True, kw_only=True)
class EstimatorFacts:
    """And of an estimator on them."""

    rate_exponent: float = fact("exponent r of the estimation rate a_n = n^r")
    well_specified: float = fact("whether the estimator is the MLE of a model that holds η")
    disagreement_constant: float = fact("limit of the mean disagreement W times n_train^((1+α)/2)")
    fixed_problem: float = fact(
        "whether it learns from the law that scores it, and nothing in the cell changes with n"
    )


FACTS = {
    **{f.name: f.metadata["long_name"] for f in (*fields(LawFacts), *fields(EstimatorFacts))},
    "rule_kind": "kind of threshold rule",
    "rule_key": "what identifies the threshold rule, whatever its label",
    "n_train": "number of rows that fit the model",
}
"""The variables that are known before any replication, with their long names."""
