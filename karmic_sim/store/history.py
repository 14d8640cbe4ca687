"""One layout that covers all the declarations run in a store."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.base.errors import StoreError
from karmic_sim.results.layout import OUTSIDE, cell_keys
from karmic_sim.results.variables import LABELLED

if TYPE_CHECKING:
    import xarray as xr

_SETTINGS = ("split", "root_seed", "integration_points")
SMALL = 1_000_000
SPARSEST = 100
"""A join of more than SMALL results may have so many places for each that was declared."""
AS_DECLARED = "as declared"
"""Along a parameter that only some declarations varied, the place of the others. NaN in numbers."""


def join_layouts(layouts: Sequence[xr.Dataset]) -> xr.Dataset:
    """Join layouts, given the latest first, so that every cell of each has a place."""
    import xarray as xr

    if len(layouts) == 1:
        return layouts[0]
    keys = {key: None for layout in layouts for key in cell_keys(layout)}
    rows = {key: row for row, key in enumerate(keys)}
    # One declaration's precision must not hide the seeds of another.
    attrs = {k: v for k, v in layouts[0].attrs.items() if k not in ("precision", "watched")}
    grid = list(dict.fromkeys(str(dim) for layout in layouts for dim in layout["excess"].dims))
    for name in _SETTINGS:
        if name not in grid and len({layout.attrs.get(name) for layout in layouts}) > 1:
            grid.append(name)
        if name in grid:
            attrs.pop(name, None)

    labels = [{dim: _labels(layout, dim) for dim in grid} for layout in layouts]
    for dim in LABELLED:
        _tell_apart(dim, layouts, labels)
    axes = {dim: _union([own[dim] for own in labels]) for dim in grid}
    _require_dense(layouts, math.prod(map(len, axes.values())))
    joined = xr.Dataset(
        {"cell_key": (layouts[0]["cell_key"].dims, list(keys))},
        {dim: _coordinate(axis) for dim, axis in axes.items()},
        attrs,
    )
    joined["seed"] = max(layouts, key=lambda layout: layout.sizes["seed"])["seed"]
    for layout in reversed(layouts):
        for dim in set(grid) & set(layout.coords):
            joined[dim].attrs = layout[dim].attrs

    apart = {"cell_key", "seed", *grid, *(f"{dim}_fingerprint" for dim in LABELLED)}
    for name in dict.fromkeys(str(name) for layout in layouts for name in layout.variables):
        if name in apart:
            continue
        parts = [
            _Part(name, layout, own, rows)
            for layout, own in zip(layouts, labels, strict=True)
            if name in layout.variables and _same_own_axes(name, layout, layouts, grid)
        ]
        for age, variable in enumerate(_join(parts, axes)):
            joined[f"{name}_earlier_{age}" if age else name] = variable
    return joined.set_coords([name for part in layouts for name in part.coords if name in joined])


def _require_dense(layouts: Sequence[xr.Dataset], points: int) -> None:
    """Each edit lengthens some dimensions, and the join has every combination of them."""
    places = points * max(layout.sizes["seed"] for layout in layouts)
    declared = sum(layout["excess"].size * layout.sizes["seed"] for layout in layouts)
    if places > max(SMALL, SPARSEST * declared):
        raise StoreError(
            f"the {len(layouts)} declarations differ in too many ways to be joined: their "
            f"{declared:,} results would lie among {places:,} places. Load them one at a time, "
            f"with earlier=0 to {len(layouts) - 1}."
        )


class _Part:
    """A variable of one declaration, with the labels of its grid."""

    def __init__(
        self, name: str, layout: xr.Dataset, labels: dict[str, list[Any]], rows: dict[str, int]
    ) -> None:
        self.variable = layout.variables[name]
        self.labels = labels
        self.implied = [dim for dim in labels if dim not in layout.dims]
        self.simulated = "column" in self.variable.attrs
        if self.simulated:
            row = np.array([*(rows[key] for key in cell_keys(layout)), OUTSIDE, -1], dtype=np.int32)
            self.variable = self.variable.copy(data=row[self.variable.values])


def _join(parts: list[_Part], axes: dict[str, list[Any]]) -> list[xr.Variable]:
    """One variable; or several, if a name stood for different cells, like an edited measure."""
    import xarray as xr

    if not parts:
        return []
    latest = parts[0]
    parts = [part for part in parts if part.simulated == latest.simulated]
    spanned = {dim for part in parts for dim in part.variable.dims}
    if latest.simulated:
        spanned.update(dim for part in parts for dim in part.implied)
    sizes = {dim: len(axis) for dim, axis in axes.items() if dim in spanned}
    sizes |= {str(dim): size for dim, size in latest.variable.sizes.items() if dim not in axes}
    dtype = np.result_type(*(part.variable.dtype for part in parts))
    layers: list[tuple[np.ndarray, np.ndarray]] = []
    for part in parts:
        at = [
            [axes[dim].index(label) for label in part.labels[dim]] if dim in axes else range(size)
            for dim, size in sizes.items()
        ]
        own = part.variable.set_dims(dict(zip(sizes, map(len, at), strict=True))).values
        given = own >= 0 if latest.simulated else np.ones(own.shape, dtype=bool)
        block = np.ix_(*at)
        for values, filled in layers:
            if not (latest.simulated and (given & filled[block] & (values[block] != own)).any()):
                break
        else:
            values = np.full(tuple(sizes.values()), -1 if latest.simulated else 0, dtype)
            filled = np.zeros(values.shape, dtype=bool)
            layers.append((values, filled))
        kept = filled[block] | (own == -1) if latest.simulated else filled[block]
        values[block] = np.where(kept, values[block], own)
        filled[block] |= given
    gap: Any = "" if dtype.kind in "UO" else np.nan
    return [
        xr.Variable(
            tuple(sizes),
            values if latest.simulated or filled.all() else np.where(filled, values, gap),
            latest.variable.attrs,
        )
        for values, filled in layers
    ]


def _same_own_axes(
    name: str, layout: xr.Dataset, layouts: Sequence[xr.Dataset], grid: list[str]
) -> bool:
    """A claim's curve on axes that have since changed is left out: it is not a stored value."""
    latest = next(other for other in layouts if name in other.variables)
    own = set(layout[name].dims) - set(grid)
    return own == set(latest[name].dims) - set(grid) and all(
        layout[dim].variable.equals(
            next(other for other in layouts if dim in other.dims)[dim].variable
        )
        for dim in own
    )


def _labels(layout: xr.Dataset, dim: str) -> list[Any]:
    if dim in layout.dims:
        return list(layout[dim].values.tolist())
    return [layout.attrs.get(dim) if dim in _SETTINGS else None]


def _tell_apart(
    dim: str, layouts: Sequence[xr.Dataset], labels: list[dict[str, list[Any]]]
) -> None:
    """Rename, in place, each older use of a label that stood for something else."""
    taken = {label for own in labels for label in own.get(dim, ())}
    names: dict[str, dict[str, str]] = {}
    for layout, own in zip(layouts, labels, strict=True):
        if f"{dim}_fingerprint" not in layout:
            continue
        prints = layout[f"{dim}_fingerprint"]
        for at, label in enumerate(own[dim]):
            meaning, known = (
                str(prints.isel({dim: at}).values.tolist()),
                names.setdefault(label, {}),
            )
            if meaning not in known:
                options = (f"{label} (earlier {age})" for age in itertools.count(1))
                known[meaning] = next(x for x in options if x not in taken) if known else label
                taken.add(known[meaning])
            own[dim][at] = known[meaning]


def _union(lists: list[list[Any]]) -> list[Any]:
    axis = list(dict.fromkeys(itertools.chain(*lists)))
    if _is_numeric(axis):
        axis.sort(key=lambda label: math.inf if label is None else label)
    return axis


def _is_numeric(axis: list[Any]) -> bool:
    return all(x is None or (isinstance(x, Real) and not isinstance(x, bool)) for x in axis)


def _coordinate(axis: list[Any]) -> list[Any]:
    if _is_numeric(axis):
        return [math.nan if label is None else label for label in axis]
    if all(isinstance(label, bool) for label in axis):
        return axis
    return [AS_DECLARED if label is None else str(label) for label in axis]
