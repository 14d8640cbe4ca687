"""A study's design in words, in the ADEMP order of Morris, White and Crowther (2019)."""

import math
import re
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from karmic_sim.base.text import Words, counted, in_brackets, listed, literal, number, percent
from karmic_sim.claims.decisions import FAMILY_LEVEL
from karmic_sim.claims.findings import Finding
from karmic_sim.claims.statements import Answer
from karmic_sim.reporting.answers import aim_of, name_of
from karmic_sim.reporting.page.claims import PAPER
from karmic_sim.reporting.page.fits import Fits
from karmic_sim.reporting.page.sections import Sentence
from karmic_sim.reporting.solutions import method, target_text
from karmic_sim.reporting.subject import Part
from karmic_sim.results.names import dimension_name, label, shown
from karmic_sim.results.summaries import summary_table
from karmic_sim.results.variables import CONTENDER, OWN
from karmic_sim.results.view import Results

_CONTROL_VARIATES = (
    r"Means are adjusted by control variates: sums of $y - \eta(x)$ over each sample, and their "
    "squares and products less their expectations, all of which have mean zero. Each seed is "
    "adjusted with slopes fitted on the other nine tenths of the seeds, which keeps the mean "
    "unbiased. Quantiles are not adjusted."
)


def ademp(
    part: Part, answers: Sequence[Answer], findings: list[Finding], fits: Fits
) -> list[Sentence]:
    slopes = [found for found in findings if found.along and np.isfinite(found.decision.estimate)]
    return [
        Sentence("Aims.", _aims(part, answers)),
        Sentence("Data.", _data(part)),
        Sentence("Estimands.", _estimands(part, answers)),
        Sentence("Methods.", _methods(part)),
        Sentence("Performance measures.", _performance(part, answers, slopes)),
        Sentence("Replications.", _replications(answers[0], slopes, fits)),
    ]


def _aims(part: Part, answers: Sequence[Answer]) -> str:
    if goal := part.results.goal:
        what = "sample size" if goal.along == "n" else dimension_name(goal.along)
        return f"We find the {what} at which the {name_of(answers[0])} is {target_text(goal)}."
    if not part.claims:
        variables = dict.fromkeys(shown("variable", it.outcome.variable) for it in answers)
        return f"We study the {listed(variables)} of each classifier."
    texts = {claim.id: claim.text for claim in part.claims}.values()
    aims = [f"the claim that {text.gist}" for text in texts if text.is_own]
    if new := sum(text.is_new for text in texts):
        aims.insert(0, counted(new, "new result"))
    if cited := [text.source for text in texts if not (text.is_own or text.is_new)]:
        aims.insert(0, f"these statements of {PAPER}: {'; '.join(cited)}")
    return " ".join(f"We test {aim}." for aim in aims)


def _data(part: Part) -> str:
    results = part.results
    sentences = [r"We write $\eta(x)$ for $P(Y=1 \mid X=x)$."]
    if results.has_metric:
        sentences.append(r"The threshold on it at which the metric is highest is $\delta^*$.")
    if results.labels("alpha") != [1]:
        sentences.append(
            r"The margin exponent $\alpha$ is defined by $P(|\eta - \delta^*| \le t) \asymp "
            f"t^\\alpha$, and is {_values(results, 'alpha', 'or')}."
        )
    drawn = f"Samples of size $n$ = {_values(results, 'n')} are drawn from"
    laws = _described(part, "distribution")
    if len(laws) == 1:
        sentences.append(f"{drawn} {laws[0].phrase}. {laws[0].sentences}".strip())
    else:
        sentences.append(f"{drawn} each of {len(laws)} laws.")
        sentences += [
            f"{'Another' if at else 'One'} is {law.phrase}. {law.sentences}".strip()
            for at, law in enumerate(laws)
        ]
    sentences += [
        f"We vary the {dimension_name(d)} over {_values(results, d)}." for d in results.varied
    ]
    cells = results.cells("excess")
    contenders = cells.groups(*cells.positions.keys() - {*CONTENDER}).max() + 1
    settings = math.prod(len(results.labels(dim)) for dim in results.dims if dim not in CONTENDER)
    excluded = contenders * settings - len(cells.index)
    if excluded and not results.goal:
        sentences.append(
            f"The design leaves out {counted(excluded, 'pairing')} of a setting with a contender."
        )
    return " ".join(sentences)


def _estimands(part: Part, answers: Sequence[Answer]) -> str:
    results, sentences = part.results, []
    if results.has_metric:
        labels = results.labels("metric")
        names, formulas = (
            [label(it, "metric") for it in labels],
            [_words(part, "metric", it, "").phrase for it in labels],
        )
        metrics = listed(
            name if formula == name else name + in_brackets(formula)
            for name, formula in zip(names, formulas, strict=True)
        )
        sentences.append(f"The {'metrics are' if labels[1:] else 'metric is'} {metrics}.")
        if "TP/" in metrics or "TP +" in metrics:
            sentences.append(
                "TP, FP, FN and TN are the shares of true and false positives and negatives."
            )
        if "TPR" in metrics:
            sentences.append("TPR and TNR are the true positive and negative rates.")
        sentences += _own_sentences(part, labels)
    outcomes = (name_of(answer) + in_brackets(aim_of(answer)) for answer in answers)
    return " ".join([*sentences, f"We estimate the {listed(outcomes)}."])


def _methods(part: Part) -> str:
    results = part.results
    stored, labels = results.items.get("estimator", {}), results.labels("estimator")
    whole = [name for name in labels if "procedure" in stored.get(name, {})]
    estimators = [name for name in labels if name not in whole]
    rules = [name for name in results.labels("threshold_rule") if name != OWN]
    sentences = []
    if estimators and rules:
        share, scores = _rows_of_each_step(results)
        models, cuts = (
            _described(part, "estimator", estimators),
            _described(part, "threshold_rule", rules),
        )
        sentences.append(
            rf"On {share} of each sample we compute $\hat\eta$, an estimate of $\eta$, by "
            f"{_in_turn(models)}."
        )
        if {*results.rule_kinds} <= {"fixed", "oracle", OWN}:
            sentences.append(f"The threshold is set by {_in_turn(cuts)}.")
        elif results.has_metric:
            sentences.append(f"On {scores} the threshold is chosen by {_in_turn(cuts)}.")
        sentences += dict.fromkeys(filter(None, (each.sentences for each in (*models, *cuts))))
    for name in whole:
        model = _words(part, "estimator", name, "its own model")
        sentences.append(f"The method “{label(name, 'estimator')}” {stored[name]['procedure']}.")
        sentences += _own_sentences(part, [name]) or [
            f"It uses {model.phrase}. {model.sentences}".strip()
        ]
    return " ".join(sentences)


def _rows_of_each_step(results: Results) -> tuple[str, str]:
    """In words, the rows that fit an estimator and those from which a rule chooses."""
    split, folds = (
        results.data.attrs.get("split"),
        "the out-of-fold scores of five stratified folds",
    )
    if split is None:
        has_whole = "split" in results.dims and 1 in results.labels("split")
        return (
            "a share (the split)",
            f"the rest, or at a split of 1 on {folds}," if has_whole else "the rest",
        )
    return ("all the rows", folds) if split == 1 else (f"{100 * split:g}%", "the rest")


def _in_turn(items: list[Words]) -> str:
    *first, last = (item.phrase for item in items)
    return f"{'; by '.join(first)}; or by {last}" if first else last


def _performance(part: Part, answers: Sequence[Answer], slopes: list[Finding]) -> str:
    variables = part.results.variables
    read = [
        name for claim in part.claims for it in claim.watched for name in (it.variable, *it.others)
    ]
    names = [*(it.outcome.variable for it in answers), *read]
    names += [name for name, variable in variables.items() if variable.role == "measure"]
    recorded = [variables[name] for name in dict.fromkeys(names) if name in variables]
    sentences = [variable.sentence for variable in recorded if variable.sentence]
    if own := [shown("variable", it.name) for it in recorded if not it.sentence]:
        sentences.append(f"We record the {listed(own)}.")
    sentences += _own_sentences(part, [variable.name for variable in recorded])
    if exact := [shown("variable", variable.name) for variable in recorded if variable.error]:
        verb = "are" if exact[1:] else "is"
        sentences.append(
            f"The {listed(exact)} {verb} integrated under the true law, with no test set."
        )
    sentences.append("Estimates are given with their Monte Carlo standard errors.")
    if any(it.has_rivals for it in answers) and not part.results.goal:
        sentences.append(
            "All contenders see the same samples, and are compared in pairs. A difference "
            "is called "
            f"clear at {FAMILY_LEVEL:.0%}, after Bonferroni's correction for all pairs, "
            "settings and "
            "outcomes."
        )
    if slopes:
        claims: list[Any] = [
            it for it in part.claims if any(it.id == found.claim for found in slopes)
        ]
        least = listed(dict.fromkeys(label(claim.min_n) for claim in claims), "or")
        band = listed(dict.fromkeys(label(claim.tolerance) for claim in claims), "or")
        sentences.append(
            "A rate is the least-squares slope of the log of a summary on the log of the "
            "size, over "
            f"sizes from {least}, with 95% limits by the delta method. It may differ from the "
            f"prediction by {band}, beyond what any logarithmic factor in the rate allows. A "
            "violation "
            "needs a grid that has reached the rate's regime."
        )
    if part.claims:
        sentences.append(f"A violation must survive Holm's correction at {FAMILY_LEVEL:.0%}.")
    return " ".join(sentences)


def _replications(answer: Answer, slopes: list[Finding], fits: Fits) -> str:
    """How many there are, and the precision that so many buy."""
    attrs, seeds = answer.results.data.attrs, answer.results.data.sizes["seed"]
    summary = summary_table(answer.results, answer.outcome, None)
    root = f", from root seed {attrs['root_seed']}" if "root_seed" in attrs else ""
    if goal := answer.results.goal:
        sentences = [method(answer.results, goal)]
    elif precision := attrs.get("precision"):
        sentences = [
            f"Seeds were added in fixed rounds{root}, until the standard error of each "
            "estimate was "
            f"at most {percent(precision)} of it, or up to {seeds:,} seeds."
        ]
    else:
        sentences = [f"Each setting has {counted(seeds, 'replication')}{root}."]
    if "reference_se" in summary:
        sentences.append(
            "The error of the law's reference sample, which more seeds do not lower, is added to "
            "that of the seeds."
        )
    errors, text = answer.frame["se"], partial(number, digits=2)
    if answer.about.positive:
        errors, text = errors / answer.frame["estimate"].abs(), partial(percent, digits=2)
    if len(errors := errors[np.isfinite(errors)]) and not goal:
        sentences.append(
            f"This brings the standard error of the {name_of(answer)} to "
            f"{text(errors.median())} in "
            f"a typical setting, and to at most {text(errors.max())}."
        )
    if slopes:
        margins = [(found.decision.high - found.decision.low) / 2 for found in slopes]
        sentences.append(f"It fixes a typical slope to ±{number(float(np.median(margins)), 2)}.")
    if "gain" in summary:
        sentences += [_CONTROL_VARIATES, *_gains(summary)]
    if failed := len(fits.failed):
        sentences.append(
            f"Of {fits.total:,} fits, {failed:,} failed; they are left out, not drawn again."
        )
    else:
        sentences.append("No fit failed.")
    if fits.separated:
        sentences.append(
            f"In {counted(fits.separated, 'fit')} the classes were separated, in the sample or in "
            "a fold; the estimates at which R's glm stops are kept."
        )
    return " ".join(sentences)


def _gains(summary: Any) -> list[str]:
    gains, sentences = summary.loc[summary["plain_because"] == "", "gain"], []
    if len(gains):
        sentences.append(
            f"The controls divide a mean's variance by {number(gains.median(), 2)} in a typical "
            f"setting, and by {number(gains.min(), 2)} to {number(gains.max(), 2)} over all."
        )
    reasons = summary.loc[summary["plain_because"] != "", "plain_because"].value_counts()
    if len(reasons):
        counts = listed(f"in {count:,} ({reason})" for reason, count in reasons.items())
        sentences.append(f"Of {counted(len(summary), 'setting')}, the mean is plain {counts}.")
    return sentences


def _values(results: Results, dim: str, word: str = "and") -> str:
    values, goal = results.labels(dim), results.goal
    if goal and goal.along == dim:
        return f"{label(min(values))} to {label(max(values))}"
    labels = [str(value) if dim == "n" else label(value, dim) for value in values]
    steps = {b / a for a, b in pairwise(values)} if dim == "n" else ()
    if len(values) > 4 and len(steps) == 1:
        return f"{labels[0]}, {labels[1]}, …, {labels[-1]}"
    return listed(labels, word)


def _words(part: Part, dim: str, name: str, otherwise: str) -> Words:
    return Words(*part.results.items.get(dim, {}).get(name, {}).get("words", [otherwise]))


def _described(part: Part, dim: str, names: list[str] | None = None) -> list[Words]:
    """Each phrase is followed by the name that figures use, unless it holds that name."""
    described = []
    for name in names or part.results.labels(dim):
        called = label(name, dim)
        words = _words(part, dim, name, f"“{called}”")
        if own := _own_sentences(part, [name]):
            words = Words(f"“{called}”", own[0])
        elif not re.search(rf"(?<!\w){re.escape(called)}(?!\w)", words.phrase, re.IGNORECASE):
            words = words._replace(phrase=f"{words.phrase} (“{called}”)")
        described.append(words)
    return described


def _own_sentences(part: Part, labels: list[str]) -> list[str]:
    """What the user says of these labels."""
    given = (part.names[name].sentence for name in labels if name in part.names)
    return [literal(sentence) for sentence in given if sentence]
