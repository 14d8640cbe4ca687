"""The charts of findings: a claim's evidence, the forest of slopes, and the exponents over α."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from karmic_sim.base.names import file_name
from karmic_sim.claims.findings import Finding
from karmic_sim.claims.paper.rates import WITH_LOG
from karmic_sim.reporting.charts.model import Chart, Panel, Trace, faceted
from karmic_sim.reporting.charts.outcomes import plotted
from karmic_sim.reporting.labels import grouped, without
from karmic_sim.results.names import cell_name, label, levels, throughout, varying
from karmic_sim.results.variables import CONTENDER

_VERDICT_STYLES = {"tight": 0, "holds": 2, "loose": 3, "inconclusive": 1, "violated": 4}
_FOREST_ROWS = 40
_OUTSIDE = "outside the assumptions"


def evidence(name: str, caption: str, findings: Sequence[Finding]) -> Iterator[Chart]:
    """One chart for each pair of axes that a claim's findings use."""
    groups = defaultdict(list)
    for found in findings:
        if it := found.evidence:
            groups[it.x_label, it.y_label, it.x_log, it.y_log, it.note].append(found)
    for at, ((x_label, y_label, x_log, y_log, note), group) in enumerate(groups.items()):
        curves = [curve for found in group if found.evidence for curve in found.evidence.curves]
        own = f"{caption} {note}".strip()
        if not curves or any(curve.low is not None for curve in curves):
            own += " Bands and bars are 95% Monte Carlo limits."
        if any(found.decision.n_failed for found in group):
            own += " Replications that have no value are left out."
        suffix = f"-{file_name(group[0].case)}" if at else ""
        chart = Chart(file_name(name) + suffix, own, x_label, y_label, hollow=_OUTSIDE)
        if not curves:
            yield replace(_estimates(chart, group), name=chart.name)
            continue
        is_one_each = sum(curve.role == "measured" for curve in curves) <= len(group)
        hue = (("case",), ("alpha",), CONTENDER) if is_one_each else ()
        items, among = [(it.cell, it) for it in group], [it.cell for it in findings]
        yield with_guides_explained(
            faceted(chart, items, traces_of, hue=hue, among=among, x_log=x_log, y_log=y_log)
        )


def _estimates(chart: Chart, findings: list[Finding]) -> Chart:
    """For a claim on a level, each check's estimate beside the bound."""
    frame = pd.DataFrame(vars(found.decision) for found in findings)
    frame["n_used"] = frame["seeds"] - frame["n_failed"]
    edges = zip(("claimed least", "claimed most"), findings[0].decision.band, strict=True)
    lines = {name: edge for name, edge in edges if math.isfinite(edge)}
    return plotted(chart, [found.cell for found in findings], frame, lines, log=False)


def with_guides_explained(chart: Chart) -> Chart:
    caption, drawn = chart.caption, [it for it in chart.traces if np.isfinite(it.y).any()]
    if any(trace.slopes[1:] for trace in drawn):
        caption += (
            " The numbers are the fitted slopes, with the predicted ones in brackets. A dashed "
            "line has the predicted rate, from the first fitted point; a faster fall is allowed."
        )
    elif any(trace.slopes for trace in drawn):
        caption += " The numbers are the fitted slopes."
    if any(trace.role == "constant" for trace in drawn):
        caption += (
            " A dotted line is the theory's asymptote, and replaces a dashed one that it would "
            "cover."
        )
    if any(trace.label == WITH_LOG for trace in drawn):
        caption += " A logarithmic factor in the rate makes its line flatter than that power."
        for panel in chart.panels:  # The dashed lines have one key in the legend.
            panel.traces[:] = [
                replace(it, label=WITH_LOG) if it.role == "predicted" else it for it in panel.traces
            ]
    return replace(chart, caption=caption)


def traces_of(finding: Finding) -> Iterator[Trace]:
    decision, slopes = finding.decision, []
    if finding.quantity == "slope" and math.isfinite(decision.estimate):
        slopes = [it for it in (decision.estimate, decision.predicted) if math.isfinite(it)]
    curves = finding.evidence.curves if finding.evidence else ()
    for style, curve in enumerate(it for it in curves if it.role == "measured"):
        trace = Trace(**vars(curve), style=style, slopes=slopes, verdict=decision.verdict)
        yield replace(trace, hollow=bool(finding.unmet))
    yield from (Trace(**vars(curve)) for curve in curves if curve.role != "measured")


def slopes_in_n(findings: Iterable[Finding]) -> list[Finding]:
    return [it for it in findings if it.along == "n" and math.isfinite(it.decision.estimate)]


def _by_claim(findings: Iterable[Finding]) -> list[list[Finding]]:
    return [own for _, own in grouped(({"claim": it.claim}, it) for it in findings)]


def forest(findings: Sequence[Finding], titles: Mapping[str, str]) -> Iterator[Chart]:
    """A panel for each claim, by its title, and a row for each cell. Mere fits have no titles."""
    # Claims on one rule share their rows; a claim on several has rows, and so a chart, of its own.
    layouts = defaultdict(list)
    for own in _by_claim(slopes_in_n(findings)):
        layouts[tuple(varying([found.cell for found in own]) or CONTENDER)].extend(own)
    caption = "Slopes in $n$ on log-log axes, with 95% limits."
    if titles:
        caption += " Grey bars span the slopes that agree with the claim."
    for dims, group in layouts.items():
        names = list(dict.fromkeys(cell_name(found.cell, dims) for found in group))
        said = caption + throughout([found.cell for found in group])
        chart = Chart("forest", said, "slope", "", share_x=not titles, hollow=_OUTSIDE)
        for part in np.array_split(names, math.ceil(len(names) / _FOREST_ROWS)):
            rows, panels = part.tolist(), []
            for own in _by_claim(it for it in group if cell_name(it.cell, dims) in rows):
                places = [rows.index(cell_name(found.cell, dims)) for found in own]
                traces = list(_intervals(own, places, bool(titles)))
                panels.append(Panel(titles.get(own[0].claim, ""), traces))
            yield replace(chart, panels=panels, rows=rows, columns=2 if len(panels) == 4 else 3)


def _intervals(findings: list[Finding], places: list[int], is_judged: bool) -> Iterator[Trace]:
    frame = pd.DataFrame(vars(it.decision) | {"outside": bool(it.unmet)} for it in findings)
    frame.index = pd.Index(places)
    if not is_judged:
        frame["verdict"] = "fitted slope"
    for (verdict, outside), own in frame.groupby(["verdict", "outside"], sort=False):
        x, low, high = own[["estimate", "low", "high"]].to_numpy().T
        style = _VERDICT_STYLES.get(verdict, 0)
        yield Trace(verdict, x, own.index, "interval", low, high, style, outside)
    if frame["predicted"].notna().any():
        if is_judged:
            yield Trace("", frame["predicted"], places, "band", *np.transpose([*frame["band"]]))
        yield Trace("predicted", frame["predicted"], places, "mark")


def exponents(findings: Sequence[Finding], titles: Mapping[str, str]) -> Iterator[Chart]:
    rates, items = [found for found in slopes_in_n(findings) if found.quantity == "slope"], []
    for own in _by_claim(rates):
        # A rule that is a claim's only one tells nothing more than the claim's name.
        unsaid = {"threshold_rule"} - {*varying([found.cell for found in own])}
        for cell, series in grouped(((it.cell, it) for it in own), "alpha"):
            if "alpha" in varying([found.cell for found in series]):
                case = {"case": titles.get(own[0].claim, "")}
                items.append((case | without(cell, *unsaid), series))

    def traces(series: list[Finding]) -> Iterator[Trace]:
        rows = [(found.cell["alpha"], found.decision) for found in series]
        alpha, estimate, low, high, predicted = np.transpose(
            sorted((at, it.estimate, it.low, it.high, it.predicted) for at, it in rows)
        )
        yield Trace("measured", alpha, estimate, low=low, high=high)
        yield Trace("predicted", alpha, predicted, "predicted")

    if items:
        caption = r"The measured exponent of $n$, with 95% limits, and the predicted one, over α."
        ticks = {at: label(at) for at in sorted(levels(found.cell for found in rates)["alpha"])}
        chart = Chart("exponents", caption, "margin exponent α", "exponent", x_ticks=ticks)
        yield faceted(chart, items, traces, hue=(("metric",), CONTENDER, ("distribution",)))
