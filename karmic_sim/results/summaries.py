"""Tidy tables of the results: summaries with their Monte Carlo errors, and paired differences."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.validation import number_between
from karmic_sim.results.means import SELECTED, moments
from karmic_sim.results.outcome import Outcome, as_outcome
from karmic_sim.results.quantiles import quantile
from karmic_sim.results.records import Status
from karmic_sim.results.rounds import scaled_summary
from karmic_sim.results.selection import AnyResults, position
from karmic_sim.results.variables import OWN
from karmic_sim.results.view import Labels, Results

_QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


def summarize(
    results: AnyResults, variable: str | Outcome = "excess", *, precision: float | None = None
) -> pd.DataFrame:
    """Summarize the replications of each cell and size.

    Parameters
    ----------
    results
        What a study's or a suite's `run` returned. A suite's give a `study` column.
    variable
        A variable's name, or an `Outcome`.
    precision
        Adds `seeds_needed`: the seeds at which the estimate's error would be this share of it.

    Returns
    -------
    pandas.DataFrame
        `estimate` is the outcome's summary, with 95% limits `low` and `high`. Then come the
        variable's mean, its standard error `se`, `sd` and quantiles.

        `n_used` replications have a value.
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
    if precision is not None:
        number_between("precision", precision, 0, 1)
    return flat(summary_table(_recording(results, variable), as_outcome(variable), precision))


def summary_table(results: Results, outcome: Outcome, precision: float | None) -> pd.DataFrame:
    """The table of `summarize`, indexed by the labels."""
    cells = results.cells(outcome)
    table, own = cells.frame(), cells.replications
    raw = own
    if outcome.within is not None or outcome.truth is not None:
        raw = results.replications_at(cells, outcome.variable)
    if raw.about.summary != "mean":
        raw = replace(raw, about=replace(raw.about, summary="mean"))
    values, mean = np.where(raw.planned, raw.values, np.nan), raw.estimates
    spread = moments(values)[1] * np.sqrt(mean.used)
    columns = {
        **{name: table[name].to_numpy() for name in ("estimate", "low", "high")},
        "mean": mean.value,
        "se": mean.error,
        "sd": np.where(np.isfinite(mean.value), spread, np.nan),
        **{name: quantile(values, level) for name, level in _QUANTILES.items()},
        **{name: table[name].to_numpy() for name in ("n_used", "n_failed")},
        "n_separated": (own.has_value & (own.status == Status.SEPARATED)).sum(axis=-1),
    }
    if raw.shared_error.any():
        columns["reference_se"] = raw.shared_error
    if any(variable.role == "control" for variable in results.variables.values()):
        reasons = raw.summary.plain_because if results.has_even_seeds else SELECTED
        columns |= {"gain": raw.summary.gain, "plain_because": reasons}
    wanted, found = own.planned.sum(axis=-1), scaled_summary(own, outcome)
    if asked := results.data.attrs.get("precision"):
        ran_all = (wanted == own.values.shape[-1]) & (own.status != Status.NOT_RUN).all(axis=-1)
        columns["at_cap"] = ran_all & ~found.meets(asked)
    if precision is not None:
        with_value = found.seeds_needed(precision, own.shared_error)
        columns["seeds_needed"] = np.ceil(with_value * wanted / np.maximum(found.used, 1))
    return pd.DataFrame(columns, cells.index)


def compare(
    results: AnyResults, dimension: str, baseline: Any, variable: str | Outcome = "excess"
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
        A variable's name, or an `Outcome`.

    Returns
    -------
    pandas.DataFrame
        `difference` is the label's summary less the baseline's, with its standard error `se`, 95%
        limits `low` and `high`, and the two-sided `p_value` of the paired t test, which is not
        adjusted. For a quantile the error comes from a paired bootstrap. `ratio` is that of the
        summaries, with 95% limits by the delta method. A pair that lacks either value is left
        out, and counted in `n_failed`.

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
    view = _recording(results, variable)
    dims = list(view.cells(variable).positions)
    if dimension not in dims:
        raise unknown(f"dimension of {as_outcome(variable).variable}:", dimension, dims)
    is_mixed = "threshold_rule" in dims and OWN in view.rule_kinds and len(view.rule_kinds) > 1
    if is_mixed and dimension == "threshold_rule" and baseline == OWN:
        raise SpecificationError("to compare with a method, name it on the dimension 'estimator'.")
    if is_mixed and dimension == "estimator":
        bases = _contenders_named(view, baseline)
    else:
        labels = view.labels(dimension)
        label = labels[position(labels, dimension, baseline)]
        if len(labels) < 2:
            raise SpecificationError(f"{dimension} has one label, so there is nothing to compare.")
        bases = {label: {dimension: label}}
    tables = []
    for name, labels_of_base in bases.items():
        table = view.estimates(variable, against=labels_of_base)
        if name != baseline and is_mixed and dimension == "estimator":
            rules = table.index.get_level_values("threshold_rule")
            table = table[rules.isin([OWN, labels_of_base["threshold_rule"]])]
        table.insert(0, "baseline", name)
        tables.append(table.rename(columns={"estimate": "difference"}))
    if not sum(map(len, tables)):
        raise SpecificationError(f"the design has no cell to set against {baseline!r}.")
    return flat(pd.concat(tables))


def _contenders_named(results: Results, baseline: Any) -> dict[str, Labels]:
    """A method, an estimator with one rule as in "glm + bisection", or with each of its rules."""
    index = results.cells("excess").index
    pairs = zip(*map(index.get_level_values, ("estimator", "threshold_rule")), strict=True)
    found = {
        estimator if rule == OWN else f"{estimator} + {rule}": (estimator, rule)
        for estimator, rule in pairs
    }
    if baseline not in (choices := dict.fromkeys([*results.labels("estimator"), *found])):
        raise unknown("estimator", baseline, choices)
    return {
        name: {"estimator": estimator, "threshold_rule": rule}
        for name, (estimator, rule) in found.items()
        if baseline in (name, estimator)
    }


def _recording(results: xr.Dataset, variable: str | Outcome) -> Results:
    view, name = Results(results), as_outcome(variable).variable
    if name in ("excess", "utility") and not view.has_metric:
        raise SpecificationError(
            f"the study has no metric, and so no {name}. Name a variable, such as "
            f"{view.outcomes[0].variable!r}."
        )
    return view


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """With the labels as columns.

    A parameter that has a column's name, as `sd`, is `sd_parameter`.
    """
    names = [f"{dim}_parameter" if dim in table else dim for dim in table.index.names]
    return table.rename_axis(names).reset_index()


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
