"""The charts of findings: a claim's evidence, the forest of slopes, and the exponents over α."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from karmic_sim.base.names import file_name
from karmic_sim.claims.findings import Finding
from karmic_sim.reporting.charts.model import MAX_PANELS, Chart, Panel, Trace, faceted
from karmic_sim.reporting.charts.outcomes import plotted
from karmic_sim.results.names import cell_name, label, levels, throughout, varying
from karmic_sim.results.variables import CONTENDER

_VERDICT_STYLES = {"tight": 0, "holds": 2, "loose": 3, "inconclusive": 1, "violated": 4}
_FOREST_ROWS = 40
UNJUDGED = ""
"""The claim of a slope that is only fitted."""
OUTSIDE = "outside the assumptions"
GUIDES = (
    " The numbers are the fitted slopes, with the predicted ones in brackets. A dashed line has "
    "the predicted rate, from the first fitted point; a faster fall is allowed."
)
ASYMPTOTE = (
    " A dotted line is the theory's asymptote, and replaces a dashed one that it would cover."
)
_CASES = {
    "counterexample": " The counterexample adds an ever narrower bump to the true probability. A "
    "linear bound is drawn through its first point, on the right.",
    "shift": r" Here the estimate is $\eta - t$, and the ratio is computed by quadrature.",
}


def evidence(name: str, caption: str, findings: Sequence[Finding]) -> Iterator[Chart]:
    """One chart for each pair of axes that a claim's findings use."""
    groups: dict[tuple[str, str, bool, bool], list[Finding]] = {}
    for finding in findings:
        if it := finding.evidence:
            groups.setdefault((it.x_label, it.y_label, it.x_log, it.y_log), []).append(finding)
    for at, ((x_label, y_label, x_log, y_log), group) in enumerate(groups.items()):
        curves = [curve for found in group if found.evidence for curve in found.evidence.curves]
        case, own = group[0].case, caption
        if case != "counterexample" or any(curve.role == "predicted" for curve in curves):
            own += _CASES.get(case, "")
        if not curves or any(curve.low is not None for curve in curves):
            own += " Bands and bars are 95% Monte Carlo limits."
        if case == "simulated" and any(found.decision.n_failed for found in group):
            own += " Replications that have no value are left out."
        suffix = f"-{file_name(case)}" if at else ""
        chart = Chart(file_name(name) + suffix, own, x_label, y_label, [], hollow=OUTSIDE)
        if not curves:
            yield replace(_estimates(chart, group), name=chart.name)
            continue
        is_one_each = sum(curve.role == "measured" for curve in curves) <= len(group)
        chart = faceted(
            chart,
            [(found.cell, found) for found in group],
            traces_of,
            hue=(("case",), ("alpha",), CONTENDER) if is_one_each else (),
            among=[found.cell for found in findings],
            x_log=x_log,
            y_log=y_log,
        )
        yield with_guides_explained(chart)


def _estimates(chart: Chart, findings: list[Finding]) -> Chart:
    """For a claim on a level, each check's estimate beside the bound."""
    frame = pd.DataFrame(vars(found.decision) for found in findings)
    frame["n_used"] = frame["seeds"] - frame["n_failed"]
    edges = zip(("claimed least", "claimed most"), findings[0].decision.band, strict=True)
    lines = {name: edge for name, edge in edges if math.isfinite(edge)}
    return plotted(chart, [found.cell for found in findings], frame, lines, log=False)


def with_guides_explained(chart: Chart) -> Chart:
    """A guide with a factor of log n is flatter than its printed slope, so its key says so."""
    caption = chart.caption
    drawn = [trace for trace in chart.traces if np.isfinite(trace.y).any()]
    if any(trace.slopes[1:] for trace in drawn):
        caption += GUIDES
    elif any(trace.slopes for trace in drawn):
        caption += " The numbers are the fitted slopes."
    if any(trace.role == "constant" for trace in drawn):
        caption += ASYMPTOTE
    if not any(trace.slopes for trace in drawn) or not any(map(_is_bent_guide, drawn)):
        return replace(chart, caption=caption)

    def named(trace: Trace) -> Trace:
        is_guide = trace.role == "predicted"
        return replace(trace, label=f"{trace.label}, log factor included") if is_guide else trace

    caption += " A logarithmic factor in the rate makes its line flatter than that power."
    panels = [replace(panel, traces=list(map(named, panel.traces))) for panel in chart.panels]
    return replace(chart, caption=caption, panels=panels)


def _is_bent_guide(trace: Trace) -> bool:
    if trace.role != "predicted" or len(trace.x) < 3:
        return False
    return bool(np.ptp(np.diff(np.log(trace.y)) / np.diff(np.log(trace.x))) > 1e-6)


def _slopes(finding: Finding) -> tuple[float, ...]:
    if finding.quantity != "slope" or not _has_slope(finding):
        return ()
    return tuple(filter(math.isfinite, (finding.decision.estimate, finding.decision.predicted)))


def traces_of(finding: Finding) -> Iterator[Trace]:
    curves = finding.evidence.curves if finding.evidence else ()
    if finding.decision.verdict == "tight" and any(curve.role == "constant" for curve in curves):
        # The asymptote would lie on top of a guide with no factor of log n.
        curves = tuple(
            it for it in curves if it.role != "predicted" or _is_bent_guide(Trace.of(it))
        )
    measured = 0
    for curve in curves:
        trace = replace(Trace.of(curve), style=measured if curve.role == "measured" else None)
        if curve.role == "measured":
            verdict, slopes = finding.decision.verdict, _slopes(finding)
            trace = replace(trace, hollow=bool(finding.unmet), verdict=verdict, slopes=slopes)
        measured += curve.role == "measured"
        if curve.role == "predicted" and _has_slope(finding):
            # Through the middle of the points, a bound that is met would seem broken at one end.
            heights = curves[0].y[np.isin(curves[0].x, curve.x)] / curve.y
            trace = replace(trace, y=curve.y * heights[np.isfinite(heights).argmax()])
        yield trace


def _has_slope(finding: Finding) -> bool:
    return bool(finding.along) and math.isfinite(finding.decision.estimate)


def slopes_in_n(findings: Iterable[Finding]) -> list[Finding]:
    return [found for found in findings if found.along == "n" and _has_slope(found)]


def forest(findings: Sequence[Finding], titles: Mapping[str, str]) -> Iterator[Chart]:
    """A panel for each claim, by its title, and a row for each cell."""
    judged = any(found.claim != UNJUDGED for found in findings)
    claims: dict[str, list[Finding]] = {}
    for found in slopes_in_n(findings):
        claims.setdefault(found.claim, []).append(found)
    # Claims on one rule share their rows; a claim on several has rows, and so a chart, of its own.
    layouts: dict[tuple[str, ...], list[str]] = {}
    for claim, group in claims.items():
        own = varying([found.cell for found in group]) or CONTENDER
        layouts.setdefault(tuple(own), []).append(claim)
    caption = "Slopes in $n$ on log-log axes, with 95% limits."
    if judged:
        caption += " Grey bars span the slopes that agree with the claim."
    for dims, members in layouts.items():
        group = [found for claim in members for found in claims[claim]]
        names = list(dict.fromkeys(cell_name(found.cell, dims) for found in group))
        note = throughout([found.cell for found in group])
        size = math.ceil(len(names) / math.ceil(len(names) / _FOREST_ROWS))
        for start in range(0, len(names), size):
            rows = names[start : start + size]
            panels = [
                Panel(
                    titles.get(claim, ""),
                    _intervals(claims[claim], dims, rows, judged),
                    False,
                    False,
                )
                for claim in members
            ]
            panels = [panel for panel in panels if not panel.is_empty]
            yield Chart(
                "forest",
                caption + note,
                "slope",
                "",
                panels[:MAX_PANELS],
                columns=2 if len(panels) == 4 else 3,
                share_x=not judged,
                rows=tuple(rows),
                hollow=OUTSIDE,
                unshown=len(panels[MAX_PANELS:]),
            )


def _intervals(
    findings: list[Finding], dims: Sequence[str], rows: list[str], judged: bool
) -> list[Trace]:
    kinds: dict[tuple[str, bool], list[tuple[float, ...]]] = {}
    guides = []
    for found in findings:
        if (name := cell_name(found.cell, dims)) in rows:
            it, row = found.decision, rows.index(name)
            kind = (it.verdict, bool(found.unmet)) if judged else ("fitted slope", False)
            kinds.setdefault(kind, []).append((it.estimate, row, it.low, it.high))
            guides.append((it.predicted, row, *it.band))
    if not guides:
        return []
    predicted, y, fast, slow = np.transpose(guides)
    traces = []
    for (verdict, outside), points in kinds.items():
        x, at, low, high = np.transpose(points)
        style = _VERDICT_STYLES.get(verdict, 0)
        traces.append(Trace(verdict, x, at, "interval", low, high, style, outside))
    if np.isfinite(predicted).any():
        if judged:
            traces.append(Trace("", predicted, y, "band", fast, slow))
        traces.append(Trace("predicted", predicted, y, "mark"))
    return traces


def exponents(findings: Sequence[Finding], titles: Mapping[str, str]) -> Iterator[Chart]:
    series: dict[tuple[object, ...], list[Finding]] = {}
    rates = [found for found in slopes_in_n(findings) if found.quantity == "slope"]
    for found in rates:
        rest = [item for item in found.cell.items() if item[0] != "alpha"]
        series.setdefault((found.claim, *rest), []).append(found)
    items = []
    for group in series.values():
        # A rule that is a claim's only one tells nothing more than the claim's name.
        rules = varying([found.cell for found in rates if found.claim == group[0].claim])
        cell = {"case": titles.get(group[0].claim, "")} | {
            dim: value
            for dim, value in group[0].cell.items()
            if dim != "alpha" and (dim != "threshold_rule" or dim in rules)
        }
        if "alpha" in varying([found.cell for found in group]):
            items.append((cell, group))

    def traces(group: list[Finding]) -> Iterator[Trace]:
        rows = [(found.cell["alpha"], found.decision) for found in group]
        alpha, estimate, low, high, predicted = np.transpose(
            sorted((at, it.estimate, it.low, it.high, it.predicted) for at, it in rows)
        )
        yield Trace("measured", alpha, estimate, low=low, high=high)
        yield Trace("predicted", alpha, predicted, "predicted")

    if items:
        caption = r"The measured exponent of $n$, with 95% limits, and the predicted one, over α."
        ticks = {at: label(at) for at in sorted(levels(found.cell for found in rates)["alpha"])}
        chart = Chart("exponents", caption, "margin exponent α", "exponent", [], x_ticks=ticks)
        hue = (("metric",), CONTENDER, ("distribution",))
        yield faceted(chart, items, traces, hue=hue, x_log=False, y_log=False)
