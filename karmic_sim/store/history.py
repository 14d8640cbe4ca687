"""One layout that covers all the declarations run in a store."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from karmic_sim.base.errors import StoreError
from karmic_sim.base.items import as_text
from karmic_sim.results.layout import OUTSIDE, cell_keys
from karmic_sim.results.variables import LABELLED

_SETTINGS = ("split", "root_seed", "integration_points")
SMALL = 1_000_000
SPARSEST = 100
"""A join of more than SMALL results may have so many places for each that was declared."""
AS_DECLARED = "as declared"
"""The label of a declaration that did not vary a parameter. Among numbers it is NaN."""


def join_layouts(layouts: Sequence[xr.Dataset]) -> xr.Dataset:
    """Join layouts, given the latest first, so that every cell of each has a place."""
    if len(layouts) == 1:
        return layouts[0]
    keys = {key: None for layout in layouts for key in cell_keys(layout)}
    rows = {key: row for row, key in enumerate(keys)}
    # One declaration's precision or search must not hide the seeds of another.
    attrs = {
        k: v for k, v in layouts[0].attrs.items() if k not in ("precision", "watched", "solve")
    }
    grid = list(dict.fromkeys(str(dim) for layout in layouts for dim in layout["excess"].dims))
    for name in _SETTINGS:
        if name not in grid and len({layout.attrs.get(name) for layout in layouts}) > 1:
            grid.append(name)
        if name in grid:
            attrs.pop(name, None)

    curves = [_curve_axes(it) for layout in layouts for it in layout.variables.values()]
    dims = list(dict.fromkeys(itertools.chain(grid, *curves)))
    labels = {dim: _comparable([_labels(it, dim, grid) for it in layouts]) for dim in dims}
    for dim in labels.keys() & LABELLED:
        _tell_apart(dim, layouts, labels[dim])
    axes = {dim: _union(labels[dim]) for dim in dims}
    _require_dense(layouts, math.prod(len(axes[dim]) for dim in grid))

    coordinates = {"seed": max(layouts, key=lambda it: it.sizes["seed"]).variables["seed"]}
    for dim, axis in axes.items():
        named = next((it[dim].attrs for it in layouts if dim in it.coords), {})
        coordinates[dim] = xr.Variable(dim, [math.nan if it is None else it for it in axis], named)
    apart = {"cell_key", *coordinates, *(f"{dim}_fingerprint" for dim in LABELLED)}
    parts: dict[str, dict[Any, list[_Part]]] = {}
    of_claims: dict[Any, list[Any]] = {}
    for at, layout in enumerate(layouts):
        # A claim's curve on axes that have since changed is left out: it is not a stored value.
        points = {dim: layout[dim].values.tolist() for dim in layout.coords if dim not in apart}
        changed = {dim for dim, it in points.items() if of_claims.setdefault(dim, it) != it}
        own = {dim: labels[dim][at] for dim in dims}
        row = np.array([*(rows[key] for key in cell_keys(layout)), OUTSIDE, -1], dtype=np.int32)
        implied = [dim for dim in grid if dim not in layout.dims]
        for key, variable in layout.variables.items():
            if key not in apart and changed.isdisjoint(variable.dims):
                simulated = "column" in variable.attrs
                moved = variable.copy(data=row[variable.values]) if simulated else variable
                form = simulated, frozenset(variable.dims) - {*grid}
                alike = parts.setdefault(str(key), {}).setdefault(form, [])
                # Of the facts, only the rows that fit the model change with a setting.
                gained = [dim for dim in implied if simulated or (key, dim) == ("n_train", "split")]
                alike.append(_Part(moved, own, gained, simulated))
    variables = {"cell_key": xr.Variable(layouts[0]["cell_key"].dims, list(keys))}
    for name, forms in parts.items():
        for age, variable in enumerate(it for alike in forms.values() for it in _join(alike, axes)):
            variables[f"{name}_earlier_{age}" if age else name] = variable
    joined = xr.Dataset(variables, coordinates, attrs)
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


class _Part(NamedTuple):
    """A variable of one declaration, with the labels of its grid."""

    variable: xr.Variable
    labels: dict[str, list[Any]]
    gained: list[str]
    """The dimensions of the join on which it depends, and that its declaration lacks."""
    simulated: bool


def _join(parts: list[_Part], axes: dict[str, list[Any]]) -> list[xr.Variable]:
    """One variable; or several, if a name stood for different cells, like an edited measure."""
    latest = parts[0]
    spanned = {dim for part in parts for dim in (*part.variable.dims, *part.gained)}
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
    joined = []
    for values, filled in layers:
        whole = values if latest.simulated or filled.all() else np.where(filled, values, gap)
        joined.append(xr.Variable(tuple(sizes), whole, latest.variable.attrs))
        for axis in _curve_axes(latest.variable):
            along = np.moveaxis(filled, list(sizes).index(axis), 0)
            points = [point for point, row in zip(axes[axis], along, strict=True) if row.any()]
            joined[-1].attrs["axes"] = json.dumps({axis: points})
    return joined


def _curve_axes(variable: xr.Variable) -> list[str]:
    return list(json.loads(variable.attrs.get("axes", "{}")))


def _labels(layout: xr.Dataset, dim: str, grid: list[str]) -> list[Any]:
    if dim in layout.dims:
        return list(layout[dim].values.tolist())
    return [layout.attrs.get(dim) if dim in _SETTINGS else None] if dim in grid else []


def _comparable(lists: list[list[Any]]) -> list[list[Any]]:
    """Once a list has gained a None, say, its numbers are text, and so the others' must be."""
    if all(map(_is_numeric, lists)):
        return lists
    return [[AS_DECLARED if it is None else as_text(it) for it in own] for own in lists]


def _tell_apart(dim: str, layouts: Sequence[xr.Dataset], labels: list[list[Any]]) -> None:
    """Rename, in place, each older use of a label that stood for something else."""
    taken = set(itertools.chain(*labels))
    names: dict[str, dict[str, str]] = {}
    for layout, own in zip(layouts, labels, strict=True):
        for at, meaning in enumerate(layout[f"{dim}_fingerprint"].values.tolist()):
            known = names.setdefault(label := own[at], {})
            if meaning not in known:
                options = (f"{label} (earlier {age})" for age in itertools.count(1))
                known[meaning] = next(x for x in options if x not in taken) if known else label
                taken.add(known[meaning])
            own[at] = known[meaning]


def _union(lists: list[list[Any]]) -> list[Any]:
    axis = list(dict.fromkeys(itertools.chain(*lists)))
    if _is_numeric(axis):
        axis.sort(key=lambda label: math.inf if label is None else label)
    return axis


def _is_numeric(axis: list[Any]) -> bool:
    return all(x is None or isinstance(x, Real) for x in axis)
