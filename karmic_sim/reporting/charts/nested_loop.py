"""Every scenario along one axis, in the order of nested loops (Rücker and Schwarzer, 2014)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from karmic_sim.base.errors import SpecificationError
from karmic_sim.claims.statements import Answer
from karmic_sim.reporting.charts.model import STYLES, Chart, Panel, Trace
from karmic_sim.reporting.labels import contender_names
from karmic_sim.results.names import dimension_name, label, levels, throughout, varying
from karmic_sim.results.variables import CONTENDER

MOST_SCENARIOS = 400


def nested_loop(answer: Answer) -> Iterator[Chart]:
    cells, estimates = answer.labels, answer.frame["estimate"].replace([np.inf, -np.inf], np.nan)
    found, loops = levels(cells), [dim for dim in varying(cells) if dim not in CONTENDER]
    if not loops or estimates.isna().all():
        return
    order = {dim: [it for it in answer.results.labels(dim) if it in found[dim]] for dim in loops}
    keys = [tuple(order[dim].index(cell[dim]) for dim in loops) for cell in cells]
    scenarios = {key: at for at, key in enumerate(sorted(set(keys)))}
    if len(scenarios) > MOST_SCENARIOS:
        raise SpecificationError(
            f"a nested-loop plot takes {MOST_SCENARIOS} scenarios, not {len(scenarios):,}. Select "
            "some labels."
        )
    means: dict[str, np.ndarray] = {}
    for name, key, mean in zip(contender_names(cells), keys, estimates, strict=True):
        means.setdefault(name, np.full(len(scenarios), np.nan))[scenarios[key]] = mean

    x = np.repeat(np.arange(len(scenarios) + 1) + 0.5, 2)[1:-1]
    guides = [] if answer.target is None else [Trace.level("target", x, answer.target)]
    shown = np.concatenate([estimates, *(guide.y for guide in guides)])
    floor, top = np.nanmin(shown), np.nanmax(shown)
    step = (top - floor or 1.0) * max(0.2, 0.08 * len(loops))
    for depth, dim in enumerate(loops):
        base, level = floor - step * (depth + 1.1), np.array([key[depth] for key in scenarios])
        guides.append(Trace("", x, np.repeat(base + 0.35 * step * level / level.max(), 2), "curve"))
        text = f"{dimension_name(dim)}: {'; '.join(label(value, dim) for value in order[dim])}"
        guides.append(Trace(text, [0.5], [base + 0.42 * step], "note"))
    lines = [Trace(name, x, np.repeat(row, 2), "curve", style=0) for name, row in means.items()]
    if len(lines) <= STYLES:
        groups = {"": [replace(line, style=style) for style, line in enumerate(lines)]}
    else:  # Colours would repeat, so each contender has a panel of its own.
        groups = {line.label: [replace(line, label="")] for line in lines}
    caption = (
        f"The {answer.name} in every scenario. The steps below show each scenario's settings."
        f"{throughout(cells)}"
    )
    panels = [Panel(title, [*own, *guides], floor=floor) for title, own in groups.items()]
    yield Chart("nested_loop", caption, "scenario", answer.name, panels, columns=1, wide=True)
