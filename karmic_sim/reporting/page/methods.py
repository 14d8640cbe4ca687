"""A study's design in words, in the ADEMP order of Morris, White and Crowther (2019)."""

import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from karmic_sim.base.text import Words, counted, in_brackets, listed, literal, number, percent
from karmic_sim.claims.decisions import FAMILY_LEVEL
from karmic_sim.claims.findings import Finding
from karmic_sim.reporting.page.claims import PAPER
from karmic_sim.reporting.page.outlines import Outline
from karmic_sim.reporting.page.reliability import failed_measures
from karmic_sim.reporting.page.sections import Sentence
from karmic_sim.reporting.subject import Part
from karmic_sim.results.names import dimension_name, label, shown
from karmic_sim.results.summaries import summary_table
from karmic_sim.results.variables import CONTENDER, OWN
from karmic_sim.results.view import Results


def ademp(study: Outline) -> list[Sentence]:
    slopes = [it for it in study.findings if it.along and np.isfinite(it.decision.estimate)]
    paragraphs = {
        "Aims.": _aims(study),
        "Data.": _data(study.part),
        "Estimands.": _estimands(study),
        "Methods.": _methods(study.part),
        "Performance measures.": _performance(study, slopes),
        "Replications.": _replications(study, slopes),
    }
    return [Sentence(lead, " ".join(filter(None, said))) for lead, said in paragraphs.items()]


def _aims(study: Outline) -> Iterator[str]:
    texts = {claim.id: claim.text for claim in study.part.claims}.values()
    if solved := study.solved:
        along = "sample size" if solved.search.along == "n" else solved.along
        yield f"We find the {along} at which the {solved.what} is {solved.target}."
    elif not texts:
        variables = dict.fromkeys(shown("variable", it.outcome.variable) for it in study.answers)
        yield f"We study the {listed(variables)} of each classifier."
    if cited := [text.source for text in texts if not (text.is_own or text.is_new)]:
        yield f"We test these statements of {PAPER}: {'; '.join(cited)}."
    if new := sum(text.is_new for text in texts):
        yield f"We test {counted(new, 'new result')}."
    yield from (f"We test the claim that {text.gist}." for text in texts if text.is_own)


def _data(part: Part) -> Iterator[str]:
    results = part.results
    yield r"We write $\eta(x)$ for $P(Y=1 \mid X=x)$."
    if results.has_metric:
        yield r"The threshold on it at which the metric is highest is $\delta^*$."
    if results.labels("alpha") != [1]:
        margin = r"P(|\eta - \delta^*| \le t) \asymp t^\alpha"
        values = _values(results, "alpha", "or")
        yield rf"The margin exponent $\alpha$ is defined by ${margin}$, and is {values}."
    laws = _described(part, "distribution", results.labels("distribution"))
    yield f"Samples of size $n$ = {_values(results, 'n')} are drawn from"
    if laws[1:]:
        yield f"each of {len(laws)} laws. One is"
    for at, law in enumerate(laws):
        yield from (f"Another is {law.phrase}." if at else f"{law.phrase}.", law.sentences)
    for dim in results.varied:
        yield f"We vary the {dimension_name(dim)} over {_values(results, dim)}."
    cells = results.cells("excess")
    contenders = cells.groups(*cells.positions.keys() - {*CONTENDER}).max() + 1
    settings = math.prod(len(results.labels(dim)) for dim in results.dims if dim not in CONTENDER)
    if (excluded := contenders * settings - len(cells.index)) and not results.search:
        yield f"The design leaves out {counted(excluded, 'pairing')} of a setting with a contender."


def _estimands(study: Outline) -> Iterator[str]:
    if study.results.has_metric:
        labels, metrics = study.results.labels("metric"), []
        for it in labels:
            name, formula = label(it, "metric"), _words(study.part, "metric", it, "").phrase
            metrics.append(name if formula == name else name + in_brackets(formula))
        yield f"The {'metrics are' if labels[1:] else 'metric is'} {listed(metrics)}."
        if re.search(r"\b[TF][PN]\b", listed(metrics)):
            yield "TP, FP, FN and TN are the shares of true and false positives and negatives."
        if "TPR" in listed(metrics):
            yield "TPR and TNR are the true positive and negative rates."
        yield from (_own_sentence(study.part, it) for it in labels)
    yield f"We estimate the {listed(it.name + in_brackets(it.aim) for it in study.answers)}."


def _methods(part: Part) -> Iterator[str]:
    results = part.results
    stored, labels = results.items.get("estimator", {}), results.labels("estimator")
    whole = [name for name in labels if "procedure" in stored.get(name, {})]
    models = _described(part, "estimator", [name for name in labels if name not in whole])
    rules = [name for name in results.labels("threshold_rule") if name != OWN]
    if models and (cuts := _described(part, "threshold_rule", rules)):
        share, scores = _rows_of_each_step(results)
        yield rf"On {share} of each sample we compute $\hat\eta$, an estimate of $\eta$, by"
        yield f"{_in_turn(models)}."
        if {*results.rule_kinds} <= {"fixed", "oracle", OWN}:
            yield f"The threshold is set by {_in_turn(cuts)}."
        elif results.has_metric:
            yield f"On {scores} the threshold is chosen by {_in_turn(cuts)}."
        yield from dict.fromkeys(each.sentences for each in (*models, *cuts))
    for name in whole:
        model = _words(part, "estimator", name, "its own model")
        yield f"The method “{label(name, 'estimator')}” {stored[name]['procedure']}."
        yield _own_sentence(part, name) or f"It uses {model.phrase}. {model.sentences}".strip()


def _rows_of_each_step(results: Results) -> tuple[str, str]:
    """In words, the rows that fit an estimator and those from which a rule chooses."""
    folds = "the out-of-fold scores of five stratified folds"
    if (split := results.data.attrs.get("split")) is not None:
        return ("all the rows", folds) if split == 1 else (f"{100 * split:g}%", "the rest")
    if "split" in results.dims and 1 in results.labels("split"):
        return "a share (the split)", f"the rest, or at a split of 1 on {folds},"
    return "a share (the split)", "the rest"


def _in_turn(items: list[Words]) -> str:
    *first, last = (item.phrase for item in items)
    return f"{'; by '.join(first)}; or by {last}" if first else last


def _performance(study: Outline, slopes: list[Finding]) -> Iterator[str]:
    part, variables = study.part, study.results.variables
    names = [it.outcome.variable for it in study.answers]
    names += [name for it in part.watched for name in (it.variable, *it.others)]
    names += [name for name, variable in variables.items() if variable.role == "measure"]
    recorded = [variables[name] for name in dict.fromkeys(names) if name in variables]
    yield from (variable.sentence for variable in recorded)
    if own := [shown("variable", it.name) for it in recorded if not it.sentence]:
        yield f"We record the {listed(own)}."
    yield from (_own_sentence(part, variable.name) for variable in recorded)
    if exact := [shown("variable", variable.name) for variable in recorded if variable.error]:
        verb = "are" if exact[1:] else "is"
        yield f"The {listed(exact)} {verb} integrated under the true law, with no test set."
    yield "Estimates are given with their Monte Carlo standard errors."
    if any(it.has_rivals for it in study.answers) and not study.solved:
        yield (
            "All contenders see the same samples, and are compared in pairs. A difference is "
            f"called clear at {FAMILY_LEVEL:.0%}, after Bonferroni's correction for all pairs, "
            "settings and outcomes."
        )
    if slopes:
        rates: list[Any] = [it for it in part.claims if it.id in {found.claim for found in slopes}]
        least = listed(dict.fromkeys(label(claim.min_n) for claim in rates), "or")
        band = listed(dict.fromkeys(label(claim.tolerance) for claim in rates), "or")
        yield (
            "A rate is the least-squares slope of the log of a summary on the log of the size, "
            f"over sizes from {least}, with 95% limits by the delta method. It may differ from the "
            f"prediction by {band}, beyond what any logarithmic factor in the rate allows. A "
            "violation needs a grid that has reached the rate's regime."
        )
    if part.claims:
        yield f"A violation must survive Holm's correction at {FAMILY_LEVEL:.0%}."


def _replications(study: Outline, slopes: list[Finding]) -> Iterator[str]:
    """How many there are, and the precision that so many buy."""
    yield from [study.solved.method()] if study.solved else _seeds(study)
    if slopes:
        margins = [(found.decision.high - found.decision.low) / 2 for found in slopes]
        yield f"It fixes a typical slope to ±{number(float(np.median(margins)), 2)}."
    summary, fits = summary_table(study.results, study.answers[0].outcome, None), study.fits
    if "reference_se" in summary:
        yield (
            "The error of the law's reference sample, which more seeds do not lower, is added to "
            "that of the seeds."
        )
    if "gain" in summary:
        yield from _control_variates(summary)
    if failed := len(fits.failed):
        yield f"Of {fits.total:,} fits, {failed:,} failed; they are left out, not drawn again."
    else:
        yield "No fit failed."
    yield from (f"{it.lead} {it.text}" for it in failed_measures(fits))
    if fits.separated:
        yield (
            f"In {counted(fits.separated, 'fit')} the classes were separated, in the sample or in "
            "a fold; the estimates at which R's glm stops are kept."
        )


def _seeds(study: Outline) -> Iterator[str]:
    answer, attrs = study.answers[0], study.results.data.attrs
    seeds = study.results.data.sizes["seed"]
    root = f", from root seed {attrs['root_seed']}" if "root_seed" in attrs else ""
    if precision := attrs.get("precision"):
        yield (
            f"Seeds were added in fixed rounds{root}, until the standard error of each estimate "
            f"was at most {percent(precision)} of it, or up to {seeds:,} seeds."
        )
    else:
        yield f"Each setting has {counted(seeds, 'replication')}{root}."
    errors, text = answer.frame["se"], partial(number, digits=2)
    if answer.about.positive:
        errors, text = errors / answer.frame["estimate"].abs(), partial(percent, digits=2)
    if len(errors := errors[np.isfinite(errors)]):
        yield (
            f"This brings the standard error of the {answer.name} to {text(errors.median())} in a "
            f"typical setting, and to at most {text(errors.max())}."
        )


def _control_variates(summary: pd.DataFrame) -> Iterator[str]:
    yield (
        r"Means are adjusted by control variates: sums of $y - \eta(x)$ over each sample, and "
        "their squares and products less their expectations, all of which have mean zero. Each "
        "seed is adjusted with slopes fitted on the other nine tenths of the seeds, which keeps "
        "the mean unbiased. Quantiles are not adjusted."
    )
    is_plain = summary["plain_because"] != ""
    if len(gains := summary.loc[~is_plain, "gain"]):
        yield (
            f"The controls divide a mean's variance by {number(gains.median(), 2)} in a typical "
            f"setting, and by {number(gains.min(), 2)} to {number(gains.max(), 2)} over all."
        )
    if len(reasons := summary.loc[is_plain, "plain_because"].value_counts()):
        counts = listed(f"in {count:,} ({reason})" for reason, count in reasons.items())
        yield f"Of {counted(len(summary), 'setting')}, the mean is plain {counts}."


def _values(results: Results, dim: str, word: str = "and") -> str:
    values, search = results.labels(dim), results.search
    if search and search.along == dim:
        return f"{label(min(values))} to {label(max(values))}"
    labels = [str(value) if dim == "n" else label(value, dim) for value in values]
    if dim == "n" and len(values) > 4 and len({b / a for a, b in pairwise(values)}) == 1:
        return f"{labels[0]}, {labels[1]}, …, {labels[-1]}"
    return listed(labels, word)


def _words(part: Part, dim: str, name: str, otherwise: str) -> Words:
    return Words(*part.results.items.get(dim, {}).get(name, {}).get("words", [otherwise]))


def _described(part: Part, dim: str, names: list[str]) -> list[Words]:
    """Each phrase is followed by the name that figures use, unless it holds that name."""
    described = []
    for name in names:
        called = label(name, dim)
        words = _words(part, dim, name, f"“{called}”")
        if own := _own_sentence(part, name):
            words = Words(f"“{called}”", own)
        elif not re.search(rf"(?<!\w){re.escape(called)}(?!\w)", words.phrase, re.IGNORECASE):
            words = words._replace(phrase=f"{words.phrase} (“{called}”)")
        described.append(words)
    return described


def _own_sentence(part: Part, name: str) -> str:
    """What the user says of a label, if anything."""
    return literal(part.names[name].sentence) if name in part.names else ""
