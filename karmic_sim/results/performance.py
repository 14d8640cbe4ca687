"""Bias, precision and coverage, with the errors of Morris, White and Crowther (2019, table 6)."""

from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.results.means import SharedError, estimate, moments
from karmic_sim.results.selection import (
    Results,
    controls_of,
    expected,
    in_design,
    parts_of,
    simulated,
    with_all_dimensions,
)
from karmic_sim.results.summaries import by_study, joined, rows_of


def performance(
    results: Results,
    variable: str,
    *,
    truth: str | float,
    low: str | None = None,
    high: str | None = None,
) -> pd.DataFrame:
    """How well a variable estimates a truth, in each cell and size.

    Parameters
    ----------
    results
        What a study's or a suite's `run` returned.
    variable
        The estimate, such as "threshold" or a measure.
    truth
        A number, or a variable such as "bayes_threshold".
    low, high
        The variables that hold the limits of an interval.

    Returns
    -------
    pandas.DataFrame
        `bias`, `empirical_se`, `rmse` and, with limits, `coverage`. Each has its Monte Carlo
        standard error in a column that ends in `_se`. `n_used` replications have an estimate, a
        truth and any limits; the other `n_failed` are left out of every column.

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["accuracy"], n=[200], seeds=10, threshold_rules=[0.6],
    ... )
    >>> table = km.performance(study.run(), "threshold", truth="bayes_threshold")
    >>> table[["bias", "empirical_se", "rmse"]].round(3).values.tolist()
    [[0.1, 0.0, 0.1]]
    """
    if isinstance(results, dict):
        return by_study(
            results, lambda it: performance(it, variable, truth=truth, low=low, high=high)
        )
    results = with_all_dimensions(results)
    table, (found, true, *limits) = estimates(results, variable, truth, low, high)
    kept = in_design(results, variable).values.any(axis=-1)
    planned = expected(results, variable).values[kept]
    controls = [control.values[kept] for control in controls_of(results, variable)]
    bias, bias_se, used, *_ = estimate(found - true, controls, planned)
    mse, mse_se, *_ = estimate((found - true) ** 2, controls, planned)
    array, valid = simulated(results, variable), np.isfinite(found)
    of_estimate, of_truth = (parts_of(results, it, array)[:, kept] for it in (variable, truth))
    moved = of_estimate - of_truth
    bias_se = np.hypot(bias_se, SharedError.of(moved, valid).error)
    mse_se = np.hypot(mse_se, SharedError.of(2 * (found - true) * moved, valid).error)
    with np.errstate(all="ignore"):
        spread, rmse = moments(found)[1] * np.sqrt(used), np.sqrt(mse)
        statistics = {
            "bias": bias,
            "bias_se": bias_se,
            "empirical_se": spread,
            "empirical_se_se": spread / np.sqrt(2 * (used - 1.0)),
            "rmse": rmse,
            "rmse_se": np.where(mse_se == 0, 0.0, mse_se / (2 * rmse)),
        }
        if limits:
            share = ((limits[0] <= true) & (true <= limits[1])).sum(axis=1) / used
            # A part errs more than the whole sample, and a share is linear only in small steps.
            scale = np.sqrt(len(of_truth))
            nearby = true + of_truth / scale
            covers = (limits[0] <= nearby) & (nearby <= limits[1])
            shared = SharedError.of(scale * (covers - covers.mean(axis=0)), valid).error
            error = np.hypot(np.sqrt(share * (1 - share) / used), shared)
            statistics |= {"coverage": share, "coverage_se": error}
    return joined(table, statistics | {"n_used": used, "n_failed": planned.sum(axis=1) - used})


def estimates(
    results: xr.Dataset, variable: str, truth: str | float, low: str | None, high: str | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """The cells; and by cell and seed the estimate, the truth and any limits, NaN together."""
    if (low is None) != (high is None):
        raise SpecificationError("give both low and high, or neither.")
    array, inside = simulated(results, variable), in_design(results, variable)
    table, values = rows_of(array, inside)
    others = [truth] if low is None or high is None else [truth, low, high]
    kept = inside.values.any(axis=-1)
    found = np.array([values, *(beside(results, other, array).values[kept] for other in others)])
    found[:, ~np.isfinite(found[:2]).all(axis=0) | np.isnan(found).any(axis=0)] = np.nan
    if low is not None and (found[2] > found[3]).any():
        raise SpecificationError(f"low={low!r} is above high={high!r} in some replications.")
    return table, found


def beside(results: xr.Dataset, given: str | float, array: xr.DataArray) -> xr.DataArray:
    """A number or a variable, on the axes of `array`."""
    if isinstance(given, Real) and not isinstance(given, bool):
        return xr.full_like(array, float(given))
    names = [str(name) for name in results.variables if results[name].dtype.kind in "fiu"]
    if not isinstance(given, str) or given not in names:
        raise unknown("variable", given, names)
    for dim in results[given].dims:
        if dim not in array.dims:
            raise SpecificationError(f"{given!r} depends on {dim}, and {array.name!r} does not.")
    return results[given].astype(float).broadcast_like(array).transpose(*array.dims)
