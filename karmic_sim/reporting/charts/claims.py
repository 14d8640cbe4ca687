"""The charts of findings: a claim's evidence, the forest of slopes, and the exponents over α."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from karmic_sim.base.names import file_name
from karmic_sim.claims.findings import Finding
from karmic_sim.reporting.charts.model import MAX_PANELS, Chart, Panel, Trace, faceted
from karmic_sim.reporting.display import shown
from karmic_sim.reporting.markup import from_tex, to_plain
from karmic_sim.reporting.wording import cell_name, label, left_out, levels, varying
from karmic_sim.results.variables import OWN

_VERDICT_STYLES = {"tight": 0, "holds": 2, "loose": 3, "inconclusive": 1, "violated": 4}
_FOREST_ROWS = 40
OUTSIDE = "outside the assumptions"
GUIDES = (
    " A dashed line is the predicted rate, from the first fitted point of its colour; the theory "
    "allows a faster fall. The numbers are the fitted slopes, with the predicted powers of $n$ in "
    "brackets."
)
ASYMPTOTE = (
    " A dotted line is the theory's asymptote, with nothing fitted. It replaces a dashed line that "
    "it would cover."
)
_CASES = {
    "counterexample": " The counterexample adds an ever narrower bump to the true probability. A "
    "linear bound is drawn through its first point, on the right.",
    "shift": r" Here the estimate is $\eta - t$, and the ratio is computed by quadrature.",
}


def evidence(
    claim: str,
    title: str,
    findings: Sequence[Finding],
    hue: Sequence[str] = ("alpha", "estimator", "threshold_rule"),
) -> Iterator[Chart]:
    """One chart for each pair of axes that the claim's findings use."""
    groups: dict[tuple[str, str, bool, bool], list[Finding]] = {}
    for finding in findings:
        if finding.claim == claim and (it := finding.evidence):
            axes = (it.x_label, it.y_label, it.x_log, it.y_log)
            groups.setdefault(axes, []).append(finding)
    for at, ((x_label, y_label, x_log, y_log), group) in enumerate(groups.items()):
        curves = [curve for found in group if found.evidence for curve in found.evidence.curves]
        case = group[0].case
        is_guided = any(curve.role == "predicted" for curve in curves)
        caption = title + _CASES.get(case, "") * (is_guided or case != "counterexample")
        if any(curve.low is not None for curve in curves):
            caption += " Bands are 95% Monte Carlo limits."
        if any(map(_slopes, group)):
            caption += GUIDES + log_factor(map(Trace.of, curves))
        if any(curve.role == "constant" for curve in curves):
            caption += ASYMPTOTE
        if case == "simulated":
            caption += left_out(sum(found.decision.n_failed for found in group))
        name = file_name(claim) + (f"-{file_name(case)}" if at else "")
        chart = faceted(
            Chart(name, caption, from_tex(x_label), _axis_name(y_label), [], hollow=OUTSIDE),
            [(found.cell, found) for found in group],
            traces_of,
            hue=hue,
            among=(found.cell for found in findings),
            overlay=sum(curve.role == "measured" for curve in curves) <= len(group),
            x_log=x_log,
            y_log=y_log,
        )
        yield with_log_in_legend(chart) if any(map(_slopes, group)) else chart


def log_factor(traces: Iterable[Trace]) -> str:
    """A sentence for guides that are not straight, since they are flatter than their power."""
    sentence = r" A factor of $\log n$ in the rate makes its line flatter than that power."
    return sentence if any(map(_is_bent_guide, traces)) else ""


def with_log_in_legend(chart: Chart) -> Chart:
    """The figure itself then says why a guide is flatter than the slope that is printed."""
    if not any(map(_is_bent_guide, chart.traces)):
        return chart

    def named(trace: Trace) -> Trace:
        is_guide = trace.role == "predicted"
        return replace(trace, label=f"{trace.label}, log factor included") if is_guide else trace

    panels = [replace(panel, traces=list(map(named, panel.traces))) for panel in chart.panels]
    return replace(chart, panels=panels)


def _is_bent_guide(trace: Trace) -> bool:
    if trace.role != "predicted" or len(trace.x) < 3:
        return False
    return bool(np.ptp(np.diff(np.log(trace.y)) / np.diff(np.log(trace.x))) > 1e-6)


def _axis_name(text: str) -> str:
    """A user's claim names its variable as the code does."""
    kind, _, variable = text.partition(" ")
    if kind == "mean" and variable.isidentifier():
        return f"mean {shown('variable', variable)}"
    return "KS distance" if text == "KS" else from_tex(text)


def _slopes(finding: Finding) -> tuple[float, ...]:
    if finding.quantity != "slope" or not slopes_in_n([finding]):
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
        if curve.role == "predicted" and slopes_in_n([finding]):
            # Through the middle of the points, a bound that is met would seem broken at one end.
            heights = curves[0].y[np.isin(curves[0].x, curve.x)] / curve.y
            trace = replace(trace, y=curve.y * heights[np.isfinite(heights).argmax()])
        yield trace


def slopes_in_n(findings: Sequence[Finding]) -> list[Finding]:
    return [
        found
        for found in findings
        if found.case == "simulated"
        and found.quantity.startswith("slope")
        and math.isfinite(found.decision.estimate)
    ]


def forest(findings: Sequence[Finding], titles: Mapping[str, str]) -> Iterator[Chart]:
    """A panel for each claim and a row for each cell. Without `titles`, no claim judges them."""
    judged = bool(titles)
    claims: dict[str, list[Finding]] = {}
    for found in slopes_in_n(findings):
        claims.setdefault(found.claim, []).append(found)
    # Claims on one rule share their rows; a claim on several has rows, and so a chart, of its own.
    layouts: dict[tuple[str, ...], list[str]] = {}
    for claim, group in claims.items():
        own = varying(found.cell for found in group) or ["estimator", "threshold_rule"]
        layouts.setdefault(tuple(own), []).append(claim)
    caption = "Slopes in $n$ on log-log axes, with 95% limits."
    if judged:
        caption += " Grey bars span the slopes that agree with the claim."
    for dims, members in layouts.items():
        group = [found for claim in members for found in claims[claim]]
        names = list(dict.fromkeys(cell_name(found.cell, dims) for found in group))
        note = left_out(sum(found.decision.n_failed for found in group))
        size = math.ceil(len(names) / math.ceil(len(names) / _FOREST_ROWS))
        for start in range(0, len(names), size):
            rows = names[start : start + size]
            panels = [
                Panel(
                    titles.get(claim) or _rule_name(claim, claims[claim]),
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


def _rule_name(rule: str, findings: Sequence[Finding]) -> str:
    """Whole methods have no rule to be called by."""
    if rule != OWN:
        return label(rule, "threshold_rule")
    first, *others = levels(found.cell for found in findings)["estimator"]
    return "whole methods" if others else label(first, "estimator")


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
        traces += [Trace("", predicted, y, "band", fast, slow)] * judged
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
        rules = varying(found.cell for found in rates if found.claim == group[0].claim)
        cell = {"case": to_plain(titles.get(group[0].claim, group[0].claim))} | {
            dim: value
            for dim, value in group[0].cell.items()
            if dim != "alpha" and (dim != "threshold_rule" or dim in rules)
        }
        if "alpha" in varying(found.cell for found in group):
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
        caption += left_out(sum(found.decision.n_failed for _, group in items for found in group))
        ticks = {at: label(at) for at in sorted(levels(found.cell for found in rates)["alpha"])}
        chart = Chart("exponents", caption, "margin exponent α", "exponent", [], x_ticks=ticks)
        hue = ("metric", "threshold_rule", "estimator", "distribution")
        yield faceted(chart, items, traces, hue=hue, x_log=False, y_log=False)
