"""A study's design in words, in the ADEMP order of Morris, White and Crowther (2019)."""

import json
import re
from itertools import pairwise
from typing import Any

import xarray as xr

from karmic_sim.claims.decisions import FAMILY_LEVEL
from karmic_sim.reporting.markup import literal
from karmic_sim.reporting.outcome import outcomes_of
from karmic_sim.reporting.page.verdicts import PAPER
from karmic_sim.reporting.subject import Part
from karmic_sim.reporting.wording import Sentence, counted, label, listed
from karmic_sim.results.contenders import as_contenders
from karmic_sim.results.outcomes import is_lost
from karmic_sim.results.selection import cell_dimensions, in_design
from karmic_sim.results.variables import DIMENSIONS, LABELLED, OWN, RULE_VARIABLES

_RULES = {
    "bisection": "a search for the sign change of the metric's slope",
    "oracle": r"the Bayes threshold $\delta^*$ itself",
    "empirical": "the best cut on the tuning rows",
    "smooth": "the best cut once the labels are smoothed over the scores' ranks",
}


def ademp(part: Part) -> list[Sentence]:
    return [
        Sentence("Aims.", _aims(part)),
        Sentence("Data.", _data(part.results)),
        Sentence("Estimands.", _estimands(part.results)),
        Sentence("Methods.", _methods(part.results)),
        Sentence("Performance measures.", _performance(part)),
    ]


def _aims(part: Part) -> str:
    texts = {claim.id: claim.text for claim in part.claims}
    names = [literal(name) + f" ({text.source})" * (not text.plain) for name, text in texts.items()]
    chosen = outcomes_of(part.results)
    if not names and not chosen[0].is_excess:
        return f"We study the {listed(outcome.words for outcome in chosen)} of each classifier."
    if not names:
        return "We measure how far each classifier falls short of the best possible one."
    cited = f" Lemmas and theorems are those of the supplement of {PAPER}."
    return f"We test {counted(len(names), 'claim')}: {listed(names)}." + cited * any(
        not text.plain for text in texts.values()
    )


def _data(results: xr.Dataset) -> str:
    text = f"Samples of size $n$ = {_values(results, 'n')} are drawn from "
    text += _items(results, "distribution")
    if results["alpha"].values.tolist() != [1]:
        text += f", with margin exponent α = {_values(results, 'alpha')}"
        text += " at each metric's own Bayes threshold"
    for dim in cell_dimensions(results):
        if dim not in DIMENSIONS:
            text += f". The parameter {literal(dim)} is set to {_values(results, dim)}"
    root = f", from root seed {results.attrs['root_seed']}" if "root_seed" in results.attrs else ""
    if excluded := _excluded(results):
        text += f". The design leaves out {counted(excluded, 'pairing')} of a setting with a method"
    return (
        f"{text}. Each setting has {counted(results.sizes['seed'], 'replication')}{root}, and all "
        "methods see the same samples."
    )


def _excluded(results: xr.Dataset) -> int:
    """The cells that the contenders lack."""
    return int((~in_design(as_contenders(results)).any("seed")).sum())


def _estimands(results: xr.Dataset) -> str:
    chosen = outcomes_of(results)
    others = [outcome for outcome in chosen if outcome.name not in RULE_VARIABLES]
    names = [each.words + f" ({each.aim})" * bool(each.aim) for each in others]
    if others == chosen:
        return (
            f"The targets are each fit's {listed(names)}. Any threshold that is tuned is tuned to "
            rf"{_items(results, 'metric')}. Here $\eta(x) = P(Y=1 \mid X=x)$."
        )
    metrics = "metric" + "s" * (results.sizes["metric"] > 1)
    return (
        r"The target is the Bayes rule $\eta(x) > \delta^*$ and its utility $U^*$, under the "
        f"{metrics} {_items(results, 'metric')}. "
        r"Here $\eta(x) = P(Y=1 \mid X=x)$."
    ) + f" Further targets are each fit's {listed(names)}." * bool(names)


def _methods(results: xr.Dataset) -> str:
    known = _known(results, "estimator")
    labels = results["estimator"].values.tolist()
    whole = [name for name in labels if "procedure" in known.get(name, {})]
    sentences = [
        f"The method {_items(results, 'estimator', [name])} {literal(known[name]['procedure'])}."
        for name in whole
    ]
    kinds = results["rule_kind"].values.reshape(-1).tolist()
    rules = [
        f"{label(name)} ({_RULES[kind]})"
        if kind in _RULES
        else _items(results, "threshold_rule", [name], kind == "custom")
        for name, kind in zip(results["threshold_rule"].values.tolist(), kinds, strict=True)
        if kind != OWN
    ]
    if (estimators := [name for name in labels if name not in whole]) and rules:
        split = results.attrs.get("split")
        share = "a share (the split)" if split is None else f"{100 * split:g}%"
        sentences.insert(
            0,
            rf"On {share} of each sample, $\eta$ is estimated by "
            f"{_items(results, 'estimator', estimators)}. On the rest, the threshold is chosen by "
            f"{'each of ' * (len(rules) > 1)}{listed(rules)}.",
        )
    return " ".join(sentences)


def _performance(part: Part) -> str:
    results = part.results
    measures = [
        literal(item.attrs.get("long_name", name))
        for name, item in results.items()
        if item.attrs.get("role") == "measure"
    ]
    failed, chosen = int(is_lost(results["status"]).sum()), outcomes_of(results)
    exactly = "integrated under the true law and not estimated on a test set."
    parts = []
    if part.claims or any(outcome.is_excess for outcome in chosen):
        parts.append(f"The excess is $U^*$ less the classifier's utility, {exactly}")
    if integrals := [
        each.words for each in chosen if f"{each.name}_error" in results and not each.is_excess
    ]:
        parts.append(f"The {listed(integrals)} {'are' if integrals[1:] else 'is'} {exactly}")
    if others := [words for words in measures if words not in integrals]:
        parts.append(f"We {'also ' * bool(parts)}record: {'; '.join(others)}.")
    parts.append(
        "Means are given with Monte Carlo standard errors, and methods are compared in pairs."
    )
    if any(outcome.target for outcome in chosen):
        parts.append("An outcome with a target is compared by its distance from it.")
    text = " ".join(parts)
    if any(f.case == "simulated" and f.quantity.startswith("slope") for f in part.findings):
        least = listed(dict.fromkeys(label(claim.min_n) for claim in part.claims), "or")
        band = listed(dict.fromkeys(label(claim.tolerance) for claim in part.claims), "or")
        text += (
            rf" A rate is the least-squares slope of the log mean on $\log n$, over $n$ ≥ {least}, "
            f"with 95% limits by the delta method. It may differ from the prediction by {band}, "
            "and a violation needs a grid that has reached the rate's regime, and must survive "
            f"Holm's correction at {FAMILY_LEVEL:.0%}."
        )
    if not failed:
        return text + " No replication failed."
    return (
        f"{text} Of {int(in_design(results).sum()):,} results, {failed:,} failed or were not "
        "run; they are left out, not drawn again."
    )


def _values(results: xr.Dataset, dim: str) -> str:
    values = results[dim].values.tolist()
    labels = [str(value) if dim == "n" else label(value) for value in values]
    steps = {b / a for a, b in pairwise(values)} if dim == "n" else ()
    if len(values) > 4 and len(steps) == 1:
        return f"{labels[0]}, {labels[1]}, …, {labels[-1]}"
    return listed(labels)


def _known(results: xr.Dataset, dim: str) -> dict[str, Any]:
    return json.loads(results.attrs.get("items", "{}")).get(dim, {})


def _items(
    results: xr.Dataset, dim: str, names: list[str] | None = None, described: bool = True
) -> str:
    """Each label with its parameters, but for those that are varied."""
    known = _known(results, dim) if described else {}
    others = {*LABELLED} - {dim}
    names_varied = (name.replace("method.", "estimator.") for name in cell_dimensions(results))
    varied = [
        name.rpartition(".")[2] for name in names_varied if name.partition(".")[0] not in others
    ]
    texts = []
    for name in names or results[dim].values.tolist():
        description = known.get(name, {}).get("description", "")
        for parameter in varied:
            pattern = rf"\b{re.escape(parameter)}=[^,()]+(?=[,)])"
            description = re.sub(
                pattern, lambda match: match[0].split("=")[0] + " varied", description
            )
        shown = description not in ("", name) and not description.endswith("()")
        texts.append(literal(f"{name} [{description}]" if shown else name))
    return listed(texts)
