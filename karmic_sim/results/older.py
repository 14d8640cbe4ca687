"""What the results of older stores lack, filled in at this one place."""

import numpy as np
import xarray as xr

from karmic_sim.results.means import BY_TURNS
from karmic_sim.results.variables import (
    FACTS,
    RULE_VARIABLES,
    EstimatorFacts,
    LawFacts,
    part_names,
)


def filled_in(results: xr.Dataset) -> xr.Dataset:
    """Results that have every variable and attribute of today's, as far as they can be known."""
    if "fit_id" in results:
        return results
    results = results.copy()
    for name, variable in RULE_VARIABLES.items():
        results[name].attrs = variable.attrs
    for label, item in results.items():
        if item.attrs.get("role") == "measure":
            item.attrs["error"] = int(results.get(f"{label}_error", item).attrs["role"] == "error")
            if item.attrs["long_name"] == "calibration slope":
                item.attrs["summary"] = "median"

    added = {"fit_id": _fit_ids(results)}
    added["smooth_at_optimum"] = results["bounded_hessian"].where(lambda known: known == 1).variable
    # The largest excess is seldom much above the attainable gain.
    of_a_law = results["positive_rate"].dims
    others = [dim for dim in results["excess"].dims if dim not in of_a_law]
    added["attainable_gain"] = results["excess"].reduce(np.fmax.reduce, others).variable
    error = results.variables.get("bayes_utility_error")
    if error is not None and (error.values > 0).any():
        utility = results["utility"].variable
        for name, side in zip(part_names("utility"), BY_TURNS, strict=True):
            added[name] = utility + side * error.fillna(0)
    unknown = dict.fromkeys((*vars(LawFacts()), *vars(EstimatorFacts())), np.nan)
    results = results.assign({k: v for k, v in (unknown | added).items() if k not in results})
    results["fit_id"].attrs["long_name"] = FACTS["fit_id"]
    return results


def _fit_ids(results: xr.Dataset) -> xr.Variable:
    """Rules share a fit, and so do metrics, unless a law is built around each."""
    rates = results["positive_rate"]
    shared = {"seed", "threshold_rule"}
    if "metric" not in rates.dims or (rates == rates.isel(metric=0)).all():
        shared.add("metric")
    sizes = {str(dim): size for dim, size in results["excess"].sizes.items() if dim not in shared}
    places = np.arange(np.prod([*sizes.values()]), dtype=float)
    return xr.Variable(tuple(sizes), places.reshape([*sizes.values()]))
