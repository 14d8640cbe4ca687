"""Parts of the results, with their dimensions kept."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.items import as_text
from karmic_sim.base.validation import as_list
from karmic_sim.results.records import Status, is_lost
from karmic_sim.results.variables import (
    CONTROL,
    DIMENSIONS,
    NO_METRIC,
    OWN,
    PART,
    RULE_VARIABLES,
    part_names,
)

Results = xr.Dataset | dict[str, xr.Dataset]

_ERROR_OF_THE_LAW: dict[str | float, str] = {
    "bayes_threshold": "bayes_threshold_error",
    "bayes_utility": "bayes_utility_error",
    "utility": "bayes_utility_error",
}
"""The facts that stand in for parts. The utility needs one in stores that recorded none."""


def with_all_dimensions(results: Any) -> xr.Dataset:
    """The results, with the dimensions that a selection has dropped put back."""
    if not isinstance(results, xr.Dataset):
        raise SpecificationError(
            f"results must be the Dataset that a study's run returns, not {type(results).__name__}."
        )
    if "status" not in results or "excess" not in results:
        raise SpecificationError("give the results with all their variables; select only labels.")
    dropped = [name for name, coordinate in results.coords.items() if coordinate.ndim == 0]
    if missing := set(DIMENSIONS) - {*dropped, *results.dims}:
        raise SpecificationError(
            f"the results have no {min(missing)!r} dimension. Select without drop=True."
        )
    if not dropped:
        return results
    restored = results.drop_vars(dropped)
    for name, item in results.items():
        if name in (*RULE_VARIABLES, "status", "message") or "role" in item.attrs:
            ruled = item.attrs.get("reads_threshold", 1)
            lost = [dim for dim in dropped if ruled or dim != "threshold_rule"]
            restored[name] = restored[name].expand_dims(lost)
    return restored.assign_coords({name: results[name].values[None] for name in dropped})


def has_metric(results: xr.Dataset) -> bool:
    return results["metric"].values.tolist() != [NO_METRIC]


def cell_dimensions(results: xr.Dataset) -> list[str]:
    """All the grid's dimensions but `n` and `seed`, those of `vary` last."""
    varied = [str(dim) for dim in results["excess"].dims if dim not in DIMENSIONS]
    return [dim for dim in DIMENSIONS if dim not in ("n", "seed")] + varied


def simulated_names(results: xr.Dataset) -> list[str]:
    names = (str(name) for name in results.data_vars if "seed" in results.variables[name].dims)
    apart = {"status", "message", *control_names(results)}
    return [name for name in names if name not in apart and not name.startswith(PART)]


def control_names(results: xr.Dataset, variable: str = "excess") -> list[str]:
    """The controls that can adjust a variable. The excess has them all, and a control has none."""
    if variable.startswith(CONTROL):
        return []
    found = {str(k): item for k, item in results.variables.items() if str(k).startswith(CONTROL)}
    return [name for name, item in found.items() if {*item.dims} <= {*results[variable].dims}]


def has_even_seeds(results: xr.Dataset) -> bool:
    """Whether the seeds are evenly spaced.

    A selection by value, such as `dropna`, leaves gaps. The controls' means are then not zero.
    """
    return len(np.unique(np.diff(np.unique(results["seed"].values)))) < 2


def usable_controls(results: xr.Dataset, variable: str) -> list[str]:
    return control_names(results, variable) if has_even_seeds(results) else []


def simulated(results: xr.Dataset, variable: str) -> xr.DataArray:
    """A variable, with n and seed as its last dimensions."""
    if variable not in (*simulated_names(results), *control_names(results)):
        raise unknown("variable", variable, simulated_names(results))
    return results[variable].transpose(
        *cell_dimensions(results), "n", "seed", missing_dims="ignore"
    )


def controls_of(results: xr.Dataset, variable: str) -> list[xr.DataArray]:
    """The usable controls, with the axes of `simulated`."""
    values = simulated(results, variable)
    found = (results.variables[name] for name in usable_controls(results, variable))
    return [values.copy(data=control.set_dims(values.sizes).values) for control in found]


def parts_of(results: xr.Dataset, variable: str | float, like: xr.DataArray) -> np.ndarray:
    """How far a variable moves on each part of the law's reference sample; 0 if it has none.

    The parts come first, and then the axes of `like`. Where all are 0, there is only one.
    """
    names = part_names(str(variable))
    if names[0] in results:
        parts = np.array([results.variables[name].set_dims(like.sizes).values for name in names])
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(parts - parts.mean(axis=0), posinf=0, neginf=0)
    has_excess = part_names("excess")[0] in results and "threshold_rule" in like.dims
    if variable == "bayes_utility" and has_excess:
        return parts_of(results, "utility", like) + parts_of(results, "excess", like)
    error = results.variables.get(_ERROR_OF_THE_LAW.get(variable))
    if error is None or not (error.values > 0).any():
        return np.zeros((1, *like.shape))
    # Parts that lie to either side by turns have just that error.
    sides = np.resize([1, -1], len(names)) * np.sqrt(len(names) - 1)
    return np.multiply.outer(sides, np.nan_to_num(error.set_dims(like.sizes).values))


def in_design(results: xr.Dataset, variable: str = "excess") -> xr.DataArray:
    """Whether each result of a variable is part of the design, with the axes of `simulated`."""
    return _like(results["status"] != Status.NOT_IN_DESIGN, simulated(results, variable))


def expected(results: xr.Dataset, variable: str = "excess") -> xr.DataArray:
    """Whether each result should have a value, so that its absence is a failure.

    A method that has no value at any seed lacks what the variable needs, such as a threshold.
    """
    values = simulated(results, variable)
    inside = in_design(results, variable)
    if variable in RULE_VARIABLES and not has_metric(results):
        return inside & values.notnull()
    if "rule_kind" not in results or not (is_own := results["rule_kind"] == OWN).any():
        return inside
    lacking = _like(is_own & (results["status"] < Status.NOT_RUN), values)
    lacking &= ~values.notnull().any("seed") & ~_like(is_lost(results["status"]), values)
    return inside & ~lacking


def separated(results: xr.Dataset, variable: str) -> xr.DataArray:
    """Whether each value was kept although its sample, or a fold of it, was separated."""
    values = simulated(results, variable)
    return _like(results["status"] == Status.SEPARATED, values) & values.notnull()


def was_run(results: xr.Dataset, variable: str) -> xr.DataArray:
    """By cell and size, whether no seed is still to be computed."""
    return ~_like(results["status"] == Status.NOT_RUN, simulated(results, variable)).any("seed")


def _like(flags: xr.DataArray, values: xr.DataArray) -> xr.DataArray:
    """Flags on the axes of the values. On any other axis, one flag that is set is enough."""
    others = [dim for dim in flags.dims if dim not in values.dims]
    return flags.any(others).broadcast_like(values).transpose(*values.dims)


def position(results: xr.Dataset | xr.DataArray, dim: str, label: Any) -> int:
    labels = [as_text(value) for value in results[dim].values.tolist()]
    for text in (as_text(label), f"fixed_{as_text(label)}"):
        if text in labels:
            return labels.index(text)
    raise unknown(dim, label, labels)


def select(results: xr.Dataset, selection: Mapping[str, Any]) -> xr.Dataset:
    """The results at a label, or a list of them, on some dimensions. No dimension is dropped."""
    results = with_all_dimensions(results)
    dims = [*cell_dimensions(results), "n", "seed"]
    for dim, wanted in selection.items():
        if dim not in dims:
            raise unknown("dimension", dim, dims)
        if isinstance(wanted, slice):
            results = results.sel({dim: wanted})
        else:
            results = results.isel({dim: [position(results, dim, x) for x in as_list(dim, wanted)]})
        if not results.sizes[dim]:
            raise SpecificationError(f"the selection leaves no {dim}.")
    return results
