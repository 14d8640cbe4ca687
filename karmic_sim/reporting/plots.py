"""The report's figures, one at a time, from Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.claims.decisions import control_false_violations
from karmic_sim.claims.findings import Finding
from karmic_sim.claims.registry import CLAIMS, claim, judge_each
from karmic_sim.claims.view import cells
from karmic_sim.reporting.charts import claims, distances, excess, outcomes, thresholds
from karmic_sim.reporting.charts.model import MAX_PANELS, Chart
from karmic_sim.reporting.charts.repeats import without_repeats
from karmic_sim.reporting.contests import baselines
from karmic_sim.reporting.display import using_names
from karmic_sim.reporting.drawing.panels import draw
from karmic_sim.reporting.outcome import outcomes_of
from karmic_sim.reporting.page.verdicts import in_words, short_source
from karmic_sim.reporting.subject import Part
from karmic_sim.results.contenders import as_contenders
from karmic_sim.results.selection import Results, select

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from karmic_sim.study import Study


@dataclass(frozen=True)
class Kind:
    charts: Callable[..., Iterable[Chart]]
    """Of a `Part`, and of any options."""
    needs: str
    options: tuple[str, ...] = ()


def _slopes(part: Part) -> tuple[list[Finding], dict[str, str]]:
    """The claims' slopes and their names, or failing those, each rule's slopes of the excess."""
    if claims.slopes_in_n(part.findings):
        return part.findings, {claim.id: short_source(in_words(claim)) for claim in part.claims}
    rates = map(excess.excess_rate, cells(part.results, "excess"))
    return [replace(rate, claim=rate.cell["threshold_rule"]) for rate in rates], {}


def _comparisons(part: Part) -> Iterable[Chart]:
    results = as_contenders(part.results)
    for dim, baseline in baselines(results).items():
        yield from excess.ratios(results, dim, baseline)


def _effects(part: Part) -> Iterable[Chart]:
    for outcome in outcomes_of(part.results):
        yield from outcomes.vary(part.results, outcome)


def _of_results(charts: Callable[..., Iterable[Chart]]) -> Callable[..., Iterable[Chart]]:
    return lambda part, **options: charts(part.results, **options)


def _of_contenders(charts: Callable[..., Iterable[Chart]]) -> Callable[..., Iterable[Chart]]:
    return lambda part: charts(as_contenders(part.results))


_TWO_SIZES = "positive means at two sizes from n = 256"
KINDS = {
    "rates": Kind(_of_contenders(excess.rates), "a positive mean excess"),
    "local_slopes": Kind(_of_contenders(excess.local_slopes), "three sizes"),
    "exponents": Kind(
        lambda part: claims.exponents(*_slopes(part)), f"two values of alpha, and {_TWO_SIZES}"
    ),
    "forest": Kind(lambda part: claims.forest(*_slopes(part)), _TWO_SIZES),
    "distribution": Kind(_of_contenders(excess.distribution), "two seeds, and a positive excess"),
    "decomposition": Kind(_of_results(excess.decomposition), "the oracle rule and another"),
    "utility": Kind(
        lambda part: thresholds.utility(part.results, part.utility_curves),
        "study=, the study that gave these results, for its laws",
    ),
    "ks": Kind(
        _of_results(distances.ks_against_l1),
        "two sizes, and the measures 'ks' and 'l1'",
    ),
    "vary": Kind(_effects, "a `vary` parameter with two values"),
    "comparison": Kind(_comparisons, "two threshold rules or two estimators"),
    "outcome": Kind(
        _of_results(outcomes.against), "a variable with values", ("variable", "x", "hue")
    ),
    "nested_loop": Kind(
        _of_results(outcomes.nested_loop), "two scenarios with values", ("variable",)
    ),
    "zipper": Kind(
        _of_results(outcomes.zipper),
        "variable=, truth=, low= and high=, with values",
        ("variable", "truth", "low", "high"),
    ),
}


def plot(
    results: Results, kind: str = "rates", *, study: Study | None = None, **selection: Any
) -> Figure:
    """One figure of the report. It is not registered with pyplot: save it with its `savefig`.

    Parameters
    ----------
    results
        What a study's or a suite's `run` returned.
    kind
        "rates", "local_slopes", "exponents", "forest", "distribution", "decomposition", "utility",
        "ks", "vary", "comparison", "outcome", "nested_loop", "zipper", or a claim's id. Where the
        report has several figures of a kind this gives the first, and "kind:2" the second.
    study
        The study that gave the results. It is needed for "utility", for verdicts in "forest", and
        for claims with options or of one's own. It also picks from a suite's results.
    selection
        A label or a list of labels for any dimension, such as `metric="f1"`. Three kinds take
        options too. "outcome" has `variable`, by default the study's first outcome, and the
        dimensions `x` and `hue`. "nested_loop" has `variable`. "zipper" needs `variable`, `truth`,
        `low` and `high`, as `performance` does.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10,
    ... )
    >>> figure = km.plot(study.run(), "rates")
    >>> figure.axes[0].get_xscale()
    'log'
    """
    if study is not None and getattr(study, "is_suite", True):
        raise SpecificationError(
            f"study must be a Study, not {type(study).__name__}. Of a suite, give one study."
        )
    own = study.members[0].claims if study else ()
    choices = list(dict.fromkeys([*KINDS, *(each.id for each in own), *CLAIMS]))
    name, _, ordinal = (kind, "", "") if kind in choices else str(kind).rpartition(":")
    if name not in choices or not (ordinal or "1").isdecimal() or int(ordinal or 1) < 1:
        raise unknown("kind of plot", kind, choices)

    taken = KINDS[name].options if name in KINDS else ()
    chosen = {option: selection.pop(option) for option in taken if option in selection}
    results = select(_one_study(results, study), selection)
    if name in KINDS:
        judged = own if name in ("forest", "exponents") else ()
    else:
        options = {"counterexample": True} if f"{name}__epsilon" in results else {}
        judged = tuple(each for each in own if each.id == name) or (claim(name, **options),)
    findings = control_false_violations(judge_each(judged, results))
    part = (
        study.members[0].part(results, findings)
        if study
        else Part("", "", results, (), findings, None)
    )
    with using_names([(results, part.names)]):
        if name in KINDS:
            charts = KINDS[name].charts(part, **chosen)
        else:
            charts = claims.evidence(name, "", findings)
        drawable = list(islice((chart for chart in charts if chart.panels), int(ordinal or 1)))
        if name == "ks" or name not in KINDS:
            drawable = list(map(without_repeats, drawable))
    if not drawable:
        needs = KINDS[name].needs if name in KINDS else "cells to which it applies, with values"
        raise SpecificationError(f"there is nothing to draw: {name!r} needs {needs}.")
    if len(drawable) < int(ordinal or 1):
        raise SpecificationError(f"there is no {kind!r}: the last is '{name}:{len(drawable)}'.")
    if drawable[-1].unshown:
        raise SpecificationError(
            f"the figure would have more than {MAX_PANELS} panels. Select labels, such as "
            f"metric={results['metric'].values.tolist()[0]!r}."
        )
    return draw(drawable[-1])


def _one_study(results: Any, study: Any) -> Any:
    if not isinstance(results, dict):
        return results
    if study is not None and study.name in results:
        return results[study.name]
    if study is None and len(results) == 1:
        return next(iter(results.values()))
    raise SpecificationError(
        f"these are a suite's results. Give results[name], with one of: {', '.join(results)}."
    )
