"""The dimensions and variables of the results."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, NamedTuple

from karmic_sim.base.errors import SpecificationError
from karmic_sim.distributions.integrals.points import GROUPS
from karmic_sim.distributions.law import StatedFacts, fact

DIMENSIONS = ("distribution", "estimator", "threshold_rule", "n", "alpha", "metric", "seed")
LABELLED = ("distribution", "estimator", "threshold_rule", "metric")
OWN = "own"
"""The label and the kind of the rule of a whole method, which makes its own decisions."""
NO_METRIC = "none"
"""The one label on `metric` in a study without metrics."""
CONTROL = "control__"
"""How the names of the control variates begin."""
PART = "part__"
"""How the names of a variable's values on the parts of a reference sample begin."""
RULE_VARIABLES = {
    "excess": "excess: the Bayes utility less the utility",
    "utility": "value of the metric under the true law",
    "threshold": "chosen threshold",
    "excess_error": "standard error of the numerical integration of the excess",
}


def part_names(variable: str) -> list[str]:
    return [f"{PART}{variable}__{part}" for part in range(GROUPS)]


class Goal(NamedTuple):
    """Which way an outcome is better, or the target that it should be near. Both may be unknown."""

    better: str | None = None
    """Either "lower" or "higher"."""
    target: float | str | None = None
    """A number, or the name of a variable of the results."""

    @classmethod
    def checked(cls, name: str, better: Any, target: Any) -> "Goal":
        if better not in (None, "lower", "higher"):
            raise SpecificationError(f"{name}.better must be 'lower' or 'higher', not {better!r}.")
        if target is not None and (better or not isinstance(target, Real | str)):
            raise SpecificationError(
                f"{name}.target must be a number or a variable's name, and excludes `better`."
            )
        return cls(better, float(target) if isinstance(target, Real) else target)

    @property
    def attrs(self) -> dict[str, Any]:
        """As attributes of the outcome's variable."""
        return {key: value for key, value in self._asdict().items() if value is not None}


LOWER, HIGHER = Goal("lower"), Goal("higher")
RULE_GOALS = {"excess": LOWER, "utility": HIGHER, "threshold": Goal(target="bayes_threshold")}


@dataclass(frozen=True, kw_only=True)
class LawFacts(StatedFacts):
    """What the theory needs to know of a law with a metric."""

    bayes_threshold: float = fact("Bayes threshold")
    bayes_threshold_error: float = fact(
        "standard error of the Bayes threshold, where it comes from a sample"
    )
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

RESERVED = {
    *DIMENSIONS,
    *RULE_VARIABLES,
    *FACTS,
    *("status", "message", "cell_key", "claim", "case", "study", "verdict", "reason"),
    *("predicted", "estimate", "low", "high", "assumptions_met", "n_failed", "seeds_needed"),
    "n_separated",
}
"""The names that no measure or varied parameter may take."""
