"""How each fit ended. A fit is one estimator or method on one sample, whatever is done with it."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.results.records import Status, is_lost
from karmic_sim.results.selection import in_design, simulated


class Fits:
    """The rules and metrics that share a fit count once, and it has failed if any of them has."""

    def __init__(self, results: xr.Dataset) -> None:
        like = simulated(results, "excess")
        status, message = (results[name].transpose(*like.dims) for name in ("status", "message"))
        shared = _shared_dimensions(results)
        self.dims = [str(dim) for dim in like.dims[:-1] if dim not in shared]
        identity = _identities(results, like, shared)
        self.total = len(np.unique(identity[in_design(results).values]))

        at = np.nonzero(~np.isin(status.values, (Status.CLEAN, Status.NOT_IN_DESIGN)))
        texts = np.array(json.loads(results["message"].attrs["texts"]), dtype=object)
        table = pd.DataFrame(
            {dim: like[dim].values[at[like.dims.index(dim)]] for dim in self.dims}
            | {"status": status.values[at], "message": texts[message.values[at]]},
            index=identity[at],
        )
        # A failure speaks before separation, and separation before a warning.
        gravity = table["status"].replace({Status.WARNED: Status.SEPARATED - 1})
        table = table.iloc[np.argsort(-gravity.to_numpy(), kind="stable")]
        self.troubled = table[~table.index.duplicated()].sort_index()
        """A row for each fit that did not end cleanly: its labels, `status` and `message`."""
        self.failed = self.troubled[is_lost(self.troubled["status"])]
        self.separated = int((self.troubled["status"] == Status.SEPARATED).sum())


def _shared_dimensions(results: xr.Dataset) -> list[str]:
    """The rule, the parameters of rules, and the metric if no law is built around it."""
    rules = json.loads(results.attrs.get("items", "{}")).get("threshold_rule", {}).values()
    of_rules = [
        str(dim)
        for dim in results["excess"].dims
        if str(dim).startswith("threshold_rule.")
        or any(f"{dim}=" in rule["description"] for rule in rules)
    ]
    rates = results["positive_rate"]
    one_law = "metric" not in rates.dims or bool((rates == rates.isel(metric=0)).all())
    return ["threshold_rule", *of_rules, *["metric"] * one_law]


def _identities(results: xr.Dataset, like: xr.DataArray, shared: list[str]) -> np.ndarray:
    """A number for each result, which those of one fit have in common."""
    rates = results["positive_rate"].variable.set_dims(like.sizes).transpose(*like.dims).values
    places = list(np.indices(like.shape, sparse=True))
    for dim in shared:
        places[like.dims.index(dim)] = np.zeros(1, int)
    # Metrics that have the same law, as its P(Y=1) shows, stand under the first of them.
    axis, first = like.dims.index("metric"), np.zeros(like.shape, int)
    for metric in reversed(range(like.shape[axis])):
        first[rates == rates.take([metric], axis)] = metric
    places[axis] = first
    return np.ravel_multi_index(places, like.shape)
