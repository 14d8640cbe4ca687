"""The terms and symbols of a report, so that it can define those that it uses."""

import re
from collections.abc import Iterable, Iterator

from karmic_sim.reporting.charts.model import Chart
from karmic_sim.reporting.tables import Table

# By the pattern that finds its term. Each uses only those above it.
_DEFINITIONS = {
    r"\$n\$": "$n$ is the sample size.",
    r"two-step": "The two-step classifier estimates the probability of a positive label, and then "
    "searches for a threshold on it.",
    r"\\eta|η": r"$\eta(x)$ is the true probability of a positive label given the features $x$, "
    r"and $\hat\eta$ is its estimate.",
    r"\\delta|δ": r"$\delta^*$ is the best of the thresholds $\delta$: the Bayes rule, which calls "
    "a case positive where its true probability is above it, has the highest value of the metric.",
    r"\bexcess\b": "The excess is how far a classifier's metric falls short of the best possible "
    "value.",
    r"\\alpha|α": "The margin exponent α is large when few cases lie near the best threshold.",
    r"L_1|\bL1\b": "The $L_1$ error is the mean absolute error of the estimated probabilities.",
    r"\bKS\b": "The KS distance is the largest gap between the distributions of the estimated and "
    "the true probabilities.",
    r"a_n": r"$a_n$ is the estimator's rate: its error is of order $1/\sqrt{a_n}$. For a "
    "parametric model it is the sample size.",
    r"\\beta|β": r"$\beta$ is the smoothness of $\eta$, and $d$ the number of features.",
    r"U\(|U\^|V\(|\$V\$": r"$U$ is a classifier's utility, the value of its metric, and "
    r"$V(\delta)$ is that of the rule $\eta > \delta$.",
    r"H\(|\$H\$": r"$H(\delta)$ has the sign of the utility's slope, and $p_\eta$ is the density "
    r"of $\eta(X)$.",
    r"\\\|C\(|\\Delta C": r"$C$ of a rule is its confusion matrix, and $\Delta C$ is the change in "
    "it when the estimate takes the place of the true probability.",
    r"\bW\b": "The disagreement $W$ is the chance that the fitted rule $f$ and the Bayes rule "
    "$f^*$ differ, with each case weighted by its distance from the best threshold.",
    r"C_G": "$C_G$ is the metric's sensitivity to that disagreement, at the Bayes rule.",
    r"\\phi": r"$\phi_1$ and $\phi_2$ are the characteristic functions of $\eta(X)$ and "
    r"$\hat\eta(X)$.",
    r"\\theta": r"$\theta$ holds a logistic model's coefficients, $I$ is its Fisher information, "
    r"and $\ell$ is the logistic function.",
    r"\\mu|\$w\$": r"$\mu$ is the difference between the Gaussian model's class means, $w$ is half "
    r"its length, and $\kappa$ is the share of positives.",
    r"\\varepsilon|ε": "ε is the width of the bump that the counterexample adds.",
    r"\\lesssim": r"$\lesssim$ means at most a constant times.",
}


def definitions(texts: Iterable[str]) -> list[str]:
    """The definitions that these texts need, directly or through others."""
    said, needed = " ".join(texts), []
    for pattern, definition in reversed(_DEFINITIONS.items()):
        if re.search(pattern, said):
            needed.append(definition)
            said += " " + definition
    return needed[::-1]


def texts_of(floats: Iterable[Chart | Table]) -> Iterator[str]:
    """The texts of figures and tables, each of which may hold a term."""
    for it in floats:
        if isinstance(it, Chart):
            yield from (it.caption, it.x_label, it.y_label, *(panel.title for panel in it.panels))
            yield from {trace.label for trace in it.traces}
        else:
            yield from (it.caption, *it.header)
            yield from {text for own in it.columns if own.kind != "number" for text in own.texts}
