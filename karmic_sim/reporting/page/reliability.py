"""What failed, and how large the numerical error is."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
import pandas as pd

from karmic_sim.base.text import counted, in_brackets, listed, literal, number, percent
from karmic_sim.claims.decisions import FINER_INTEGRALS
from karmic_sim.reporting.page.fits import CAUSES, Fits
from karmic_sim.reporting.page.sections import Section, Sentence
from karmic_sim.reporting.subject import Part
from karmic_sim.reporting.tables import Table, count_column, labelled_table
from karmic_sim.results.means import moments
from karmic_sim.results.names import cell_name, label, shown, telling
from karmic_sim.results.outcome import from_json
from karmic_sim.results.records import Status
from karmic_sim.results.rounds import scaled_summary
from karmic_sim.results.summaries import flat, summary_table
from karmic_sim.results.view import Labels, Results

_MOST_MESSAGES = 8


def reliability(heading: str, part: Part, fits: Fits) -> Section:
    results = part.results
    sentences = [_failure_count(fits, len(results.labels("estimator")))]
    sentences += [*failed_measures(fits), *_causes(fits)]
    for name in dict.fromkeys(it.variable for it in (*results.outcomes, *part.watched)):
        sentences += _numerical_error(results, name)
    sentences += _unmet_precision(results)
    tables = [_failure_table(results, fits)] if len(fits.troubled) else []
    return Section(heading, sentences, tables)


def _failure_count(fits: Fits, estimators: int) -> Sentence:
    """The count with its causes, and the estimators at fault where there are several."""
    failed, kept = fits.failed, ""
    for code in (Status.SEPARATED, Status.WARNED):
        if count := int((fits.troubled["status"] == code).sum()):
            verb = "is" if count == 1 else "are"
            kept += f" {counted(count, 'fit')} {CAUSES[code]}, and {verb} kept."
    if failed.empty:
        return Sentence("No fit failed.", f"All {fits.total:,} fits gave a result.{kept}")
    causes = failed["status"].value_counts()
    text = listed(
        f"{count:,} {CAUSES[Status(code)]}" if len(causes) > 1 else f"each {CAUSES[Status(code)]}"
        for code, count in causes.items()
    )
    if len(names := fits.estimators_at_fault) <= min(3, estimators - 1):
        text += f", all of them with {listed((label(name, 'estimator') for name in names), 'or')}"
    verb = "have no result" if Status.NOT_RUN in causes else "failed"
    return Sentence(
        f"{len(failed):,} of {fits.total:,} fits {verb}:",
        f"{text}. They are left out, so the rest may not be typical.{kept}",
        tone="inconclusive",
    )


def failed_measures(fits: Fits) -> Iterator[Sentence]:
    for (count, cause), names in fits.failed_measures.items():
        measures = listed(shown("variable", name) for name in names)
        yield Sentence(
            f"{count:,} of {fits.total:,} fits lack the {measures}:",
            f"the measure {CAUSES[cause]}. They keep their other values.",
            tone="inconclusive",
        )


def _causes(fits: Fits) -> Iterator[Sentence]:
    """The commonest warnings and errors. Messages that differ only in numbers are one cause."""
    kinds = fits.troubled["message"].str.replace(r"\d[\d.,e+-]*", "", regex=True)
    groups = sorted(fits.troubled.groupby(["status", kinds]), key=lambda item: -len(item[1]))
    for _, group in groups[:_MOST_MESSAGES]:
        code, message = group[["status", "message"]].iloc[0]
        example = ", for example" if group["message"].nunique() > 1 else ""
        lead = f"{len(group):,} {CAUSES[Status(code)]}{example}{':' if message else '.'}"
        yield Sentence(lead, literal(message), tone="quoted")
    if rest := len(groups[_MOST_MESSAGES:]):
        yield Sentence(f"{counted(rest, 'more cause')}:", "km.failures(results) has all.")


def _failure_table(results: Results, fits: Fits) -> Table:
    kinds = pd.get_dummies(fits.troubled["status"]).rename(columns=lambda code: Status(code).label)
    counts = kinds.groupby([fits.troubled[dim] for dim in fits.dims], dropna=False).sum()
    columns = [count_column(name, counts[name]) for name in counts]
    cells = [telling(results, it) for it in counts.index.to_frame(index=False).to_dict("records")]
    caption = (
        "Fits that failed, had separated classes or gave a warning, by cause. A fit that several "
        "settings share is counted in the first."
    )
    return labelled_table("failures", caption, cells, columns, flat(counts))


def _unmet_precision(results: Results) -> Iterator[Sentence]:
    """A sentence on the cells that used all their seeds, and still missed the precision."""
    if not (precision := results.data.attrs.get("precision")):
        return
    short: list[tuple[float, float, Labels]] = []
    for outcome in from_json(results.data.attrs["watched"]):
        if outcome.variable in results.variables:
            table, cells = summary_table(results, outcome, precision), results.cells(outcome)
            with np.errstate(all="ignore"):
                sizes = np.abs(scaled_summary(cells.replications, outcome).mean)
                shares = cells.replications.estimates.error / sizes
            rows = zip(shares, table["seeds_needed"], cells.labels(), strict=True)
            short += compress(rows, table["at_cap"])
    details = []
    if known := [row for row in short if row[0] < np.inf]:
        reached, _, cell = max(known, key=lambda row: row[0])
        remedy = "the error of the law's reference sample rules it out at any number of seeds"
        if np.isfinite(needed := max(row[1] for row in known)):
            remedy = f"about {needed:,.0f} seeds would meet it"
        details.append(
            f"The standard error is up to {percent(reached, 2)} of the estimate "
            f"({_place(results, cell)}), and {remedy}."
        )
    if unknown := [cell for reached, _, cell in short if not reached < np.inf]:
        details.append(
            f"No precision can be given for {counted(len(unknown), 'estimate')} of zero or "
            f"with too few values, such as that for {_place(results, unknown[0])}."
        )
    if short:
        lead = f"{counted(len(short), 'estimate')} missed the precision of {percent(precision)}."
        yield Sentence(lead, " ".join(details), tone="inconclusive")


def _numerical_error(results: Results, name: str) -> Iterator[Sentence]:
    """How large the error of integration is beside a variable: its mean, if it is positive."""
    if not results.variables.keys() >= {name, f"{name}_error"} or not results.variables[name].error:
        return
    cells, lead = results.cells(name), f"Numerical error of the {shown('variable', name)}."
    mean, error, used = moments(cells.replications.values)
    errors = np.nan_to_num(moments(results.read_at(cells, f"{name}_error"))[0])
    if not errors.any():
        if used.any():
            yield Sentence(lead, "Every value comes from a closed form or from quadrature.")
        return
    scale, beside, most = np.abs(mean), "its mean", 0.1
    if not results.variables[name].positive:
        scale, beside, most = error * np.sqrt(used), "its spread between seeds", 0.5
    shares = np.divide(errors, scale, out=np.zeros(len(errors)), where=scale > 0)
    text = f"In one replication it averages at most {number(errors.max(), 2)}"
    if shares.any():
        place = in_brackets(_place(results, cells.labels()[shares.argmax()]))
        text += f", and at most {percent(shares.max(), 2)} of {beside}{place}"
    text += "."
    if large := int((shares > most).sum()):
        text += f" It is above {most:.0%} in {counted(large, 'setting')}. {FINER_INTEGRALS}"
    yield Sentence(lead, text, tone="inconclusive" if large else "")


def _place(results: Results, cell: Labels) -> str:
    differing = (dim for dim in cell if dim == "n" or len(results.labels(dim)) > 1)
    return cell_name(telling(results, cell), differing)
