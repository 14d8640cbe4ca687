"""The built-in claims by id, and the judging of several claims together."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pandas as pd

from karmic_sim.base.errors import SpecificationError, blamed, unknown
from karmic_sim.base.names import unused_label
from karmic_sim.base.validation import as_list
from karmic_sim.claims.base import Claim
from karmic_sim.claims.custom import OwnClaim
from karmic_sim.claims.decisions import control_false_violations
from karmic_sim.claims.findings import Finding, verdict_table
from karmic_sim.claims.paper import bayes_rule, bounds, estimation, linearisation, rates
from karmic_sim.grid.recorded import Recorded
from karmic_sim.results.view import Results

CLAIMS: dict[str, type[Claim]] = {
    kind.id: kind
    for kind in (
        bayes_rule.BayesOptimality,
        bayes_rule.BayesThreshold,
        bayes_rule.Margin,
        rates.EstimationRate,
        estimation.PointwiseTail,
        rates.SupNormRate,
        rates.DisagreementRate,
        linearisation.ExcessLinearisation,
        rates.PlugInRate,
        rates.CurvedPlugInRate,
        linearisation.PlugInConstant,
        rates.ThresholdRate,
        rates.TwoStepRate,
        rates.TwoStepTail,
        bounds.MatchedMass,
        bounds.CharacteristicBound,
        bounds.KsBound,
        bounds.KsSqrtBound,
        bounds.ConfusionBound,
        rates.ConfusionRate,
        estimation.LogisticPosterior,
        estimation.LogisticLipschitz,
        estimation.MleNormality,
    )
}


def claim(id: str, /, **options: Any) -> Claim:
    """A built-in claim with options.

    Parameters
    ----------
    id
        Such as "plug_in_rate". An unknown one gets an error that lists them all.
    tolerance
        For a claim about a slope or a limit, the difference that is ignored; 0.05 by default.
    min_n
        For the same claims, the smallest size that is used; 256 by default.
    rules
        For the rates of the excess, the threshold rules to judge, as for a negative control.
    counterexample
        For "ks_bound", "ks_sqrt_bound" and "confusion_bound", whether to add the counterexample.

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10, claims=[km.claim("plug_in_rate", min_n=200)],
    ... )
    >>> study.judge(study.run())["claim"].unique().tolist()
    ['plug_in_rate']
    """
    if not isinstance(id, str) or id not in CLAIMS:
        raise unknown("claim", id, CLAIMS)
    accepted = [field.name for field in dataclasses.fields(CLAIMS[id])]
    for name in options:
        if name not in accepted:
            raise unknown(f"option of {id}:", name, accepted or ["none"])
    return CLAIMS[id](**options)


def read_claims(given: Any, recorded: Recorded) -> tuple[Claim, ...]:
    """A study's claims, users' own with distinct names. What those read is added to `recorded`."""
    claims: list[Claim] = []
    for item in as_list("claims", given):
        with blamed("claims"):
            found = item if isinstance(item, Claim) else claim(item)
            if isinstance(found, OwnClaim):
                found = _named(found, recorded, {*CLAIMS, *(other.id for other in claims)})
        if found in claims:
            raise SpecificationError(f"claims: {found.id!r} is repeated.")
        claims.append(found)
    return tuple(claims)


def _named(own: OwnClaim, recorded: Recorded, taken: set[str]) -> OwnClaim:
    if own.name in taken:
        raise SpecificationError(f"the name {own.name!r} is taken.")
    outcome, *others = recorded.read(own.subject)
    if others:
        names = ", ".join(it.variable for it in (outcome, *others))
        raise SpecificationError(f"a claim is about one number. Name one of: {names}.")
    changes: dict[str, Any] = {own.outcome_field: outcome}
    own = dataclasses.replace(own, **changes)
    return dataclasses.replace(own, name=unused_label(own.id, taken))


def told_apart(studies: Iterable[Iterable[Claim]]) -> Iterator[tuple[Claim, ...]]:
    """The claims of a suite's studies. Users' own share a name only if they say the same."""
    studies = [tuple(claims) for claims in studies]
    taken = {each.id for claims in studies for each in claims}
    names: dict[str, dict[str, str]] = {}

    def named(each: Claim) -> Claim:
        if not isinstance(each, OwnClaim):
            return each
        by_gist, gist = names.setdefault(each.id, {}), each.text.gist
        if gist not in by_gist:
            by_gist[gist] = unused_label(each.id, taken) if by_gist else each.id
            taken.add(by_gist[gist])
        return dataclasses.replace(each, name=by_gist[gist])

    return (tuple(map(named, claims)) for claims in studies)


def judged(
    studies: Sequence[tuple[Iterable[Claim], Results]], names: Sequence[str] = ()
) -> tuple[list[list[Finding]], pd.DataFrame]:
    """Each study's findings, after one correction for all their tests, and their table.

    With the studies' `names`, the table has a column for them.
    """
    alone = [[it for each in claims for it in each.judge(results)] for claims, results in studies]
    together = control_false_violations(list(chain(*alone)))
    dims = [dim for _, results in studies for dim in results.dims if dim != "n"]
    table = verdict_table(together, dict.fromkeys(chain(dims, *(it.cell for it in together))))
    if names:
        studies_of_rows = [name for name, own in zip(names, alone, strict=True) for _ in own]
        table.insert(0, "study", studies_of_rows)
    remaining = iter(together)
    return [list(islice(remaining, len(own))) for own in alone], table
