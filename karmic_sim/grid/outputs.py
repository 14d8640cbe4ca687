"""What the cells of a study hold. One cell has up to four numbers, each a variable."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from karmic_sim.base.text import spaced
from karmic_sim.distributions.integrals.points import GROUPS
from karmic_sim.grid.design import Design
from karmic_sim.identity.editions import Source
from karmic_sim.identity.fingerprint import identify
from karmic_sim.measures.base import CurvePoint, MeasureBase
from karmic_sim.measures.controls import CONTROLS
from karmic_sim.measures.parts import OnParts
from karmic_sim.results.records import WIDTH
from karmic_sim.results.variables import RULE_VARIABLES, Variable, part_names


class Output(NamedTuple):
    """The numbers of one cell, for each fit or for each of its rules."""

    variables: list[Variable]
    measure: MeasureBase | None
    """What computes the numbers; None for a rule's own, such as the excess."""
    keys: list[str]
    sources: list[Source]
    at: dict[str, int]
    """The cell's position on a curve's axis."""

    @property
    def first(self) -> Variable:
        return self.variables[0]


def outputs(design: Design, *, on_parts: bool) -> Iterator[Output]:
    """With `on_parts`, each integral is taken again on the parts of a reference sample."""
    yield Output(list(RULE_VARIABLES.values()), None, [], [], {})
    for name in ("excess", "utility") if on_parts else ():
        yield from _on_parts(name, name, [], {})
    for label, item in design.measures.items():
        identity, variable = identify(item), item.variable
        sources = [Source("measure", label, identity.key)] if identity.is_own_code else []
        variable = replace(variable, name=label, words=variable.words or spaced(label))
        variables = [variable, variable.its_error] if variable.error else [variable]
        for at, measure in _points(item, design):
            yield Output(variables, measure, [identify(measure).key], sources, at)
            if on_parts and variable.is_integral:
                yield from _on_parts(label, measure, sources, at)
    for controls in CONTROLS if design.variance_reduction else ():
        yield Output(controls.variables, controls, [identify(controls).key], [], {})


def _points(item: MeasureBase, design: Design) -> Iterator[tuple[dict[str, int], MeasureBase]]:
    if not item.variable.axes:
        yield {}, item
    for axis, points in item.variable.axes.items():
        for position, point in enumerate(points):
            yield {axis: design.axes[axis].index(point)}, CurvePoint(item, position)


def _on_parts(
    label: str, of: MeasureBase | str, sources: list[Source], at: dict[str, int]
) -> Iterator[Output]:
    for first in range(0, GROUPS, WIDTH):
        parts, names = OnParts(of, first), part_names(label)[first : first + WIDTH]
        variables = [replace(parts.variable, name=name) for name in names]
        yield Output(variables, parts, [identify(parts).key], sources, at)
