"""A study's design in words, in the ADEMP order of Morris, White and Crowther (2019)."""

import json
import re
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.claims.decisions import FAMILY_LEVEL
from karmic_sim.grid.sized import Sized
from karmic_sim.measures.built_in import NamedMeasure
from karmic_sim.reporting.charts.claims import slopes_in_n
from karmic_sim.reporting.display import shown, spaced
from karmic_sim.reporting.markup import literal
from karmic_sim.reporting.outcome import outcomes_of
from karmic_sim.reporting.page.descriptions import MEASURES, Words, describe, metric_formula
from karmic_sim.reporting.page.fits import Fits
from karmic_sim.reporting.page.verdicts import PAPER, in_words
from karmic_sim.reporting.subject import Part
from karmic_sim.reporting.wording import (
    Sentence,
    counted,
    dimension_name,
    label,
    listed,
    number,
)
from karmic_sim.results.contenders import as_contenders
from karmic_sim.results.selection import cell_dimensions, has_metric, in_design
from karmic_sim.results.summaries import summarize
from karmic_sim.results.variables import DIMENSIONS, OWN
from karmic_sim.simulation.methods import MethodBase, TwoStepMethod

_CONTROL_VARIATES = (
    r"Means are adjusted by control variates: sums of $y - \eta(x)$ over each sample, and their "
    "squares and products less their expectations, all of which have mean zero. Each seed is "
    "adjusted with slopes fitted on the other nine tenths of the seeds, which keeps the mean "
    "unbiased. Quantiles are not adjusted."
)


def ademp(part: Part, fits: Fits) -> list[Sentence]:
    return [
        Sentence("Aims.", _aims(part)),
        Sentence("Data.", _data(part)),
        Sentence("Estimands.", _estimands(part)),
        Sentence("Methods.", _methods(part)),
        Sentence("Performance measures.", _performance(part)),
        Sentence("Replications.", _replications(part, fits)),
    ]


def _aims(part: Part) -> str:
    texts = {claim.id: in_words(claim) for claim in part.claims}.values()
    chosen = outcomes_of(part.results)
    if not texts and not chosen[0].is_excess:
        return f"We study the {listed(outcome.words for outcome in chosen)} of each classifier."
    if not texts:
        return "We measure how far each classifier falls short of the best possible one."
    cited = [text.source for text in texts if not text.plain and not text.source.startswith("New")]
    aims = [f"the claim “{text.title}”" for text in texts if text.plain]
    if new := len(texts) - len(cited) - len(aims):
        aims.insert(0, counted(new, "new result"))
    if cited:
        names = (name for source in cited for name in re.findall(r"\w+ [\dA-Z]\.\d+", source))
        aims.insert(0, f"{listed(dict.fromkeys(names))} of {PAPER}")
    return f"We test {', and '.join(aims)}."


def _data(part: Part) -> str:
    results = part.results
    sentences = [r"We write $\eta(x)$ for $P(Y=1 \mid X=x)$."]
    if has_metric(results):
        sentences.append(r"The threshold on it at which the metric is highest is $\delta^*$.")
    if results["alpha"].values.tolist() != [1]:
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
        f"We vary the {dimension_name(dim)} over {_values(results, dim)}."
        for dim in cell_dimensions(results)
        if dim not in DIMENSIONS
    ]
    if excluded := int((~in_design(as_contenders(results)).any("seed")).sum()):
        pairings = counted(excluded, "pairing")
        sentences.append(f"The design leaves out {pairings} of a setting with a method.")
    return " ".join(sentences)


def _estimands(part: Part) -> str:
    chosen, metrics = outcomes_of(part.results), []
    for name in part.results["metric"].values.tolist() if has_metric(part.results) else ():
        metric, words = _item(part, "metric", name), label(name, "metric")
        formula = metric_formula(metric) if metric else ""
        metrics.append(words + f" ({formula})" * (formula not in ("", words)))
    sentences = [f"The {'metrics are' if metrics[1:] else 'metric is'} {listed(metrics)}."]
    if not metrics:
        sentences.clear()
    elif re.search("T[PN]", sentences[0]):
        sentences.append(
            "TP, FP, FN and TN are the shares of true and false positives and negatives"
            + ", and TPR and TNR the true positive and negative rates" * ("TPR" in sentences[0])
            + "."
        )
    sentences += _own_sentences(part, part.results["metric"].values.tolist())
    if part.claims or any(outcome.is_excess for outcome in chosen):
        sentences.append(
            r"The target is the Bayes rule $\eta(x) > \delta^*$. A classifier's excess is the "
            "amount by which its metric falls short of that rule's."
        )
    others = [it.words + f" ({it.aim})" * bool(it.aim) for it in chosen if not it.is_excess]
    if others:
        sentences.append(f"We estimate each fit's {listed(others)}.")
    return " ".join(sentences)


def _methods(part: Part) -> str:
    results = part.results
    stored = json.loads(results.attrs.get("items", "{}")).get("estimator", {})
    labels = results["estimator"].values.tolist()
    whole = [name for name in labels if "procedure" in stored.get(name, {})]
    estimators = [name for name in labels if name not in whole]
    rules = [name for name in results["threshold_rule"].values.tolist() if name != OWN]
    sentences = []
    if estimators and rules:
        share, scores = _rows_of_each_step(results)
        models, cuts = (
            _described(part, "estimator", estimators),
            _described(part, "threshold_rule", rules),
        )
        sentences += [
            rf"On {share} of each sample we compute $\hat\eta$, an estimate of $\eta$, by "
            f"{_in_turn(models)}.",
        ]
        kinds = {*results["rule_kind"].values.ravel().tolist()} - {OWN}
        if kinds <= {"fixed", "oracle"}:
            sentences.append(f"The threshold is set by {_in_turn(cuts)}.")
        elif has_metric(results):
            sentences.append(f"On {scores} the threshold is chosen by {_in_turn(cuts)}.")
        sentences += dict.fromkeys(filter(None, (each.sentences for each in (*models, *cuts))))
    for name in whole:
        procedure = literal(stored[name]["procedure"].partition(" (it is made")[0])
        procedure = re.sub(r"by the rule fixed_(\S+)", r"at \1", procedure)
        procedure = re.sub(
            r"the rule (\S+)", lambda rule: f"the rule “{spaced(rule[1])}”", procedure
        )
        model = _words(part, "estimator", name)
        sentences.append(f"The method “{label(name, 'estimator')}” {procedure}.")
        sentences += _own_sentences(part, [name]) or [
            f"It uses {model.phrase}. {model.sentences}".strip()
        ]
    return " ".join(sentences)


def _rows_of_each_step(results: xr.Dataset) -> tuple[str, str]:
    """In words, the rows that fit an estimator and those from which a rule chooses."""
    split, folds = results.attrs.get("split"), "the out-of-fold scores of five stratified folds"
    if split is None:
        has_whole = "split" in results.coords and 1 in results["split"].values
        return (
            "a share (the split)",
            f"the rest, or at a split of 1 on {folds}," if has_whole else "the rest",
        )
    return ("all the rows", folds) if split == 1 else (f"{100 * split:g}%", "the rest")


def _in_turn(items: list[Words]) -> str:
    *first, last = (item.phrase for item in items)
    return f"{'; by '.join(first)}; or by {last}" if first else last


def _performance(part: Part) -> str:
    results, chosen = part.results, outcomes_of(part.results)
    measures = [str(name) for name, item in results.items() if item.attrs.get("role") == "measure"]
    built_in = [
        name
        for name in measures
        if part.design and type(part.design.measures.get(name)) is NamedMeasure
    ]
    exact = [it.words for it in chosen if f"{it.name}_error" in results and not it.is_excess]
    exact = ["excess"] * bool(part.claims or any(it.is_excess for it in chosen)) + exact
    sentences = []
    if exact:
        verb = "are" if exact[1:] else "is"
        sentences.append(
            f"The {listed(exact)} {verb} integrated under the true law, with no test set."
        )
    sentences += [MEASURES[name] for name in built_in if name in MEASURES]
    if own := [name for name in measures if name not in built_in]:
        sentences.append(f"We record the {listed(shown('variable', name) for name in own)}.")
    sentences += _own_sentences(part, measures)
    sentences.append(
        "All methods see the same samples, and are compared in pairs. Means are given with their "
        "Monte Carlo standard errors."
    )
    if any(outcome.target for outcome in chosen):
        sentences.append("An outcome with a target is compared by its distance from it.")
    if _slope_margins(part):
        least = listed(dict.fromkeys(label(claim.min_n) for claim in part.claims), "or")
        band = listed(dict.fromkeys(label(claim.tolerance) for claim in part.claims), "or")
        sentences.append(
            rf"A rate is the least-squares slope of the log mean on $\log n$, over $n$ ≥ {least}, "
            f"with 95% limits by the delta method. It may differ from the prediction by {band}, "
            r"beyond what any factor of $\log n$ in the rate allows. "
            "A violation needs a grid that has reached the rate's regime, and must survive "
            f"Holm's correction at {FAMILY_LEVEL:.0%}."
        )
    return " ".join(sentences)


def _replications(part: Part, fits: Fits) -> str:
    """How many there are, and the precision that so many buy."""
    results, outcome = part.results, outcomes_of(part.results)[0]
    seeds, summary = results.sizes["seed"], summarize(results, outcome.name)
    root = f", from root seed {results.attrs['root_seed']}" if "root_seed" in results.attrs else ""
    if precision := results.attrs.get("precision"):
        sentences = [
            f"Seeds were added in fixed rounds{root}, until the standard error of each mean was at "
            f"most {100 * precision:g}% of that mean, or up to {seeds:,} seeds."
        ]
    else:
        sentences = [f"Each setting has {counted(seeds, 'replication')}{root}."]
    if "reference_se" in summary:
        sentences.append(
            "The error of the law's reference sample, which more seeds do not lower, is added to "
            "that of the seeds."
        )
    errors = summary["se"] / summary["mean"].abs() * 100 if outcome.is_excess else summary["se"]
    if len(errors := errors[np.isfinite(errors)]):
        unit = "%" * outcome.is_excess
        sentences.append(
            f"This brings the standard error of a mean {outcome.words} to "
            f"{number(errors.median(), 2)}{unit}{' of it' * outcome.is_excess} in a typical "
            f"setting, and to at most {number(errors.max(), 2)}{unit}."
        )
    if margins := _slope_margins(part):
        tolerance = min(claim.tolerance for claim in part.claims)
        enough = sum(margin <= tolerance for margin in margins)
        sentences.append(
            f"It fixes a typical slope to ±{number(float(np.median(margins)), 2)}, and {enough:,} "
            f"of {counted(len(margins), 'slope')} to within the tolerance of {label(tolerance)}."
        )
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


def _slope_margins(part: Part) -> list[float]:
    return [(it.decision.high - it.decision.low) / 2 for it in slopes_in_n(part.findings)]


def _values(results: xr.Dataset, dim: str, word: str = "and") -> str:
    values = results[dim].values.tolist()
    labels = [str(value) if dim == "n" else label(value, dim) for value in values]
    steps = {b / a for a, b in pairwise(values)} if dim == "n" else ()
    if len(values) > 4 and len(steps) == 1:
        return f"{labels[0]}, {labels[1]}, …, {labels[-1]}"
    return listed(labels, word)


def _item(part: Part, dim: str, name: str) -> Any:
    """None if the results are not of the study, whose items would then misdescribe them."""
    return None if part.mismatch or not part.design else part.design.items[dim].get(name)


def _words(part: Part, dim: str, name: str) -> Words:
    if (item := _item(part, dim, name)) is None or part.design is None:
        return Words(f"“{label(name, dim)}”")
    varied = {each.parameter.rpartition("__")[2] for each in part.design.varied(dim)}
    metric = next(iter(part.design.metrics.values()))

    def at_size(n: int) -> Words:
        made = item.at_size(n)
        made = made.for_metric(metric) if isinstance(made, MethodBase) else made
        return describe(
            made.declared.estimator if isinstance(made, TwoStepMethod) else made, varied
        )

    least, most = min(part.design.n), max(part.design.n)
    first = at_size(least)
    if not isinstance(item, Sized) or first == (last := at_size(most)):
        return first
    if first.phrase != last.phrase:
        return Words(
            f"{first.phrase} at $n$ = {least}, which becomes {last.phrase} at $n$ = {most}",
            last.sentences,
        )
    ends = (
        f"At $n$ = {n}, {words.sentences.removeprefix('In it ')}"
        for n, words in ((least, first), (most, last))
    )
    return Words(f"{first.phrase} that changes with $n$", " ".join(ends))


def _described(part: Part, dim: str, names: list[str] | None = None) -> list[Words]:
    """Each phrase is followed by the name that figures use, unless it holds that name."""
    described = []
    for name in names or part.results[dim].values.tolist():
        words, called = _words(part, dim, name), label(name, dim)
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
