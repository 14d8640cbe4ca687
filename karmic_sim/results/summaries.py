"""Tidy tables of the results: means with their Monte Carlo errors, and paired differences."""

import json
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.validation import number_between
from karmic_sim.results.contenders import as_contenders, contenders, mixes_methods_and_rules
from karmic_sim.results.means import SELECTED, Means, SharedError, estimate, estimate_ratio, moments
from karmic_sim.results.selection import (
    Results,
    control_names,
    controls_of,
    expected,
    has_even_seeds,
    in_design,
    parts_of,
    position,
    separated,
    simulated,
    was_run,
    with_all_dimensions,
)
from karmic_sim.results.variables import OWN

_QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


def means(results: xr.Dataset, variable: str = "excess") -> xr.Dataset:
    """By cell and size: `mean`, `se`, the count `used`, the `gain`, and `plain_because`."""
    values = simulated(results, variable)
    names = ("mean", "se", "used", "gain", "plain_because")
    own = _estimate(results, variable)
    whole = own._replace(error=np.hypot(own.error, _shared_error(results, variable)))
    found = zip(names, whole, strict=False)
    labels = values.isel(seed=0, drop=True).coords
    return xr.Dataset({name: (values.dims[:-1], array) for name, array in found}, labels)


def _estimate(results: xr.Dataset, variable: str) -> Means:
    controls = [control.values for control in controls_of(results, variable)]
    found = estimate(
        simulated(results, variable).values, controls, expected(results, variable).values
    )
    if control_names(results, variable) and not has_even_seeds(results):
        found.plain_because[...] = SELECTED
    return found


def _shared_error(results: xr.Dataset, variable: str) -> np.ndarray:
    values = simulated(results, variable)
    return SharedError.of(parts_of(results, variable, values), np.isfinite(values.values)).error


def _with_infinite(found: Means, values: np.ndarray) -> Means:
    """One infinite value, as of a log loss, makes a mean infinite beyond doubt."""
    infinite = np.isinf(values)
    with np.errstate(invalid="ignore"):
        total = values.sum(axis=-1, where=infinite)
    return found._replace(
        mean=np.where(total == 0, found.mean, total),
        error=np.select([total == 0, np.isinf(total)], [found.error, 0.0], np.nan),
        used=found.used + infinite.sum(axis=-1),
    )


def summarize(
    results: Results, variable: str = "excess", *, precision: float | None = None
) -> pd.DataFrame:
    """Summarize the replications of each cell and size.

    Parameters
    ----------
    results
        What a study's or a suite's `run` returned. A suite's give a `study` column.
    variable
        The outcome to summarize.
    precision
        Adds `seeds_needed`: the seeds at which `se` would be this share of the mean.

    Returns
    -------
    pandas.DataFrame
        The mean, its standard error `se`, `sd` and quantiles. `n_used` replications have a value.
        Of those, `n_separated` had separated classes in the sample or in a fold. The other
        `n_failed` failed or were not run, and are left out. A cell that is not part of the design
        has no row.

        For a law that is known by a reference sample, `se` includes that sample's error, which
        more seeds do not lower. `reference_se` gives it alone.

        With `variance_reduction` the mean and `se` are adjusted. `gain` is the variance of the
        plain mean over theirs, and `plain_because` says why a mean was left plain. With the
        study's `precision`, `at_cap` marks the cells that ran all the seeds and missed it.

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
        return by_study(results, lambda part: summarize(part, variable, precision=precision))
    results = with_all_dimensions(results)
    inside = in_design(results, variable)
    table, values = rows_of(simulated(results, variable), inside)
    kept = inside.values.any(axis=-1)
    found = _with_infinite(Means(*(array[kept] for array in _estimate(results, variable))), values)
    wanted, used = expected(results, variable).values.sum(axis=-1)[kept], found.used
    ordered, rows = np.sort(values, axis=1), np.arange(len(values))
    spread = np.where(np.isfinite(found.mean), moments(values)[1] * np.sqrt(used), np.nan)
    shared = _shared_error(results, variable)[kept]
    statistics = {"mean": found.mean, "se": np.hypot(found.error, shared), "sd": spread}
    for name, level in _QUANTILES.items():
        at = level * np.maximum(used - 1, 0)
        below, above = (
            ordered[rows, np.floor(at).astype(int)],
            ordered[rows, np.ceil(at).astype(int)],
        )
        with np.errstate(invalid="ignore"):
            between = below + (at % 1) * (above - below)
        statistics[name] = np.where(np.isinf(below), below, between)
    statistics |= {"n_used": used, "n_failed": wanted - used}
    statistics["n_separated"] = separated(results, variable).values.sum(axis=-1)[kept]
    if shared.any():
        statistics["reference_se"] = shared
    if control_names(results):
        statistics |= {"gain": found.gain, "plain_because": found.plain_because}
    if "precision" in results.attrs:
        ran_all = (wanted == results.sizes["seed"]) & was_run(results, variable).values[kept]
        statistics["at_cap"] = ran_all & ~found.meets(results.attrs["precision"])
    if precision is not None:
        with_value = found.seeds_needed(number_between("precision", precision, 0, 1), shared)
        statistics["seeds_needed"] = np.ceil(with_value * wanted / np.maximum(used, 1))
    return joined(table, statistics)


def at_the_cap(results: xr.Dataset) -> pd.DataFrame:
    """The cells that ran all the seeds and missed the `precision`, with what they `reached`."""
    tables = []
    for name in json.loads(results.attrs.get("watched", "[]")):
        if name in results:
            table = summarize(results, name, precision=results.attrs["precision"])
            with np.errstate(all="ignore"):
                table["reached"] = table["se"] / table["mean"].abs()
            columns = [*table.loc[:, :"n"], "variable", "reached", "seeds_needed"]
            tables.append(table.assign(variable=name).loc[table["at_cap"], columns])
    if not tables:
        return pd.DataFrame(columns=["n", "variable", "reached", "seeds_needed"])
    return pd.concat(tables, ignore_index=True)[list(max(tables, key=lambda it: it.shape[1]))]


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
    kept = inside.values.any(axis=-1)
    planned = operator.and_(*sides(expected(results, variable))).values[kept]
    # A difference is adjusted as such, or one side's adjustment could undo the pairing.
    controls = [side.values[kept] for it in controls_of(results, variable) for side in sides(it)]
    with np.errstate(invalid="ignore"):
        gaps = values - base
    difference, error, used, *_ = _with_infinite(estimate(gaps, controls, planned), gaps)
    ratio, ratio_error, *_ = estimate_ratio(values, base, controls, planned)
    # Both sides are scored on the same parts, so most of a reference sample's error cancels.
    moved = [sides(array.copy(data=part)) for part in parts_of(results, variable, array)]
    own, of_base = (np.array([pair[side].values[kept] for pair in moved]) for side in (0, 1))
    paired = np.isfinite(gaps)
    error = np.hypot(error, SharedError.of(own - of_base, paired).error)
    with np.errstate(all="ignore"):
        of_ratio = SharedError.of(own - ratio[:, None] * of_base, paired).error
        ratio_error = np.hypot(ratio_error, of_ratio / moments(np.where(paired, base, np.nan))[0])
        ratio = np.where(np.isfinite(difference), ratio, np.nan)
        quantile = special.stdtrit(used - 1.0, 0.975)
        statistic = np.where((difference == 0) & (error == 0), 0, np.abs(difference) / error)
        spread = np.exp(quantile * ratio_error / ratio)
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
    return joined(table, statistics | {"n_used": used, "n_failed": planned.sum(axis=1) - used})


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


def rows_of(array: xr.DataArray, inside: xr.DataArray) -> tuple[pd.DataFrame, np.ndarray]:
    """The labels and the values by seed of each cell that has a seed `inside` the design."""
    dims = array.dims[:-1]
    index = pd.MultiIndex.from_product([array[dim].values for dim in dims], names=dims)
    kept = inside.values.any(axis=-1).ravel()
    values = np.where(inside.values, array.values, np.nan)
    return index[kept].to_frame(index=False), values.reshape(len(index), -1)[kept]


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
