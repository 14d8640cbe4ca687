"""What failed, and how large the numerical error is."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from karmic_sim.reporting.estimates import labels_of
from karmic_sim.reporting.markup import literal
from karmic_sim.reporting.outcome import outcomes_of
from karmic_sim.reporting.tables import MAX_ROWS, Table, labelled_table
from karmic_sim.reporting.wording import Sentence, cell_name, counted, listed, number, varying
from karmic_sim.results.layout import failures
from karmic_sim.results.outcomes import Status
from karmic_sim.results.selection import simulated
from karmic_sim.results.summaries import summarize

_MOST_MESSAGES = 8
_ERROR_THAT_MATTERS = 0.1
_REMEDY = "integration_points, or give a law that has only a sampler from_uniform and confusion."


def outcomes(results: xr.Dataset) -> Sentence:
    status = results["status"].values
    status = status[status != Status.NOT_IN_DESIGN]
    counts = {code: int((status == code).sum()) for code in Status}
    lost = {code: count for code, count in counts.items() if count and code >= Status.NOT_RUN}
    warned = f" Kept with a warning: {counts[Status.WARNED]:,}." * bool(counts[Status.WARNED])
    if not lost:
        return Sentence("No failures.", f"All {status.size:,} results have a value.{warned}")
    causes = listed(f"{code.label} ({count:,})" for code, count in lost.items())
    return Sentence(
        f"{sum(lost.values()):,} of {status.size:,} results have no value:",
        f"{causes}. They are left out of every mean, and the rest may not be typical.{warned}",
        tone="inconclusive",
    )


def messages(results: xr.Dataset) -> list[Sentence]:
    """The commonest warnings and errors."""
    counts = failures(results).value_counts(["outcome", "message"])
    shown = [
        Sentence(f"{outcome}, {counted(count, 'time')}:", literal(message))
        for (outcome, message), count in counts.head(_MOST_MESSAGES).items()
    ]
    if rest := len(counts) - len(shown):
        shown.append(Sentence(f"{counted(rest, 'more message')}:", "km.failures(results) has all."))
    return shown


def failure_table(results: xr.Dataset) -> Table | None:
    order = simulated(results, "excess").dims
    status = results["status"].transpose(*order).values.reshape(-1, results.sizes["seed"])
    status = status[(status != Status.NOT_IN_DESIGN).any(axis=1)]
    ordinary = (Status.CLEAN, Status.NOT_IN_DESIGN)
    troubled = ~np.isin(status, ordinary).all(axis=1)
    if not troubled.any():
        return None
    cells = summarize(results).loc[troubled, :"n"]
    counts = {
        code.label: (status[troubled] == code).sum(axis=1)
        for code in Status
        if code not in ordinary and (status == code).any()
    }
    columns = {name: [f"{x:,}" for x in column[:MAX_ROWS]] for name, column in counts.items()}
    caption = f"Replications that did not end cleanly, of {results.sizes['seed']:,} a row."
    return labelled_table("failures", caption, labels_of(cells), columns, cells.assign(**counts))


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
