"""Cells' labels, taken apart into contenders and settings."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from karmic_sim.claims.statements import Answer
from karmic_sim.results.names import cell_name, varying
from karmic_sim.results.variables import CONTENDER
from karmic_sim.results.view import Labels

Member = TypeVar("Member")


def without(cell: Labels, *dims: str) -> Labels:
    return {dim: at for dim, at in cell.items() if dim not in dims}


def grouped(
    items: Iterable[tuple[Labels, Member]], *dims: str
) -> list[tuple[Labels, list[Member]]]:
    """The members whose cells differ only on these dimensions, with the labels that they share."""
    groups: dict[tuple[tuple[str, object], ...], list[Member]] = {}
    for cell, member in items:
        groups.setdefault(tuple(without(cell, *dims).items()), []).append(member)
    return [(dict(key), members) for key, members in groups.items()]


def contender_names(cells: list[Labels]) -> list[str]:
    """Each cell's contender, by its estimator, its rule or both, as is needed to tell it apart."""
    dims = [dim for dim in varying(cells) if dim in CONTENDER]
    if any("threshold_rule" not in cell for cell in cells) or not dims:
        dims = ["estimator", *(dim for dim in dims if dim != "estimator")]
    return [cell_name(cell, dims) for cell in cells]


def baseline_of(answer: Answer) -> tuple[Labels, str]:
    """The labels and the name of the first contender that has values, and is no oracle."""
    is_eligible = answer.is_usable & (answer.frame["n_used"] > 0).to_numpy()
    rows = np.lexsort([answer.contenders, ~is_eligible])
    labels = answer.cells[rows[:1]].labels()[0]
    name = contender_names(answer.labels)[rows[0]]
    return {dim: labels[dim] for dim in CONTENDER if dim in labels}, name
