"""The report's figures, one at a time, from Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import xarray as xr

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.text import counted
from karmic_sim.claims.findings import Finding
from karmic_sim.claims.registry import CLAIMS, claim, judged
from karmic_sim.claims.statements import Answer
from karmic_sim.reporting.charts import claims, distances, outcomes, rates, replications, thresholds
from karmic_sim.reporting.charts.model import MAX_PANELS, Chart
from karmic_sim.reporting.charts.nested_loop import nested_loop
from karmic_sim.reporting.charts.solutions import solution
from karmic_sim.reporting.drawing.panels import draw, draw_into
from karmic_sim.reporting.page.claims import told
from karmic_sim.reporting.solutions import Solved
from karmic_sim.reporting.subject import Part
from karmic_sim.results.names import using_names
from karmic_sim.results.outcome import as_outcome
from karmic_sim.results.selection import AnyResults, select
from karmic_sim.results.view import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class _Study(Protocol):
    @property
    def name(self) -> str: ...

    def part(self, results: xr.Dataset, *, warn: bool = ...) -> Part: ...


class Kind(NamedTuple):
    charts: Callable[..., Iterable[Chart]]
    """A function of an `Answer` if the kind takes a variable, and else of a `Part`."""
    needs: str
    options: tuple[str, ...] = ("variable",)


def _solution(part: Part) -> list[Chart]:
    return [solution(Solved(part.results, part.results.search))] if part.results.search else []


_TWO_SIZES = "positive means at two sizes from n = 256"
_OF_SLOPES = {"exponents": claims.exponents, "forest": claims.forest}
KINDS = {
    "rates": Kind(rates.rates, "a positive summary"),
    "local_slopes": Kind(rates.local_slopes, "three sizes"),
    "exponents": Kind(
        lambda answer: claims.exponents(rates.fitted_rates(answer), {}),
        f"two values of alpha, and {_TWO_SIZES}",
    ),
    "forest": Kind(lambda answer: claims.forest(rates.fitted_rates(answer), {}), _TWO_SIZES),
    "distribution": Kind(replications.distribution, "two seeds with values"),
    "decomposition": Kind(
        lambda part: rates.decomposition(part.results), "the oracle rule and another", ()
    ),
    "utility": Kind(
        lambda part: thresholds.utility(part.results, part.utility_curves),
        "study=, the study that gave these results, for its laws",
        (),
    ),
    "ks": Kind(
        lambda part: distances.ks_against_l1(part.results),
        "two sizes, and the measures 'ks' and 'l1'",
        (),
    ),
    "vary": Kind(outcomes.vary, "a `vary` parameter with two values"),
    "comparison": Kind(outcomes.comparison, "two threshold rules or two estimators"),
    "outcome": Kind(outcomes.against, "a variable with values", ("variable", "x", "hue")),
    "solution": Kind(_solution, "a study with solve=", ()),
    "nested_loop": Kind(nested_loop, "two scenarios with values"),
    "zipper": Kind(
        replications.zipper,
        "variable=, truth=, low= and high=, with values",
        ("variable", "truth", "low", "high", "se"),
    ),
}


def plot(
    results: AnyResults,
    kind: str = "rates",
    *,
    study: _Study | None = None,
    ax: Axes | None = None,
    **selection: Any,
) -> Figure:
    """One figure of the report. It is not registered with pyplot: save it with its `savefig`.

    Parameters
    ----------
    results
        What a study's or a suite's `run` returned.
    kind
        "rates", "local_slopes", "exponents", "forest", "distribution", "decomposition", "utility",
        "ks", "vary", "comparison", "outcome", "nested_loop", "zipper", "solution", or a claim's id.
        Where the report has several figures of a kind this gives the first, and "kind:2" the next.
    study
        The study that gave the results. It is needed for "utility", for verdicts in "forest", and
        for claims with options or of one's own. It also picks from a suite's results.
    ax
        Matplotlib axes of your own, for a figure of one panel. Their figure is returned.
    selection
        A label or a list of labels for any dimension, such as `metric="f1"`.

        Every kind but "decomposition", "utility", "ks", "solution" and the claims takes `variable`,
        a name or an `Outcome`. The default is the study's first outcome. "outcome" takes the
        dimensions `x` and `hue` too, and "zipper" takes `truth`, `low` and `high`.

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
    chart = chart_of(results, kind, study, selection)
    most = MAX_PANELS if ax is None else 1
    if chart.unshown or len(chart.panels) > most:
        chosen = ", ".join(f"{dim}={at!r}" for dim, at in chart.panels[0].labels.items())
        raise SpecificationError(
            f"the figure would have more than {counted(most, 'panel')}. Select labels, such as "
            f"{chosen}."
        )
    if ax is None:
        return draw(chart)
    draw_into(chart, ax)
    return ax.figure.figure


def chart_of(
    results: AnyResults, kind: str, study: _Study | None, selection: dict[str, Any]
) -> Chart:
    """What `plot` draws."""
    if study is not None and not hasattr(study, "part"):
        raise SpecificationError(
            f"study must be a Study, not {type(study).__name__}. Of a suite, give one study."
        )
    whole = _one_study(results, study)
    own = study.part(whole, warn=False).claims if study else ()
    choices = list(dict.fromkeys([*KINDS, *(each.id for each in own), *CLAIMS]))
    name, _, ordinal = (kind, "", "") if kind in choices else str(kind).rpartition(":")
    if name not in choices or not (ordinal or "1").isdecimal() or int(ordinal or 1) < 1:
        raise unknown("kind of plot", kind, choices)

    taken = KINDS[name].options if name in KINDS else ()
    options = {option: value for option, value in selection.items() if option in taken}
    chosen = select(whole, {dim: at for dim, at in selection.items() if dim not in taken})
    part = study.part(chosen, warn=False) if study else Part(Results(chosen), chosen)
    with using_names([(part.results, part.names)]):
        charts = (chart for chart in _charts(name, part, options) if chart.panels)
        drawable = list(islice(charts, int(ordinal or 1)))
    if not drawable:
        needs = KINDS[name].needs if name in KINDS else "cells to which it applies, with values"
        raise SpecificationError(f"there is nothing to draw: {name!r} needs {needs}.")
    if len(drawable) < int(ordinal or 1):
        raise SpecificationError(f"there is no {kind!r}: the last is '{name}:{len(drawable)}'.")
    return drawable[-1]


def _charts(name: str, part: Part, options: dict[str, Any]) -> Iterable[Chart]:
    if name not in KINDS:
        stored = {"counterexample": True} if f"{name}__epsilon" in part.results.data else {}
        own = tuple(each for each in part.claims if each.id == name) or (claim(name, **stored),)
        return claims.evidence(name, "", _findings(replace(part, claims=own)))
    if not KINDS[name].options:
        return KINDS[name].charts(part)
    if name in _OF_SLOPES and not options and claims.slopes_in_n(findings := _findings(part)):
        return _OF_SLOPES[name](findings, part.claim_names)
    outcome = as_outcome(options.pop("variable", None) or part.results.outcomes[0])
    stated = {key: options.pop(key) for key in ("truth", "low", "high", "se") if key in options}
    return KINDS[name].charts(Answer(part.results, replace(outcome, **stated)), **options)


def _findings(part: Part) -> list[Finding]:
    [findings], _ = judged([(part.claims, part.results)])
    return told(part.results, findings)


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
