"""What failed, and how large the numerical error is."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from karmic_sim.reporting.estimates import labels_of
from karmic_sim.reporting.markup import literal
from karmic_sim.reporting.outcome import outcomes_of
from karmic_sim.reporting.page.fits import Fits
from karmic_sim.reporting.tables import MAX_ROWS, Table, labelled_table
from karmic_sim.reporting.wording import (
    Sentence,
    cell_name,
    counted,
    label,
    listed,
    number,
    varying,
)
from karmic_sim.results.records import Status
from karmic_sim.results.summaries import at_the_cap, summarize

_MOST_MESSAGES = 8
_CAUSES = {
    Status.SEPARATED: "had separated classes",
    Status.WARNED: "gave a warning",
    Status.NOT_RUN: "did not run",
    Status.ONE_CLASS: "had only one class",
    Status.SEPARATION: "had separated classes and were stored without a value",
    Status.EXCEPTION: "raised an error",
    Status.KILLED: "crashed",
    Status.TIMED_OUT: "ran out of time",
}
_ERROR_THAT_MATTERS = 0.1
_REMEDY = "integration_points, or give a law that has only a sampler from_uniform and confusion."


def failure_count(fits: Fits, estimators: int) -> Sentence:
    """With the causes, and with the estimators at fault where there are several."""
    failed, kept = fits.failed, ""
    for code in (Status.SEPARATED, Status.WARNED):
        if count := int((fits.troubled["status"] == code).sum()):
            verb = "is" if count == 1 else "are"
            kept += f" {counted(count, 'fit')} {_CAUSES[code]}, and {verb} kept."
    if failed.empty:
        return Sentence("No failures.", f"All {fits.total:,} fits gave a result.{kept}")
    causes = failed["status"].value_counts()
    text = listed(f"{count:,} {_CAUSES[Status(code)]}" for code, count in causes.items())
    text = text if len(causes) > 1 else "each " + text.partition(" ")[2]
    if len(names := failed["estimator"].unique()) <= min(3, estimators - 1):
        text += f", all of them with {listed((label(name, 'estimator') for name in names), 'or')}"
    verb = "have no result" if Status.NOT_RUN in causes else "failed"
    return Sentence(
        f"{len(failed):,} of {fits.total:,} fits {verb}:",
        f"{text}. They are left out, so the rest may not be typical.{kept}",
        tone="inconclusive",
    )


def causes(fits: Fits) -> Iterator[Sentence]:
    """The commonest warnings and errors. Messages that differ only in numbers are one cause."""
    kinds = fits.troubled["message"].str.replace(r"\d[\d.,e+-]*", "", regex=True)
    groups = sorted(fits.troubled.groupby(["status", kinds]), key=lambda item: -len(item[1]))
    for _, group in groups[:_MOST_MESSAGES]:
        code, message = group[["status", "message"]].iloc[0]
        example = ", for example" * (group["message"].nunique() > 1)
        lead = f"{len(group):,} {_CAUSES[Status(code)]}{example}{':' if message else '.'}"
        yield Sentence(lead, literal(message), tone="quoted")
    if rest := len(groups[_MOST_MESSAGES:]):
        yield Sentence(f"{counted(rest, 'more cause')}:", "km.failures(results) has all.")


def failure_table(fits: Fits) -> Table | None:
    if fits.troubled.empty:
        return None
    dims = [dim for dim in fits.dims if dim != "n"] + ["n"]
    kinds = pd.get_dummies(fits.troubled["status"]).rename(columns=lambda code: Status(code).label)
    counts = kinds.groupby([fits.troubled[dim] for dim in dims], sort=False).sum()
    columns = {name: [f"{x:,}" for x in counts[name][:MAX_ROWS]] for name in counts}
    cells = labels_of(counts.index.to_frame(index=False))
    caption = "Fits that failed, had separated classes or gave a warning, by cause."
    return labelled_table("failures", caption, cells, columns, counts.reset_index())


def unmet_precision(results: xr.Dataset) -> Iterator[Sentence]:
    """Of the cells that used all their seeds, and missed the precision that was asked for."""
    if not results.attrs.get("precision") or (short := at_the_cap(results)).empty:
        return

    def place(rows: pd.DataFrame) -> str:
        cell = {dim: at for dim, at in labels_of(rows)[0].items() if pd.notna(at)}
        return cell_name(cell, [dim for dim in cell if dim == "n" or results.sizes.get(dim, 0) > 1])

    details, has_share = [], short["reached"] < np.inf
    if len(rows := short[has_share].sort_values("reached", ascending=False)):
        if np.isfinite(needed := rows["seeds_needed"].max()):
            remedy = f"about {needed:,.0f} seeds would meet it"
        else:
            remedy = "the error of the law's reference sample rules it out at any number of seeds"
        details.append(
            f"The standard error is up to {number(100 * rows['reached'].max(), 2)}% of the mean "
            f"({place(rows)}), and {remedy}."
        )
    if len(rows := short[~has_share]):
        details.append(
            f"No precision can be given for {counted(len(rows), 'mean')} of zero or with too few "
            f"values ({'such as ' * (len(rows) > 1)}{place(rows)})."
        )
    yield Sentence(
        f"{counted(len(short), 'mean')} missed the precision of "
        f"{100 * results.attrs['precision']:g}%.",
        " ".join(details),
        tone="inconclusive",
    )


def numerical_errors(results: xr.Dataset, has_claims: bool) -> Iterator[Sentence]:
    """A sentence for the excess, if the page is about it, and one for the other outcomes."""
    chosen = outcomes_of(results)
    if has_claims or any(outcome.is_excess for outcome in chosen):
        yield _error_of_excess(results)
    largest, coarse = [], []
    for outcome in chosen:
        name = f"{outcome.name}_error"
        if name in results and results[name].attrs.get("role") == "error":
            error, spread = summarize(results, name)["mean"], summarize(results, outcome.name)["sd"]
            largest.append(f"{number(error.max(), 2)} for the {outcome.words}")
            coarse += [outcome.words] * bool(((error > spread / 2) & (spread > 0)).any())
    if largest:
        text = f"The integration's error in one replication averages at most {listed(largest)}."
        if coarse:
            text += f" For the {listed(coarse)} it is in places over half of the spread between "
            text += "seeds: raise integration_points."
        yield Sentence("Numerical error of the outcomes.", text, tone="inconclusive" * bool(coarse))


def _error_of_excess(results: xr.Dataset) -> Sentence:
    excess = summarize(results)
    error = summarize(results, "excess_error")["mean"].fillna(0).to_numpy()
    lead = "Numerical error."
    if not excess["n_used"].any():
        return Sentence(lead, "There is no value of the excess.")
    if not error.any():
        return Sentence(lead, "Every excess comes from a closed form or from quadrature.")
    shares = error / np.maximum(excess["mean"].abs().fillna(np.inf).to_numpy(), 1e-300)
    cells, worst = labels_of(excess), int(shares.argmax())
    place = cell_name(cells[worst], varying(cells))
    percent = number(100 * shares[worst], 2)
    text = (
        f"The integration's error in one replication averages at most {percent}"
        f"% of the mean excess{f' ({place})' * bool(place)}."
    )
    if not (large := int((shares > _ERROR_THAT_MATTERS).sum())):
        return Sentence(lead, text)
    advice = f" It is above {_ERROR_THAT_MATTERS:.0%} in {counted(large, 'setting')}: raise "
    return Sentence(lead, text + advice + _REMEDY, tone="inconclusive")
