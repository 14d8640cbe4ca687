"""Which method wins where, from differences that are paired by seed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.base.names import file_name
from karmic_sim.claims.decisions import FAMILY_LEVEL, MIN_SEEDS, holm
from karmic_sim.reporting.columns import format_for, numbers, with_errors
from karmic_sim.reporting.estimates import labels_of, left_out_column
from karmic_sim.reporting.outcome import Outcome
from karmic_sim.reporting.tables import MAX_ROWS, Table, labelled_table
from karmic_sim.reporting.wording import dimension_name, label
from karmic_sim.results.contenders import as_contenders
from karmic_sim.results.summaries import compare, summarize
from karmic_sim.results.variables import OWN

_MOST_COLUMNS = 6
"""With more methods than this, a table gives each a row."""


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
            pairs = pairs.assign(better=better.where(clear, ""))
            is_oracle = results["rule_kind"].values == "oracle"
            oracles = results[dim].values[is_oracle].tolist() if dim == "threshold_rule" else []
            yield Contest(outcome, dim, baseline, pairs, oracles)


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
    oracles: list[str]

    @property
    def rivals(self) -> list[str]:
        """Those that one could use, which an oracle is not."""
        return [name for name in self.pairs[self.dim].unique() if name not in self.oracles]

    @property
    def baseline_name(self) -> str:
        return label(self.baseline, self.dim)

    @property
    def words(self) -> tuple[str, str]:
        """For a rival that wins, and for one that loses."""
        return ("better", "worse") if self.outcome.aim else ("lower", "higher")

    def scores(self) -> pd.DataFrame:
        """A row for each rival, the best first: its settings by result, and its median gap."""
        pairs = self.pairs
        pairs = pairs[pairs[self.dim].isin(self.rivals)] if self.rivals else pairs
        rivals = pairs.assign(
            settings=1,
            wins=pairs["better"] == pairs[self.dim],
            losses=pairs["better"] == self.baseline,
            untested=pairs["n_used"] < MIN_SEEDS,
        ).groupby(self.dim, sort=False)
        scores = rivals[["settings", "wins", "losses", "untested", "n_failed"]].sum()
        scores = scores.join(rivals[["ratio", "difference"]].median())
        gap = (
            scores["ratio"] if self.outcome.is_excess else self.outcome.sign * scores["difference"]
        )
        net = (scores["losses"] - scores["wins"]) / scores["settings"]
        return scores.iloc[np.lexsort([gap, net])]

    def grid(self) -> Table:
        """Who wins where: a column for each sample size, and a row for each rival and setting."""
        pairs, size = self.pairs, "ratio" if self.outcome.is_excess else "difference"
        dims = [self.dim, *(dim for dim in pairs.loc[:, :"n"] if dim not in (self.dim, "n"))]
        pairs = pairs.iloc[np.argsort(pd.factorize(pairs[self.dim])[0], kind="stable")]
        rows = pairs.groupby(dims, sort=False, dropna=False).ngroup().to_numpy()
        sizes, places = np.unique(pairs["n"], return_inverse=True)
        gaps = np.full((rows.max() + 1, len(sizes)), np.nan)
        gaps[rows, places] = pairs[size]
        signs = np.zeros(gaps.shape, int)
        signs[rows, places] = np.sign(pairs["difference"]).where(pairs["better"] != "", 0)
        marks = {-1: "↓\u00a0", 0: "", 1: "↑\u00a0"}
        text = format_for(gaps.ravel())
        columns = {
            f"{dimension_name('n')} = " * (at == 0) + f"{n:,}": [
                marks[sign] + text(gap) for sign, gap in zip(signs[:, at], gaps[:, at], strict=True)
            ]
            for at, n in enumerate(sizes)
        }
        relation = "over" if self.outcome.is_excess else "less"
        caption = (
            f"Mean {self.outcome.contested} {relation} that of {self.baseline_name}, at each "
            "sample size. An arrow marks a mean that is clearly lower (↓) or higher (↑), by the "
            f"paired $t$ test at {FAMILY_LEVEL:.0%} with Holm's correction over the table."
        )
        if self.outcome.aim:
            caption += f" {'Lower' if self.outcome.sign > 0 else 'Higher'} is better."
        if (pairs["n_used"] < MIN_SEEDS).any():
            caption += f" Fewer than {MIN_SEEDS} pairs are not tested."
        caption += " A pair with a failure is left out." * bool(pairs["n_failed"].any())
        cells = labels_of(pairs[[*dims, "n"]].drop_duplicates(dims))
        cells = [{dim: at for dim, at in cell.items() if dim != "n"} for cell in cells]
        table = labelled_table(self._name("grid"), caption, cells, columns, pairs)
        first = len(table.header) - len(columns)
        tones = {
            (row, first + at): "better" if self.outcome.sign * signs[row, at] < 0 else "worse"
            for row, at in np.argwhere(signs * bool(self.outcome.aim)).tolist()
        }
        return replace(table, tones=tones)

    def table(self) -> Table:
        shown, word = self.pairs.head(MAX_ROWS), self.words[0]
        columns = {
            "difference (s.e.)": with_errors(shown["difference"], shown["se"]),
            "ratio": numbers(shown["ratio"]),
            **left_out_column(shown["n_failed"]),
            word: [label(winner, self.dim) for winner in shown["better"]],
        }
        caption = (
            f"Mean {self.outcome.contested} less that of {self.baseline_name}, paired by seed, and "
            f"the ratio of the means. A method is called {word} by the paired $t$ test at "
            f"{FAMILY_LEVEL:.0%}, with Holm's correction over the table."
        )
        data = self.pairs.rename(columns={"better": word})
        cells = labels_of(self.pairs)
        return labelled_table(self._name("paired"), caption, cells, columns, data, words=1)

    def _name(self, kind: str) -> str:
        suffix = "" if self.outcome.is_excess else f"-{file_name(self.outcome.name)}"
        return f"{kind}-{self.dim}{suffix}"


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
    incomplete = np.zeros(means.shape, bool)
    incomplete[rows, places] = summary["n_failed"] > 0
    texts = np.reshape(with_errors(means.ravel(), errors.ravel()), means.shape).astype(object)
    texts[incomplete] = "†\u00a0" + texts[incomplete]

    target = outcome.goal.target
    losses = np.abs(means - target) if isinstance(target, float) else outcome.sign * means
    losses[incomplete] = np.nan
    is_oracle = results["rule_kind"] == "oracle"
    if dim in is_oracle.dims and "threshold_rule" in summary:
        oracles = is_oracle.all([other for other in is_oracle.dims if other != dim])
        losses[:, oracles.sel({dim: list(names)}).values] = np.nan
    best = {"lower": "The lowest mean", "higher": "The highest mean"}.get(outcome.goal.better or "")
    best = f"The mean nearest to {outcome.target}" if isinstance(target, float) else best
    contested = (np.isfinite(losses).sum(axis=1) > 1) & bool(best)
    aside = ", leaving aside any oracle" * bool("threshold_rule" in summary and is_oracle.any())
    caption = (
        f"Mean {outcome.words} at the largest size, with its Monte Carlo standard error."
        + f" {best} in each setting is bold{aside}." * bool(contested.any())
        + " A mean with † leaves out failed replications, which may flatter it, and is never bold."
        * bool(incomplete.any())
    )
    bold = np.zeros(means.shape, bool)
    bold[contested] = losses[contested] == np.nanmin(losses[contested], axis=1, keepdims=True)
    if len(names) > _MOST_COLUMNS:
        cells, columns = labels_of(summary), {"mean (s.e.)": list(texts[rows, places])}
        bold = bold[rows, places, None]
    else:
        cells = labels_of(settings)
        columns = {label(name, dim): list(texts[:, at]) for at, name in enumerate(names)}
    table = labelled_table(file_name(outcome.name), caption, cells, columns, summary)
    first = len(table.header) - len(columns)
    return replace(table, bold={(row, first + at) for row, at in np.argwhere(bold).tolist()})
