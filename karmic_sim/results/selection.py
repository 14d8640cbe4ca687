"""Parts of the results, with their dimensions kept."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import xarray as xr

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.items import as_text
from karmic_sim.base.validation import as_list
from karmic_sim.results.variables import DIMENSIONS, FACTS, RULE_VARIABLES

AnyResults = xr.Dataset | dict[str, xr.Dataset]
"""What the `run` of a study or of a suite returns."""


def with_all_dimensions(results: Any) -> xr.Dataset:
    """The results, with the dimensions that a selection has dropped put back."""
    if not isinstance(results, xr.Dataset):
        raise SpecificationError(
            f"results must be the Dataset that a study's run returns, not {type(results).__name__}."
        )
    if "status" not in results or "excess" not in results:
        raise SpecificationError("give the results with all their variables; select only labels.")
    results = results.reset_coords([name for name in results.coords if name in FACTS])
    dropped = [name for name, coordinate in results.coords.items() if coordinate.ndim == 0]
    if missing := set(DIMENSIONS) - {*dropped, *results.dims}:
        raise SpecificationError(
            f"the results have no {min(missing)!r} dimension. Select without drop=True."
        )
    if not dropped:
        return results
    curves = {name: json.loads(item.attrs.get("axes", "{}")) for name, item in results.items()}
    of_curves = {axis for axes in curves.values() for axis in axes}
    restored = {}
    for name, item in results.items():
        if name in (*RULE_VARIABLES, "status", "message") or "role" in item.attrs:
            absent = of_curves - {*curves[name]}
            if not item.attrs.get("reads_threshold", 1):
                absent.add("threshold_rule")
            lost = [str(dim) for dim in dropped if dim not in absent]
            restored[name] = item.variable.set_dims([*lost, *map(str, item.dims)])
    labels = {name: results[name].values[None] for name in dropped}
    return results.drop_vars(dropped).assign(restored).assign_coords(labels)


def position(labels: list[Any], dim: str, label: Any) -> int:
    """Where a label is. A number stands for the rule that cuts there too."""
    texts = [as_text(value) for value in labels]
    if isinstance(label, str) and not isinstance(labels[0], str):
        with suppress(ValueError):  # The command line gives numbers as text.
            label = float(label)
    for text in (str(label), as_text(label), f"fixed_{as_text(label)}"):
        if text in texts:
            return texts.index(text)
    raise unknown(dim, label, texts)


def select(results: xr.Dataset, selection: Mapping[str, Any]) -> xr.Dataset:
    """The results at a label, or a list of them, on some dimensions. No dimension is dropped."""
    results = with_all_dimensions(results)
    dims = [str(dim) for dim in results.dims if dim in results.coords]
    for dim, wanted in selection.items():
        if dim not in dims:
            raise unknown("dimension", dim, dims)
        if isinstance(wanted, slice):
            results = results.sel({dim: wanted})
        else:
            labels = results[dim].values.tolist()
            results = results.isel({dim: [position(labels, dim, x) for x in as_list(dim, wanted)]})
        if not results.sizes[dim]:
            raise SpecificationError(f"the selection leaves no {dim}.")
    return results
