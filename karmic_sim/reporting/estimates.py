"""The tables of means."""

from collections.abc import Iterator

import pandas as pd
import xarray as xr

from karmic_sim.names import file_name
from karmic_sim.reporting.markup import literal
from karmic_sim.reporting.tables import MAX_ROWS, Table, labelled_table
from karmic_sim.reporting.wording import Labels, number, with_error
from karmic_sim.results.selection import simulated_names
from karmic_sim.results.summaries import summarize
from karmic_sim.results.variables import OWN


def labels_of(table: pd.DataFrame) -> list[Labels]:
    """The cell of each row of a summary or a comparison."""
    return without_own_rule(table.loc[:, :"n"].to_dict("records"))


def without_own_rule(cells: list[Labels]) -> list[Labels]:
    """Where every cell is a whole contender, its rule needs no mention."""
    if any(cell.get("threshold_rule") != OWN for cell in cells):
        return cells
    return [{dim: at for dim, at in cell.items() if dim != "threshold_rule"} for cell in cells]


def mean_tables(results: xr.Dataset) -> Iterator[Table]:
    """One for the excess, the threshold and each measure."""
    for name in simulated_names(results):
        if name in ("utility", "excess_error") or results[name].attrs.get("role") == "error":
            continue
        summary = summarize(results, name)
        if not (applies := summary["n_used"] + summary["n_failed"] > 0).any():
            continue
        summary = summary[applies]
        shown = summary.head(MAX_ROWS)
        columns = {
            "mean (s.e.)": list(map(with_error, shown["mean"], shown["se"])),
            "5%": list(map(number, shown["q05"])),
            "median": list(map(number, shown["median"])),
            "95%": list(map(number, shown["q95"])),
            "left out": [f"{count:,}" for count in shown["n_failed"]],
        }
        meaning = literal(results[name].attrs.get("long_name", name))
        caption = (
            f"{literal(name)} ({meaning.removeprefix('excess: ')}): the mean over "
            f"{results.sizes['seed']:,} seeds with its Monte Carlo standard error, and quantiles."
        )
        yield labelled_table(
            f"mean-{file_name(name)}", caption, labels_of(summary), columns, summary
        )
