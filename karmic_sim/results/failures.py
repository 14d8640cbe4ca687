"""The replications that did not end cleanly, as a table."""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.results.records import Status
from karmic_sim.results.variables import FACTS


def failures(results: xr.Dataset | Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """List the replications that warned, were separated or failed.

    Parameters
    ----------
    results
        What a study's or a suite's `run` returned.

    Returns
    -------
    pandas.DataFrame
        One row for each, with its coordinates, status and message. Those with a status below 2
        have their values, and are kept in every summary.

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10,
    ... )
    >>> rare = study.replace(distributions=[km.Gaussian(prior=1e-6)])
    >>> len(km.failures(rare.run()))  # No sample has a positive.
    20
    """
    if not isinstance(results, xr.Dataset):
        tables = {name: failures(part) for name, part in results.items()}
        return pd.concat(tables, names=["study"]).reset_index("study").reset_index(drop=True)
    status = results["status"]
    for name in status.coords:
        if name not in (*status.dims, *FACTS) and status[name].ndim == 0:
            status = status.expand_dims(name)
    message = results["message"].broadcast_like(status).transpose(*status.dims)
    where = np.nonzero(
        ~np.isin(status.values, (Status.CLEAN, Status.NOT_RUN, Status.NOT_IN_DESIGN))
    )
    texts = json.loads(results["message"].attrs["texts"])
    table = {dim: status[dim].values[at] for dim, at in zip(status.dims, where, strict=True)}
    return pd.DataFrame(
        table
        | {
            "status": status.values[where],
            "outcome": [Status(code).label for code in status.values[where]],
            "message": [texts[code] for code in message.values[where]],
        }
    )
