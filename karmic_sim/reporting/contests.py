"""Which method wins where, from differences that are paired by seed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.claims.decisions import FAMILY_LEVEL, MIN_SEEDS, holm
from karmic_sim.reporting.estimates import labels_of
from karmic_sim.reporting.markup import literal
from karmic_sim.reporting.tables import MAX_ROWS, Table, labelled_table
from karmic_sim.reporting.wording import (
    Labels,
    Sentence,
    cell_name,
    counted,
    label,
    left_out,
    number,
    varying,
    where,
    with_error,
)
from karmic_sim.results.summaries import compare, summarize


def baselines(results: xr.Dataset) -> dict[str, int]:
    """For each kind of method of which there are several, the first with values, but no oracle."""
    eligible = results["excess"].notnull() & (results["rule_kind"] != "oracle")
    return {
        dim: int(eligible.any([other for other in eligible.dims if other != dim]).values.argmax())
        for dim in ("threshold_rule", "estimator")
        if results.sizes[dim] > 1
    }


@dataclass(frozen=True)
class Contest:
    """The other labels of a dimension against its baseline."""

    dim: str
    baseline: str
    pairs: pd.DataFrame
    """As from `compare`, with the column `better`: a label, or empty if it is not clear."""

    @classmethod
    def of(cls, results: xr.Dataset, dim: str, at: int) -> "Contest":
        baseline = results[dim].values.tolist()[at]
        pairs = compare(results, dim, baseline)
        clear = holm(pairs["p_value"].where(pairs["n_used"] >= MIN_SEEDS).to_numpy())
        better = pairs[dim].where(pairs["difference"] < 0, baseline).where(clear, "")
        return cls(dim, baseline, pairs.assign(better=better))

    def sentences(self) -> Iterator[Sentence]:
        for rival, pairs in self.pairs.groupby(self.dim, sort=False):
            cells = labels_of(pairs)
            parts = [
                _wins(cells, pairs["better"] == name, literal(name), pairs["ratio"] ** power)
                for name, power in ((self.baseline, 1), (rival, -1))
                if (pairs["better"] != "").any()
            ]
            few = int((pairs["n_used"] < MIN_SEEDS).sum())
            if unclear := int((pairs["better"] == "").sum()) - few:
                parts.append(f"There is no clear difference in {unclear:,}.")
            if few:
                parts.append(f"In {few:,} there are under {MIN_SEEDS} pairs, too few to tell.")
            if failed := int(pairs["n_failed"].sum()):
                parts.append(f"Left out for a failure on either side: {counted(failed, 'pair')}.")
            lead = f"{literal(self.baseline)} against {literal(rival)}"
            yield Sentence(f"{lead}, in {counted(len(pairs), 'setting')}.", " ".join(parts))

    def table(self) -> Table:
        shown, name = self.pairs.head(MAX_ROWS), literal(self.baseline)
        columns = {
            "difference (s.e.)": list(map(with_error, shown["difference"], shown["se"])),
            "ratio": list(map(number, shown["ratio"])),
            "left out": [f"{count:,}" for count in shown["n_failed"]],
            "better": list(map(label, shown["better"])),
        }
        caption = (
            f"Mean excess less that of {name}, paired by seed, and the ratio of the means. A "
            f"method is called better by the paired $t$ test at {FAMILY_LEVEL:.0%}, with Holm's "
            "correction over the table."
        )
        cells = labels_of(self.pairs)
        return labelled_table(f"paired-{self.dim}", caption, cells, columns, self.pairs, words=1)


def _wins(cells: list[Labels], won: pd.Series, name: str, factors: pd.Series) -> str:
    if not won.any():
        return f"In none is {name} clearly the better."
    chosen = [cell for cell, it in zip(cells, won, strict=True) if it]
    place = where(chosen, [cell for cell, it in zip(cells, won, strict=True) if not it])
    text = f"In {len(chosen):,}, {name} has the lower mean excess" + f" ({place})" * bool(place)
    factors = factors[won].reset_index(drop=True).dropna()
    if factors.empty:
        return text + "."
    if len(factors) == 1:
        return f"{text}, by a factor of {number(factors.max())}."
    largest = cell_name(chosen[factors.idxmax()], varying(cells))
    return (
        f"{text}, by a median factor of {number(factors.median())}, and at most "
        f"{number(factors.max())} ({largest})."
    )


def ranking(results: xr.Dataset) -> Table:
    """The mean excess at the largest n, with a column for each method."""
    dim = max(baselines(results), key=results.sizes.__getitem__, default="threshold_rule")
    size = int(results["n"].max())
    summary = summarize(results.sel(n=[size]))
    methods = dict(list(summary.groupby(dim, sort=False)))
    cells = labels_of(next(iter(methods.values())).drop(columns=dim))
    columns = {
        literal(name): list(map(with_error, rows["mean"][:MAX_ROWS], rows["se"][:MAX_ROWS]))
        for name, rows in methods.items()
    }
    means = np.column_stack([rows["mean"] for rows in methods.values()])
    if dim == "threshold_rule":
        means[:, np.atleast_1d(results["rule_kind"].values) == "oracle"] = np.nan
    contested = np.isfinite(means).sum(axis=1) > 1
    caption = (
        "Mean excess at the largest size, with its Monte Carlo standard error."
        + " The lowest mean of each row is bold, leaving aside any oracle." * bool(contested.any())
        + left_out(int(summary["n_failed"].sum()))
    )
    table = labelled_table("excess", caption, cells, columns, summary)
    first = len(table.header) - len(columns)
    bold = {
        (int(row), first + int(column))
        for row in np.flatnonzero(contested)
        for column in np.flatnonzero(means[row] == np.nanmin(means[row]))
    }
    return replace(table, bold=bold)
