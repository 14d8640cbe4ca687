"""Tidy tables of the results: means with their Monte Carlo errors, and paired differences."""

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from karmic_sim.errors import SpecificationError, unknown
from karmic_sim.results.contenders import as_contenders, contenders, mixes_methods_and_rules
from karmic_sim.results.selection import (
    Results,
    expected,
    in_design,
    position,
    simulated,
    with_all_dimensions,
)
from karmic_sim.results.variables import OWN

_QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


def summarize(results: Results, variable: str = "excess") -> pd.DataFrame:
    """Summarize the replications of each cell and size.

    Parameters
    ----------
    results
        What a study's or a suite's `run` returned. A suite's give a `study` column.
    variable
        The outcome to summarize.

    Returns
    -------
    pandas.DataFrame
        The mean, its standard error `se`, `sd` and quantiles. `n_used` replications have a value.
        The other `n_failed` failed or were not run, and are left out. A cell that is not part of
        the design has no row.

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10,
    ... )
    >>> km.summarize(study.run())[["n", "n_used"]].values.tolist()
    [[200, 10], [800, 10]]
    """
    if isinstance(results, dict):
        return by_study(results, lambda part: summarize(part, variable))
    results = with_all_dimensions(results)
    inside = in_design(results, variable)
    table, values = rows_of(simulated(results, variable), inside)
    wanted = rows_of(expected(results, variable), inside)[1].sum(axis=1).astype(int)
    mean, error, used = moments(values)
    ordered, rows = np.sort(values, axis=1), np.arange(len(values))
    statistics = {"mean": mean, "se": error, "sd": error * np.sqrt(used)}
    for name, level in _QUANTILES.items():
        at = level * np.maximum(used - 1, 0)
        below, above = (
            ordered[rows, np.floor(at).astype(int)],
            ordered[rows, np.ceil(at).astype(int)],
        )
        statistics[name] = below + (at % 1) * (above - below)
    return joined(table, statistics | {"n_used": used, "n_failed": wanted - used})


def compare(
    results: Results, dimension: str, baseline: Any, variable: str = "excess"
) -> pd.DataFrame:
    """Compare each other label of a dimension with a baseline, paired by seed.

    Parameters
    ----------
    results
        What a study's or a suite's `run` returned.
    dimension
        Such as "estimator" or "threshold_rule".
    baseline
        One of its labels. In a study with whole methods, an estimator with one rule may be named
        too, as "glm + bisection". A method is compared with an estimator under each of its rules.
    variable
        The outcome to compare.

    Returns
    -------
    pandas.DataFrame
        `difference` is the label's mean less the baseline's, with its standard error `se`, 95%
        limits `low` and `high`, and the two-sided `p_value` of the paired t test, which is not
        adjusted. `ratio` is that of the means, with 95% limits by the delta method. A pair that
        lacks either value is left out, and counted in `n_failed`.

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10, threshold_rules=["oracle", 0.9],
    ... )
    >>> table = km.compare(study.run(), "threshold_rule", baseline="oracle")
    >>> (table["low"] > 0).tolist()
    [True, True]
    """
    if isinstance(results, dict):
        return by_study(results, lambda part: compare(part, dimension, baseline, variable))
    results = with_all_dimensions(results)
    array = simulated(results, variable)
    if dimension not in array.dims[:-1]:
        raise unknown(f"dimension of {variable}:", dimension, map(str, array.dims[:-1]))
    if "threshold_rule" in array.dims and mixes_methods_and_rules(results):
        if dimension == "estimator":
            return _compare_contenders(results, baseline, variable)
        if dimension == "threshold_rule" and baseline == OWN:
            raise SpecificationError(
                "to compare with a method, name it on the dimension 'estimator'."
            )
    at = position(array, dimension, baseline)
    if array.sizes[dimension] < 2:
        raise SpecificationError(f"{dimension} has one label, so there is nothing to compare.")
    others = [other for other in range(array.sizes[dimension]) if other != at]

    def sides(whole: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
        rivals = whole.isel({dimension: others})
        return rivals, rivals.copy(data=whole.isel({dimension: [at] * len(others)}).values)

    inside = operator.and_(*sides(in_design(results, variable)))
    (table, values), (_, base) = (rows_of(side, inside) for side in sides(array))
    wanted = rows_of(operator.and_(*sides(expected(results, variable))), inside)[1].sum(axis=1)
    paired = np.isfinite(values - base)
    values, base = np.where(paired, values, np.nan), np.where(paired, base, np.nan)
    difference, error, used = moments(values - base)
    top, bottom = moments(values)[0], moments(base)[0]
    with np.errstate(all="ignore"):
        quantile = special.stdtrit(used - 1.0, 0.975)
        statistic = np.where((difference == 0) & (error == 0), 0, np.abs(difference) / error)
        ratio = np.where((top > 0) & (bottom > 0), top / bottom, np.nan)
        spread = np.exp(quantile * moments(values / top[:, None] - base / bottom[:, None])[1])
    statistics = {
        "baseline": array[dimension].values[at],
        "difference": difference,
        "se": error,
        "low": difference - quantile * error,
        "high": difference + quantile * error,
        "p_value": 2 * special.stdtr(used - 1.0, -statistic),
        "ratio": ratio,
        "ratio_low": ratio / spread,
        "ratio_high": ratio * spread,
    }
    return joined(table, statistics | {"n_used": used, "n_failed": wanted.astype(int) - used})


def _compare_contenders(results: xr.Dataset, baseline: Any, variable: str) -> pd.DataFrame:
    """Estimators meet under the same rule, and a method meets every contender."""
    found, flat = contenders(results), as_contenders(results)
    bases = [name for name, (estimator, _) in found.items() if baseline in (name, estimator)]
    if not bases:
        raise unknown("estimator", baseline, dict.fromkeys([*results["estimator"].values, *found]))
    tables = []
    for base in bases:
        table = compare(flat, "estimator", base, variable)
        pairs = [found[name] for name in table["estimator"]]
        table = table.assign(estimator=[p[0] for p in pairs], threshold_rule=[p[1] for p in pairs])
        met = table["threshold_rule"].isin([OWN, found[base][1]]) | (base == baseline)
        tables.append(table[met])
    return pd.concat(tables, ignore_index=True)


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, its standard error and the count of the finite values along the last axis."""
    valid = np.isfinite(values)
    used = valid.sum(axis=-1)
    with np.errstate(all="ignore"):
        mean = np.where(valid, values, 0).sum(axis=-1) / used
        squares = (np.where(valid, values - mean[..., None], 0) ** 2).sum(axis=-1)
        return mean, np.where(used > 1, np.sqrt(squares / (used * (used - 1.0))), np.nan), used


def rows_of(array: xr.DataArray, inside: xr.DataArray) -> tuple[pd.DataFrame, np.ndarray]:
    """The labels and the values by seed of each cell that has a seed `inside` the design."""
    dims = array.dims[:-1]
    index = pd.MultiIndex.from_product([array[dim].values for dim in dims], names=dims)
    kept = inside.values.any(axis=-1).ravel()
    values = array.values.reshape(len(index), array.sizes["seed"])[kept]
    return index[kept].to_frame(index=False), np.where(np.isfinite(values), values, np.nan)


def joined(labels: pd.DataFrame, statistics: dict[str, Any]) -> pd.DataFrame:
    """A varied parameter that has a statistic's name, such as `sd`, becomes `sd_parameter`."""
    renamed = {dim: f"{dim}_parameter" for dim in labels.columns if dim in statistics}
    return labels.rename(columns=renamed).assign(**statistics)


def by_study(
    results: Mapping[str, xr.Dataset], make: Callable[[xr.Dataset], pd.DataFrame]
) -> pd.DataFrame:
    """The studies that lack the variable or the baseline are passed over, unless all do."""
    if not results:
        raise SpecificationError("the results hold no study.")
    tables = {}
    for name, part in results.items():
        with suppress(SpecificationError):
            tables[name] = make(part)
    if not tables:
        return make(next(iter(results.values())))
    table = pd.concat(tables, names=["study"]).reset_index("study").reset_index(drop=True)
    first = list(next(iter(tables.values())))
    statistics = first[first.index("n") :]
    return table[[name for name in table if name not in statistics] + statistics]
