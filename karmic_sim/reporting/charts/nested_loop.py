"""Every scenario along one axis, in the order of nested loops (Rücker and Schwarzer, 2014)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from karmic_sim.base.errors import SpecificationError
from karmic_sim.claims.statements import Answer
from karmic_sim.reporting.answers import contender_names, labels_of, name_of, settings_of
from karmic_sim.reporting.charts.model import STYLES, Chart, Panel, Trace
from karmic_sim.results.names import dimension_name, label, levels, throughout, varying

MOST_SCENARIOS = 400


def nested_loop(answer: Answer) -> Iterator[Chart]:
    cells, estimates = (
        labels_of(answer),
        answer.frame["estimate"].replace([np.inf, -np.inf], np.nan),
    )
    found, loops = levels(cells), varying(settings_of(cells))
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
    guides = []
    if isinstance(target := answer.about.target, float):
        guides.append(Trace("target", x, np.full(len(x), target), "bound"))
    shown = np.concatenate([estimates, *(guide.y for guide in guides)])
    floor, top = np.nanmin(shown), np.nanmax(shown)
    step = (top - floor or 1.0) * max(0.2, 0.08 * len(loops))
    for depth, dim in enumerate(loops):
        base, level = floor - step * (depth + 1.1), np.array([key[depth] for key in scenarios])
        guides.append(Trace("", x, np.repeat(base + 0.35 * step * level / level.max(), 2), "curve"))
        text = f"{dimension_name(dim)}: {'; '.join(label(value, dim) for value in order[dim])}"
        guides.append(Trace(text, [0.5], [base + 0.42 * step], "note"))
    lines = [
        Trace(name, x, np.repeat(row, 2), "curve", style=at % STYLES)
        for at, (name, row) in enumerate(means.items())
    ]
    # Colours repeat past a few contenders, so those go in panels of their own, each with a title.
    groups = (
        [("", lines)]
        if len(lines) <= STYLES
        else [(t.label, [replace(t, label="", style=0)]) for t in lines]
    )
    caption = (
        f"The {name_of(answer)} in every scenario. The steps below show each scenario's settings."
        f"{throughout(cells)}"
    )
    panels = [Panel(title, [*own, *guides], False, False, floor) for title, own in groups]
    yield Chart("nested_loop", caption, "scenario", name_of(answer), panels, columns=1, wide=True)
