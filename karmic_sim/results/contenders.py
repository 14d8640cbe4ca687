"""Contenders: each whole method, and each estimator with each of its threshold rules."""

import numpy as np
import xarray as xr

from karmic_sim.results.records import Status
from karmic_sim.results.variables import OWN


def mixes_methods_and_rules(results: xr.Dataset) -> bool:
    """Whether some of its rules are for estimators, and one is the methods' own."""
    if "rule_kind" not in results or results.sizes["threshold_rule"] < 2:
        return False
    return bool((results["rule_kind"] == OWN).any())


def contenders(results: xr.Dataset) -> dict[str, tuple[str, str]]:
    """The estimator and the rule of each, by its name: "svm", or "glm + bisection"."""
    status = results["status"].transpose("estimator", "threshold_rule", ...)
    inside = (status.values != Status.NOT_IN_DESIGN).reshape(*status.shape[:2], -1).any(axis=-1)
    estimators, rules = (results[dim].values.tolist() for dim in status.dims[:2])
    found: dict[str, tuple[str, str]] = {}
    for row, column in np.argwhere(inside):
        pair = estimators[row], rules[column]
        name = pair[0] if pair[1] == OWN else " + ".join(pair)
        while name in found or (name != pair[0] and name in estimators):
            name += "′"
        found[name] = pair
    return found


def as_contenders(results: xr.Dataset, variable: str = "excess") -> xr.Dataset:
    """The results with a label on `estimator` for each contender, and the one rule "own".

    They stay as they are if every estimator has every rule, or the variable does not depend on it.
    """
    if not (mixes_methods_and_rules(results) and "threshold_rule" in results[variable].dims):
        return results
    found = contenders(results)
    estimators, rules = (xr.Variable("__pair", list(x)) for x in zip(*found.values(), strict=True))
    paired = results.sel(estimator=estimators, threshold_rule=rules)
    paired = paired.drop_vars(["estimator", "threshold_rule"]).rename(__pair="estimator")
    ruled = {
        name: paired[name].expand_dims("threshold_rule")
        for name, item in results.items()
        if "threshold_rule" in item.dims
    }
    labels = {"estimator": list(found), "threshold_rule": [OWN]}
    return paired.assign(ruled).assign_coords({k: np.array(v, object) for k, v in labels.items()})
