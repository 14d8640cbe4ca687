"""A report's findings, as the few lines that end a run."""

import textwrap
from collections.abc import Iterator

from karmic_sim.reporting.markup import to_plain
from karmic_sim.reporting.page.contents import Contents
from karmic_sim.reporting.page.opening import MOST_ROWS
from karmic_sim.results.records import Status

_WIDTH = 88
_MOST_NOTES = 2


def findings(contents: Contents) -> str:
    opening = contents.opening
    notes = [f"{alert.lead} {alert.text}" for alert in opening.alerts]
    blocks = [
        _wrapped(opening.conclusion),
        "\n".join(_verdicts(contents)),
        "\n".join([*map(_wrapped, [contents.counts, *notes]), *_errors(contents)]),
        "\n".join(map(_wrapped, _undecided(contents))),
    ]
    return "\n\n".join(filter(None, blocks))


def _wrapped(text: str) -> str:
    return textwrap.fill(to_plain(text), _WIDTH, break_on_hyphens=False).replace("\u00a0", " ")


def _verdicts(contents: Contents) -> Iterator[str]:
    """The most important claims, by the ids with which a study names them."""
    lemmas = contents.lemmas[:MOST_ROWS]
    names = [
        it.claim.id if it.text.is_own else f"{it.claim.id} ({it.text.source})" for it in lemmas
    ]
    for name, lemma in zip(names, lemmas, strict=True):
        yield f"  {name:<{max(map(len, names))}}  {lemma.overall.words}"
    if rest := len(contents.lemmas) - len(lemmas):
        yield f"  and {rest} more"


def _errors(contents: Contents) -> list[str]:
    """The first error of each estimator."""
    firsts: dict[str, str] = {}
    for fits in (study.fits for study in contents.studies):
        errors = fits.failed[fits.failed["status"] >= Status.EXCEPTION]
        firsts = errors.groupby("estimator", sort=False)["message"].first().to_dict() | firsts
    return [f"  {label}: {message}" for label, message in firsts.items()][:MOST_ROWS]


def _undecided(contents: Contents) -> Iterator[str]:
    """What would settle the checks that are inconclusive, and bear on a verdict."""
    verdicts = contents.verdicts
    undecided = verdicts[(verdicts["verdict"] == "inconclusive") & verdicts["assumptions_met"]]
    if len(needed := undecided["seeds_needed"].dropna()):
        yield f"{len(needed)} inconclusive for want of seeds, typically {needed.median():,.0f}."
    reasons = undecided.loc[undecided["seeds_needed"].isna(), "reason"].value_counts()
    for reason, count in reasons.head(_MOST_NOTES).items():
        yield f"{count} inconclusive: {reason}"
