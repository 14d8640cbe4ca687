"""The dimensions and variables of the results."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from karmic_sim.distributions.integrals.points import GROUPS
from karmic_sim.distributions.law import StatedFacts, fact

DIMENSIONS = ("distribution", "estimator", "threshold_rule", "n", "alpha", "metric", "seed")
LABELLED = ("distribution", "estimator", "threshold_rule", "metric")
CONTENDER = ("estimator", "threshold_rule")
"""The dimensions that tell contenders apart. All others tell settings apart."""
OWN = "own"
"""The label and the kind of the rule of a whole method, which makes its own decisions."""
NO_METRIC = "none"
"""The one label on `metric` in a study without metrics."""
CONTROL = "control__"
"""How the names of the control variates begin."""
PART = "part__"
"""How the names of a variable's values on the parts of a reference sample begin."""
STATUS = "status__"
"""How the name of a measure's own status begins.

It has one only if it failed where its fit did not.
"""
REFERENCES = {"true": "true model", "all": "treat all"}
"""A curve's reference lines are facts of the law, named `<curve>__<key>`, with these words."""


@dataclass(frozen=True)
class Variable:
    """A number, or a curve, that is recorded of each replication."""

    name: str
    words: str
    """What a report calls it, as plain text."""
    sentence: str = ""
    """What a report's methods say of it, as markup."""
    axes: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """The dimension of a curve, with its points."""
    per_rule: bool = False
    better: str | None = None
    """Either "lower" or "higher"."""
    target: float | str | None = None
    """What it should be near: a number, or the name of another variable, or of its axis."""
    positive: bool = False
    """Whether it is compared by ratios, and drawn on a log axis."""
    error: bool = False
    """Whether `<name>_error` holds the standard error of its integration."""
    summary: str | float = "mean"
    """The summary over seeds that matters, unless an `Outcome` asks for another."""
    role: str = "measure"
    """Or "score" for the numbers of a rule, "error", "control" or "part"."""
    allowed: str | None = None
    """For a slack, the fact that says what share of the replications may have none."""
    diagonal: str = ""
    """For a curve that is read against the line y = x, what that line stands for."""
    reads_metric: bool = False
    """For a plan: whether it reads the metric or its Bayes rule, other than through a threshold."""
    is_integral: bool = False
    """For a plan: whether it rests on integrals over the law, and so on any reference sample."""

    @property
    def attrs(self) -> dict[str, Any]:
        """As attributes of the results' variable, which netCDF can hold."""
        stated = {
            "sentence": self.sentence,
            "axes": json.dumps(self.axes) if self.axes else "",
            "better": self.better,
            "target": self.target,
            "allowed": self.allowed,
            "diagonal": self.diagonal,
        }
        return {
            "long_name": self.words,
            "role": self.role,
            "summary": self.summary,
            "reads_threshold": int(self.per_rule),
            "positive": int(self.positive),
            "error": int(self.error),
        } | {name: value for name, value in stated.items() if value not in (None, "")}

    @classmethod
    def from_attrs(cls, name: str, attrs: Mapping[str, Any]) -> "Variable":
        return cls(
            name,
            attrs.get("long_name", name),
            attrs.get("sentence", ""),
            {dim: tuple(at) for dim, at in json.loads(attrs.get("axes", "{}")).items()},
            per_rule=bool(attrs.get("reads_threshold")),
            better=attrs.get("better"),
            target=attrs.get("target"),
            positive=bool(attrs.get("positive")),
            error=bool(attrs.get("error")),
            summary=attrs.get("summary", "mean"),
            role=attrs.get("role", "measure"),
            allowed=attrs.get("allowed"),
            diagonal=attrs.get("diagonal", ""),
        )

    @property
    def its_error(self) -> "Variable":
        words = f"standard error of the numerical integration of the {self.words}"
        return Variable(f"{self.name}_error", words, "", self.axes, self.per_rule, role="error")


EXCESS = Variable(
    "excess",
    "excess",
    r"A classifier's excess is the amount by which its metric falls short of that of the Bayes "
    r"rule, $\eta(x) > \delta^*$.",
    per_rule=True,
    better="lower",
    positive=True,
    error=True,
    role="score",
)
RULE_VARIABLES = {
    variable.name: variable
    for variable in (
        EXCESS,
        Variable(
            "utility",
            "utility",
            "A classifier's utility is the value of its metric under the true law.",
            per_rule=True,
            better="higher",
            role="score",
        ),
        Variable("threshold", "threshold", per_rule=True, target="bayes_threshold", role="score"),
        EXCESS.its_error,
    )
}
"""The numbers of a rule's cell, in the order in which they are stored."""


def part_names(variable: str) -> list[str]:
    return [f"{PART}{variable}__{part}" for part in range(GROUPS)]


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
    bayes_multiplier: float = fact("Lagrange multiplier of a constrained goal's Bayes rule")
    allowed_misses: float = fact("share of the fits that may miss a goal's constraint")
    attainable_gain: float = fact("Bayes utility less that of the best constant classifier")
    positive_rate: float = fact("P(Y=1)")
    n_features: float = fact("number of features")
    karmic_constant: float = fact("C_G at the Bayes rule")
    linear_fractional: float = fact("whether the metric is a ratio of linear functions")
    concave: float = fact("whether the metric is concave")
    bounded_hessian: float = fact("whether the metric has a bounded Hessian")
    smooth_at_optimum: float = fact("whether the metric is twice differentiable at the Bayes rule")
    needs_a_coin: float = fact("whether the Bayes rule splits an atom of η at its threshold")
    quasi_concave: float = fact("whether the metric is threshold-quasi-concave")


@dataclass(frozen=True, kw_only=True)
class EstimatorFacts:
    """What the theory needs to know of an estimator on a law."""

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
    "fit_id": "a number that the cells of one fit share",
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
