"""Refusing a grid that this machine cannot hold, before any of it is made."""

import math

import psutil

from karmic_sim.errors import SpecificationError
from karmic_sim.grid.design import Design
from karmic_sim.results.outcomes import WIDTH

MAX_CELLS = 1_000_000


def require_room_for_results(design: Design) -> None:
    points = math.prod(len(labels) for labels in design.coordinates.values())
    cells = points + points * len(design.measures) // len(design.threshold_rules)
    if cells > MAX_CELLS:
        raise SpecificationError(
            f"the grid is too large: it has {cells:,} cells, and the limit, which keeps its plan "
            f"within memory, is {MAX_CELLS:,}. Split the study."
        )
    # The outcomes, and the Dataset made from them, are in memory together.
    needed = 2 * cells * design.seeds * (8 * WIDTH + 5)
    _require(needed, f"the grid is too large: {cells:,} cells of {design.seeds:,} seeds need")


def require_room_for_a_sample(design: Design, columns: int) -> None:
    rows = max(design.n[-1], design.integration_points)
    what = f"n is too large: one replication of {rows:,} rows and {columns:,} features needs"
    _require(8 * rows * (2 * columns + 4), what)


def _require(needed: int, what: str) -> None:
    if needed > (memory := psutil.virtual_memory().total):
        raise SpecificationError(
            f"{what} {needed / 1e9:,.1f} GB of memory, and this machine has {memory / 1e9:,.1f} GB."
        )
