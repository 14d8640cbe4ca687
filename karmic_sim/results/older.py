"""What the results of older stores lack, filled in at this one place."""

from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.results.means import BY_TURNS
from karmic_sim.results.variables import (
    RULE_VARIABLES,
    EstimatorFacts,
    LawFacts,
    part_names,
)


def filled_in(results: xr.Dataset) -> xr.Dataset:
    """Results that have every variable and attribute of today's, as far as they can be known."""
    results = results.copy()
    for name, variable in RULE_VARIABLES.items():
        if name in results:
            results[name].attrs = (
                variable.attrs | results[name].attrs | {"long_name": variable.words}
            )
    for label, item in results.variables.items():
        if item.attrs.get("role") == "measure" and "summary" not in item.attrs:
            beside = results.variables.get(f"{label}_error", item)
            item.attrs["error"] = int(beside.attrs.get("role") == "error")
            if item.attrs["long_name"] == "calibration slope":
                item.attrs["summary"] = "median"

    facts: dict[str, Any] = {
        **dict.fromkeys([*vars(LawFacts()), *vars(EstimatorFacts())], lambda _: np.nan),
        "fit_id": _fit_ids,
        "smooth_at_optimum": lambda it: it["bounded_hessian"].where(it["bounded_hessian"] == 1),
        "attainable_gain": _largest_excess,
    }
    results = results.assign({name: fill for name, fill in facts.items() if name not in results})
    error, parts = results["bayes_utility_error"].fillna(0), part_names("utility")
    if parts[0] not in results and error.any():
        sides = zip(parts, BY_TURNS, strict=True)
        results = results.assign({name: results["utility"] + side * error for name, side in sides})
    return results


def _largest_excess(results: xr.Dataset) -> xr.Variable:
    """On each law. It is seldom much above the attainable gain."""
    excess = results.variables["excess"]
    others = [dim for dim in excess.dims if dim not in results["positive_rate"].dims]
    return excess.reduce(np.fmax.reduce, others)


def _fit_ids(results: xr.Dataset) -> xr.Variable:
    """Rules share a fit, and so do metrics, unless a law is built around each."""
    rates = results["positive_rate"]
    shared = {"seed", "threshold_rule"}
    if "metric" not in rates.dims or (rates == rates.isel(metric=0)).all():
        shared.add("metric")
    sizes = {str(dim): size for dim, size in results["excess"].sizes.items() if dim not in shared}
    places = np.arange(np.prod([*sizes.values()]), dtype=float)
    return xr.Variable(tuple(sizes), places.reshape([*sizes.values()]))
