"""Bias, precision and coverage, with the errors of Morris, White and Crowther (2019, table 6)."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from karmic_sim.base.errors import SpecificationError
from karmic_sim.results.means import SharedError, moments
from karmic_sim.results.outcome import Outcome, as_outcome
from karmic_sim.results.selection import AnyResults
from karmic_sim.results.summaries import by_study, flat
from karmic_sim.results.view import Cells, Results


def performance(
    results: AnyResults,
    variable: str | Outcome,
    *,
    truth: str | float | None = None,
    low: str | None = None,
    high: str | None = None,
    se: str | None = None,
    null: float = 0.0,
) -> pd.DataFrame:
    """How well a variable estimates a truth, in each cell and size.

    Parameters
    ----------
    results
        What a study's or a suite's `run` returned.
    variable
        The estimate, such as "threshold" or a measure. An `Outcome` brings its own `truth`.
    truth
        A number, or a variable such as "bayes_threshold".
    low, high
        The variables that hold the limits of an interval.
    se
        The variable that holds the estimate's standard error. Without limits, the interval is the
        estimate ± 1.96 of it.
    null
        The value that an interval must exclude, for the power.

    Returns
    -------
    pandas.DataFrame
        `bias`, `relative_bias`, `empirical_se` and `rmse`. With `se`, `model_se` and its
        `relative_error`. With an interval, `coverage`, `bias_eliminated_coverage` and `power`. Each
        has its Monte Carlo standard error in a column that ends in `_se`. `n_used` replications
        have an estimate, a truth and any limits; the other `n_failed` are left out of every column.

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
    given = {"truth": truth, "low": low, "high": high, "se": se}
    stated: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if isinstance(results, dict):
        return by_study(results, lambda part: performance(part, variable, null=null, **stated))
    view, outcome = Results(results), replace(as_outcome(variable), **stated)
    outcome = outcome.with_truth_of(view.about(outcome.variable))
    if outcome.truth is None:
        raise SpecificationError(f"give truth=, the value that {outcome.variable!r} estimates.")
    return flat(
        performance_table(view, view.cells(replace(outcome, summary=None, within=None)), null)
    )


def performance_table(results: Results, cells: Cells, null: float = 0.0) -> pd.DataFrame:
    """The table of `performance`, indexed by the labels."""
    outcome, (estimate, truth, interval) = cells.outcome, intervals(results, cells)
    errors = replace(cells.replications, values=estimate - truth)
    valid, bias = ~np.isnan(estimate), errors.estimates
    with np.errstate(all="ignore"):
        squares = replace(errors, values=errors.values**2, parts=2 * errors.values * errors.parts)
        shares = replace(errors, values=errors.values / truth, parts=errors.parts / truth)
        has_zero = (truth == 0).any(axis=-1)
        mse, used = squares.estimates, bias.used
        spread, rmse = moments(estimate)[1] * np.sqrt(used), np.sqrt(mse.value)
        found: dict[str, Any] = {
            "bias": (bias.value, bias.error),
            "relative_bias": np.where(has_zero, np.nan, shares.estimates[:2]),
            "empirical_se": (spread, spread / np.sqrt(2 * (used - 1.0))),
            "rmse": (rmse, np.where(mse.error == 0, 0.0, mse.error / (2 * rmse))),
        }
        if outcome.se:
            variance, its_error, _ = moments(
                np.where(valid, results.read_at(cells, outcome.se), np.nan) ** 2
            )
            model, relative = np.sqrt(variance), its_error / (2 * variance)
            found["model_se"] = model, model * relative
            ratio = model / spread
            found["relative_error"] = ratio - 1, ratio * np.sqrt(relative**2 + 0.5 / (used - 1.0))
        if interval:
            at: Any = (slice(None), *cells.positions.values())
            moved = results.parts(outcome.truth, list(cells.positions))[at]
            found["coverage"] = _coverage(interval, truth, moved)
            found["bias_eliminated_coverage"] = _coverage(interval, truth + bias.value[:, None])
            covered, error = _coverage(interval, np.where(valid, null, np.nan))
            found["power"] = 1 - covered, error
    columns: dict[str, Any] = {}
    for name, (value, error) in found.items():
        columns |= {name: value, f"{name}_se": error}
    failed = errors.planned.sum(axis=-1) - used
    return pd.DataFrame(columns | {"n_used": used, "n_failed": failed}, cells.index)


def intervals(results: Results, cells: Cells) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """By cell and seed: the estimate, the truth, and any lower and upper limit.

    All or none is NaN.
    """
    outcome = cells.outcome
    valid = cells.replications.planned & np.isfinite(cells.replications.values)

    def read(given: str | float | None) -> np.ndarray:
        values = results.read_at(cells, given) if isinstance(given, str) else given
        return np.where(valid, np.asarray(values, dtype=float), np.nan)

    estimate, interval = read(outcome.variable), []
    if outcome.low:
        interval = [read(outcome.low), read(outcome.high)]
    elif outcome.se:
        interval = [estimate + special.ndtri(level) * read(outcome.se) for level in (0.025, 0.975)]
    return estimate, read(outcome.truth), interval


def _coverage(
    interval: list[np.ndarray], value: np.ndarray, moved: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The share of the intervals that hold the value, and its error.

    `moved` are the value's parts.
    """
    low, high = interval
    used = (~np.isnan(value)).sum(axis=-1)
    share = ((low <= value) & (value <= high)).sum(axis=-1) / used
    error = np.sqrt(share * (1 - share) / used)
    if moved is None:
        return share, error
    # A part errs more than the whole sample, and a share is linear only in small steps.
    scale = np.sqrt(len(moved))
    covers = (low <= value + moved / scale) & (value + moved / scale <= high)
    shared = SharedError.of(scale * (covers - covers.mean(axis=0)), ~np.isnan(value))
    return share, np.hypot(error, shared.error)
