"""Which method wins where, from differences that are paired by seed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.claims.decisions import FAMILY_LEVEL, MIN_SEEDS, holm
from karmic_sim.names import file_name
from karmic_sim.reporting.estimates import labels_of
from karmic_sim.reporting.markup import literal
from karmic_sim.reporting.outcome import Outcome
from karmic_sim.reporting.tables import MAX_ROWS, Table, labelled_table
from karmic_sim.reporting.wording import (
    Labels,
    Sentence,
    cell_name,
    counted,
    label,
    left_out,
    listed,
    number,
    varying,
    where,
    with_error,
)
from karmic_sim.results.contenders import as_contenders
from karmic_sim.results.summaries import compare, summarize
from karmic_sim.results.variables import OWN


def baselines(results: xr.Dataset, variable: str = "excess") -> dict[str, int]:
    """For each kind of method of which there are several, the first with values, but no oracle."""
    eligible = results[variable].notnull()
    if "threshold_rule" in eligible.dims:
        eligible = eligible & (results["rule_kind"] != "oracle")
    return {
        dim: int(eligible.any([other for other in eligible.dims if other != dim]).values.argmax())
        for dim in ("threshold_rule", "estimator")
        if eligible.sizes.get(dim, 0) > 1
    }


def contests(results: xr.Dataset, outcome: Outcome) -> Iterator["Contest"]:
    """One for the rules and one for the estimators; or with whole methods, one for them all."""
    results = outcome.as_compared(as_contenders(results, outcome.name))
    for dim, at in baselines(results, outcome.name).items():
        baseline = results[dim].values.tolist()[at]
        pairs = compare(results, dim, baseline, outcome.name)
        pairs = pairs[pairs["n_used"] + pairs["n_failed"] > 0].reset_index(drop=True)
        clear = holm(pairs["p_value"].where(pairs["n_used"] >= MIN_SEEDS).to_numpy())
        better = pairs[dim].where(outcome.sign * pairs["difference"] < 0, baseline)
        if len(pairs):
            yield Contest(outcome, dim, baseline, pairs.assign(better=better.where(clear, "")))


@dataclass(frozen=True)
class Contest:
    """The other labels of a dimension against its baseline."""

    outcome: Outcome
    dim: str
    baseline: str
    pairs: pd.DataFrame
    """As from `compare`, with the column `better`: a label, or empty if it is not clear.

    For an outcome that has no better way, it is the label with the lower mean.
    """

    def sentences(self) -> Iterator[Sentence]:
        """One for each rival, for the excess; and one for them all, for any other outcome."""
        if not self.outcome.is_excess:
            yield self._in_brief()
            return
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
            lead = f"{literal(self.baseline)} against {literal(rival)}"
            text = " ".join(parts) + _failed(pairs)
            yield Sentence(f"{lead}, in {counted(len(pairs), 'setting')}.", text)

    def _in_brief(self) -> Sentence:
        outcome, parts = self.outcome, []
        good, bad = ("better", "worse") if outcome.aim else ("lower", "higher")
        for rival, pairs in self.pairs.groupby(self.dim, sort=False):
            found = []
            for word, winner in ((good, rival), (bad, self.baseline)):
                if (won := pairs["better"] == winner).any():
                    gaps = pairs.loc[won, "difference"].abs()
                    ends = dict.fromkeys(number(gap, 2) for gap in (gaps.min(), gaps.max()))
                    found.append(f"{word} in {int(won.sum()):,} (by {' to '.join(ends)})")
            few = int((pairs["n_used"] < MIN_SEEDS).sum())
            if unclear := int((pairs["better"] == "").sum()) - few:
                found.append(f"not clearly different in {unclear:,}")
            if few:
                found.append(f"untested in {few:,}, with under {MIN_SEEDS} pairs")
            parts.append(
                f"Of {counted(len(pairs), 'setting')}, {literal(rival)} is {listed(found)}."
            )
        lead = f"Mean {outcome.contested}, against {literal(self.baseline)}"
        lead += f" ({outcome.aim})" * bool(outcome.goal.better)
        return Sentence(f"{lead}.", " ".join(parts) + _failed(self.pairs))

    def table(self) -> Table:
        outcome, shown, name = self.outcome, self.pairs.head(MAX_ROWS), literal(self.baseline)
        word = "better" if outcome.aim else "lower"
        columns = {
            "difference (s.e.)": list(map(with_error, shown["difference"], shown["se"])),
            "ratio": list(map(number, shown["ratio"])),
            "left out": [f"{count:,}" for count in shown["n_failed"]],
            word: list(map(label, shown["better"])),
        }
        caption = (
            f"Mean {outcome.contested} less that of {name}, paired by seed, and the ratio of the "
            f"means. A method is called {word} by the paired $t$ test at {FAMILY_LEVEL:.0%}, with "
            "Holm's correction over the table."
        )
        name = f"paired-{self.dim}" + f"-{file_name(outcome.name)}" * (not outcome.is_excess)
        data = self.pairs.rename(columns={"better": word})
        return labelled_table(name, caption, labels_of(self.pairs), columns, data, words=1)


def _failed(pairs: pd.DataFrame) -> str:
    failed = int(pairs["n_failed"].sum())
    return f" Left out for a failure on either side: {counted(failed, 'pair')}." * bool(failed)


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


def ranking(results: xr.Dataset, outcome: Outcome) -> Table | None:
    """An outcome's mean at the largest n, with a column for each method."""
    results = as_contenders(results, outcome.name)
    several = baselines(results, outcome.name)
    dim = max(several, key=results.sizes.__getitem__, default="threshold_rule")
    if dim not in results[outcome.name].dims or results[dim].values.tolist() == [OWN]:
        dim = "estimator"
    summary = summarize(results.sel(n=[int(results["n"].max())]), outcome.name)
    summary = summary[summary["n_used"] + summary["n_failed"] > 0]
    if summary.empty:
        return None
    # Where cells are excluded, a method may lack some of the rows.
    dims = [name for name in summary.loc[:, :"n"] if name != dim]
    rows, settings = (
        summary.groupby(dims, sort=False, dropna=False).ngroup(),
        summary[dims].drop_duplicates(),
    )
    places, names = pd.factorize(summary[dim])
    means, errors = np.full((2, len(settings), len(names)), np.nan)
    means[rows, places], errors[rows, places] = summary["mean"], summary["se"]
    columns = {
        literal(name): list(map(with_error, means[:MAX_ROWS, at], errors[:MAX_ROWS, at]))
        for at, name in enumerate(names)
    }

    target = outcome.goal.target
    losses = np.abs(means - target) if isinstance(target, float) else outcome.sign * means
    is_oracle = results["rule_kind"] == "oracle"
    if dim in is_oracle.dims and "threshold_rule" in summary:
        oracles = is_oracle.all([other for other in is_oracle.dims if other != dim])
        losses[:, oracles.sel({dim: list(names)}).values] = np.nan
    best = {"lower": "The lowest mean", "higher": "The highest mean"}.get(outcome.goal.better or "")
    best = f"The mean nearest to {outcome.target}" if isinstance(target, float) else best
    contested = (np.isfinite(losses).sum(axis=1) > 1) & bool(best)
    aside = ", leaving aside any oracle" * ("threshold_rule" in summary)
    caption = (
        f"Mean {outcome.words} at the largest size, with its Monte Carlo standard error."
        + f" {best} of each row is bold{aside}." * bool(contested.any())
        + left_out(int(summary["n_failed"].sum()))
    )
    table = labelled_table(file_name(outcome.name), caption, labels_of(settings), columns, summary)
    first = len(table.header) - len(columns)
    bold = {
        (int(row), first + int(column))
        for row in np.flatnonzero(contested)
        for column in np.flatnonzero(losses[row] == np.nanmin(losses[row]))
    }
    return replace(table, bold=bold)
