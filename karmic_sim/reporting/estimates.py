"""The tables of means."""

from collections.abc import Collection, Iterator

import pandas as pd
import xarray as xr

from karmic_sim.base.names import file_name
from karmic_sim.reporting.columns import format_for, numbers, with_errors
from karmic_sim.reporting.display import shown
from karmic_sim.reporting.tables import MAX_ROWS, Table, labelled_table
from karmic_sim.reporting.wording import Labels, capitalized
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


def left_out_column(counts: Collection[int]) -> dict[str, list[str]]:
    """Only where some row has left replications out."""
    return {"left out": [f"{count:,}" for count in counts]} if any(counts) else {}


def mean_tables(results: xr.Dataset) -> Iterator[Table]:
    """One for the excess, the threshold and each measure."""
    for name in simulated_names(results):
        if name in ("utility", "excess_error") or results[name].attrs.get("role") == "error":
            continue
        summary = summarize(results, name)
        if not (applies := summary["n_used"] + summary["n_failed"] > 0).any():
            continue
        summary = summary[applies]
        head = summary.head(MAX_ROWS)
        text = format_for(head[["q05", "median", "q95"]].to_numpy().ravel())
        columns = {
            "mean (s.e.)": with_errors(head["mean"], head["se"]),
            "5%": list(map(text, head["q05"])),
            "median": list(map(text, head["median"])),
            "95%": list(map(text, head["q95"])),
        }
        if "gain" in summary:
            columns["gain"] = numbers(head["gain"], 1)
        if results.attrs.get("precision"):
            columns["seeds"] = [f"{count:,}" for count in head["n_used"]]
        columns |= left_out_column(head["n_failed"])
        caption = (
            f"{capitalized(shown('variable', name))}: the mean with its Monte Carlo standard "
            "error, and quantiles."
            + " The gain is the factor by which control variates cut the mean's variance."
            * ("gain" in summary)
        )
        yield labelled_table(
            f"mean-{file_name(name)}", caption, labels_of(summary), columns, summary
        )
