"""What the results of older stores lack, filled in at this one place."""

from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.results.means import BY_TURNS
from karmic_sim.results.records import Status
from karmic_sim.results.variables import (
    OWN,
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

    if "fit_id" not in results and OWN in results["threshold_rule"]:
        # Their n_train is that of the estimators. A whole method's was not recorded.
        own = results["status"].sel(threshold_rule=OWN, drop=True)
        is_method = (own != Status.NOT_IN_DESIGN).any([it for it in own.dims if it != "estimator"])
        results["n_train"] = results["n_train"].where(~is_method)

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
    cells = results.variables["excess"].isel(seed=0, threshold_rule=0)
    ids = xr.Variable(cells.dims, np.arange(float(cells.size)).reshape(cells.shape))
    rates = results.variables["positive_rate"].set_dims(dict(cells.sizes))
    is_shared = (abs(rates - rates.isel(metric=0)) < 1e-12).all("metric")
    return ids.where(~is_shared, ids.isel(metric=0))
