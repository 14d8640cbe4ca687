"""Laws, estimators, rules, metrics and measures in words, for the methods paragraph."""

import inspect
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, NamedTuple

from karmic_sim.base.items import Adapter, Item, as_text, default_label
from karmic_sim.classifiers.rules import Fixed, RuleBase
from karmic_sim.distributions.formula_law import FormulaLaw
from karmic_sim.distributions.gaussian import Gaussian
from karmic_sim.distributions.gaussian_margin import GaussianMargin
from karmic_sim.distributions.holder import HolderMargin
from karmic_sim.distributions.law import LawBase
from karmic_sim.distributions.mismatch import LabelNoise, Shifted
from karmic_sim.estimators.glm.model import GLM
from karmic_sim.estimators.kernel.models import LocalPolynomial, NadarayaWatson
from karmic_sim.estimators.scikit import ScikitLearn
from karmic_sim.metrics.builtin import FBeta
from karmic_sim.metrics.custom import ExpressionMetric
from karmic_sim.metrics.registry import METRICS
from karmic_sim.reporting.display import REGRESSIONS, spaced
from karmic_sim.reporting.markup import literal
from karmic_sim.reporting.wording import counted, listed, number

RULES = {
    "bisection": "bisection for the point at which the metric's slope changes sign",
    "oracle": r"an oracle that knows the best threshold $\delta^*$",
    "empirical": "the empirical cut, which is the best on the tuning rows",
    "smooth": "the smoothed cut, which is the best once the labels are smoothed over the ranks of "
    "the scores",
}
_FORMULAS = {
    "accuracy": "TP + TN",
    "balanced_accuracy": "(TPR + TNR)/2",
    "jaccard": "TP/(TP + FP + FN)",
    "cohen_kappa": "the accuracy beyond chance, as a share of the most that is possible",
    "mcc": "the correlation between the labels and the predictions",
    "g_mean": "the geometric mean of TPR and TNR",
    "h_mean": "the harmonic mean of TPR and TNR",
    "q_mean": "1 less the root mean square of 1 − TPR and 1 − TNR",
}
MEASURES = {
    "l1": r"The L1 error is $\mathbb{E}\,|\hat\eta(X) - \eta(X)|$.",
    "ks": "The KS distance is the largest gap between the distribution functions of "
    r"$\hat\eta(X)$ and $\eta(X)$.",
    "sup_error": r"The largest error is that of $|\hat\eta - \eta|$ over the features.",
    "confusion_gap": "The largest distance between the confusion matrices of "
    r"$\hat\eta$ and $\eta$ is taken over all thresholds.",
    "confusion_shift": r"The distance between the confusion matrices is also taken at $\delta^*$.",
    "matched_mass_ratio": r"The gap at equal predicted mass compares the integrals of $\hat\eta$ "
    r"and $\eta$ over equally likely upper sets.",
    "disagreement": r"The disagreement $W$ is the mean of $|\eta - \delta^*|$ times the indicator "
    r"that $\hat\eta$ and $\eta$ lie on different sides of $\delta^*$.",
    "pointwise_error": r"The error at a point is $|\hat\eta - \eta|$ at one place where "
    r"$\eta = \delta^*$.",
    "wald_level": r"The Wald level is the $\chi^2$ distribution function at the Wald distance of "
    "the fitted coefficients from the true ones.",
    "auc": "The AUC is the chance that a positive case scores above a negative one.",
    "brier": "The Brier score is the mean squared error of the predicted probability.",
    "log_loss": "The log loss is the mean negative log-likelihood of a new label.",
    "calibration_slope": "The calibration slope is that of a logistic regression of the label on "
    "the predicted logit; below 1, the predictions are too extreme.",
    "calibration_intercept": "The calibration intercept is the shift that the predicted logits "
    "need; below 0, the predicted risks are too high.",
    "certain_share": "A prediction of exactly 0 or 1 has no logit, so the calibration slope and "
    "intercept leave it out.",
    "sensitivity": "Sensitivity is the share of positive cases that are called positive.",
    "specificity": "Specificity is the share of negative cases that are called negative.",
    "ppv": "The positive predictive value is the share of positive calls that are right.",
    "npv": "The negative predictive value is the share of negative calls that are right.",
}
_SMOOTHNESS = r"Here $\beta$ is the smoothness of $\eta$, and $d$ the number of features."
_BY_LIKELIHOOD = "by maximum likelihood"
_MOST_TERMS = 6


class Words(NamedTuple):
    """A noun phrase, and any sentences that follow the one in which it stands. Both `markup`."""

    phrase: str
    sentences: str = ""


def describe(item: Any, varied: Collection[str] = ()) -> Words:
    """The parameters that are `varied` are given no value."""
    if isinstance(item, ScikitLearn):
        item = item.model
    match item:
        case Gaussian() | GaussianMargin():
            return _gaussian(item, varied)
        case HolderMargin():
            return Words(
                "the Hölder model",
                r"Its features are uniform on $[0, 1]^d$"
                + _with({"dim": f"$d = {item.dim}$"}, varied)
                + r", and $\eta$ runs from 0 to 1 as $|\eta(x) - \delta^*| \propto "
                r"|2x_1 - 1|^{1/\alpha}$.",
            )
        case FormulaLaw():
            return _formula_law(item, varied)
        case Shifted():
            train, test = describe(item.train, varied), describe(item.test, varied)
            said = f"The samples follow {train.phrase}. {train.sentences} The classifier is scored "
            return Words("a shifted law", f"{said}under {test.phrase}. {test.sentences}".strip())
        case LabelNoise():
            law = describe(item.law, varied)
            rate = "" if "rate" in varied else f" with probability {_value(item.rate)}"
            said = f"Labels are flipped at random{rate}, but a classifier is scored on clean ones."
            return Words(f"{law.phrase} with label noise", f"{law.sentences} {said}".strip())
        case LawBase(rows=table):  # type: ignore[misc]  # An EmpiricalLaw, which is a later part.
            rows, features = table.shape
            said = f"{counted(rows, 'row')} of {counted(features, 'feature')}"
            return Words(f"an empirical law, which resamples {said} and labels them by a fit")
        case GLM():
            return Words(_glm(item, varied))
        case NadarayaWatson() | LocalPolynomial():
            phrase = _smoother(item, varied)
            return Words(phrase, _SMOOTHNESS * (r"\beta" in phrase))
        case Fixed():
            return Words("a cut" + f" at {_value(item.threshold)}" * ("threshold" not in varied))
        case RuleBase() if item.kind in RULES:
            return Words(RULES[item.kind] + _settings(item.parameters(), varied))
    declared = item.declared if isinstance(item, Adapter) else item
    if hasattr(declared, "get_params"):
        return Words(_scikit(declared, varied))
    parameters = item.parameters() if isinstance(item, Item) else {}
    return Words(f"“{literal(spaced(default_label(item)))}”{_settings(parameters, varied)}")


def metric_formula(metric: Item) -> str:
    """Empty for a user's function."""
    if isinstance(metric, FBeta):
        weight = metric.beta**2
        top, missed = f"{1 + weight:g} TP", f"{weight:g} FN".removeprefix("1 ")
        return f"{top}/({top} + {missed} + FP)"
    if isinstance(metric, ExpressionMetric):
        return literal(metric.expression)
    return _FORMULAS[default_label(metric)] if metric in METRICS.values() else ""


def _gaussian(law: Gaussian | GaussianMargin, varied: Collection[str]) -> Words:
    values = {
        "separation": f"the separation $s = {law.separation:g}$",
        "prior": rf"the prior $\pi = {law.prior:g}$",
        "dim": f"the dimension $d = {law.dim}$",
    }
    model = (
        r"$P(Y=1) = \pi$ and $X \mid Y \sim N(\pm (s/2, 0, \ldots, 0), I_d)$, so that "
        r"$\mathrm{logit}\,\eta(x) = s x_1 + \mathrm{logit}\,\pi$, with "
    ) + listed(
        text.partition(" =")[0] + "$ varied" if name in varied else text
        for name, text in values.items()
    )
    if isinstance(law, Gaussian):
        return Words("the Gaussian model", f"In it {model}.")
    return Words(
        "the tilted Gaussian model",
        rf"It starts from {model}. It keeps that $\eta$, and multiplies the density of $x_1$ by "
        r"$|x_1 - z|^{\alpha - 1}$, where $z$ is the point at which $\eta = \delta^*$.",
    )


def _formula_law(law: FormulaLaw, varied: Collection[str]) -> Words:
    slopes = law.params.drop("Intercept", errors="ignore")
    terms = [f"{number(value)}\u00a0{literal(name)}" for name, value in slopes.items()]
    terms = terms if len(terms) <= _MOST_TERMS else [*terms[:2], "…", terms[-1]]
    terms = ["the terms of " + literal(law.formula)] if "coefficients" in varied else terms
    intercept = ""
    if "prevalence" in varied or law.prevalence is not None:
        value = "" if "prevalence" in varied else f" of {_value(law.prevalence)}"
        terms, intercept = ["$b$", *terms], f", where $b$ sets the prevalence{value}"
    elif "intercept" in varied:
        terms, intercept = ["$b$", *terms], ", where $b$ is the intercept"
    elif law.intercept:
        terms.insert(0, number(law.intercept))
    if "features" in varied:
        features = "varied"
    elif isinstance(law.features, int):
        features = counted(law.features, "standard normal")
    elif isinstance(law.features, Mapping):
        features = listed(literal(f"{name} ~ {margin}") for name, margin in law.features.items())
    else:
        features = f"resampled from {counted(len(law.features), 'row')}"
    if "correlation" in varied or not isinstance(law.correlation, Real):
        features += ", and they are correlated"
    elif law.correlation:
        features += f", with a correlation of {_value(law.correlation)} between any two"
    link = "link" if "link" in varied else law.link
    index = " + ".join(terms).replace("+ −", "− ")
    return Words(
        f"a {REGRESSIONS.get(link, 'regression')} model",
        rf"In it $\mathrm{{{link}}}\,\eta(x)$ = {index}{intercept}. The features are {features}.",
    )


def _glm(model: GLM, varied: Collection[str]) -> str:
    kind = REGRESSIONS.get(model.link, f"a GLM with the {model.link} link")
    strength = "" if "strength" in varied or not model.strength else f" of {model.strength:g}"
    fit = {"firth": "with Firth's penalty", "ridge": f"with a ridge penalty{strength}"}
    how = "" if "penalty" in varied else f", fitted {fit.get(model.penalty or '', _BY_LIKELIHOOD)}"
    return f"{'a GLM' if 'link' in varied else kind} {_on(model.formula, varied)}{how}"


def _smoother(model: NadarayaWatson | LocalPolynomial, varied: Collection[str]) -> str:
    kind = "the Nadaraya–Watson smoother"
    if isinstance(model, LocalPolynomial):
        kind = "a local polynomial" + f" of degree {model.degree}" * ("degree" not in varied)
    rate = r"of order $n^{-1/(2\beta+d)}$"
    bandwidths = {
        "theory": rate,
        "cv": "chosen by leave-one-out cross-validation",
        "None": f"{rate} where that is known, and otherwise cross-validated",
    }
    bandwidth = bandwidths.get(str(model.bandwidth), f"of {_value(model.bandwidth)}")
    details = {
        "kernel": f"the {model.kernel.title()} kernel",
        "bandwidth": "a bandwidth that depends on $n$"
        if callable(model.bandwidth)
        else f"a bandwidth {bandwidth}",
    }
    if model.scale is not None:
        details["scale"] = f"a factor of {model.scale:g} on it"
    return f"{kind} {_on(model.formula, varied)}{_with(details, varied)}"


def _on(formula: str, varied: Collection[str]) -> str:
    terms = "" if "formula" in varied else formula.partition("~")[2].strip()
    return {".": "on all the features", "": "on each formula"}.get(terms, f"on {literal(terms)}")


def _with(details: Mapping[str, str], varied: Collection[str]) -> str:
    kept = [text for name, text in details.items() if name not in varied]
    return f", with {listed(kept)}" if kept else ""


def _scikit(model: Any, varied: Collection[str]) -> str:
    if isinstance(steps := getattr(model, "steps", None), list):
        return " followed by ".join(describe(step, varied).phrase for _, step in steps)
    defaults = inspect.signature(type(model)).parameters
    changed = {
        name: value
        for name, value in model.get_params(deep=False).items()
        if name not in defaults or repr(value) != repr(defaults[name].default)
    }
    return literal(type(model).__name__) + _settings(changed, varied)


def _settings(parameters: Mapping[str, Any], varied: Collection[str]) -> str:
    shown = [
        f"{literal(spaced(name))} = {_value(value)}"
        for name, value in parameters.items()
        if name not in varied and value is not None
    ]
    return f" ({', '.join(shown)})" if shown else ""


def _value(value: Any) -> str:
    if isinstance(value, Real) and not isinstance(value, bool):
        return number(float(value), 6)
    if isinstance(value, Item) or hasattr(value, "get_params"):
        return describe(value).phrase
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_value, value))})"
    if isinstance(value, Mapping):
        return listed(f"{_value(part)} for {_value(key)}" for key, part in value.items())
    return literal(spaced(as_text(value).strip("_")))
