"""The built-in claims by id, and the judging of several claims together."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import xarray as xr

from karmic_sim.base.errors import SpecificationError, blamed, unknown
from karmic_sim.base.items import default_label
from karmic_sim.base.validation import as_list
from karmic_sim.claims.base import Claim
from karmic_sim.claims.custom import RateClaim
from karmic_sim.claims.findings import Finding
from karmic_sim.claims.paper import bayes_rule, bounds, estimation, linearisation, rates
from karmic_sim.grid.labels import unused_label
from karmic_sim.measures.built_in import MEASURES, MeasureBase
from karmic_sim.measures.user_measure import measure
from karmic_sim.results.selection import with_all_dimensions
from karmic_sim.results.variables import RULE_VARIABLES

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
    accepted = [
        field.name
        for field in dataclasses.fields(CLAIMS[id])
        if field.name not in CLAIMS[id].unused
    ]
    for name in options:
        if name not in accepted:
            raise unknown(f"option of {id}:", name, accepted or ["none"])
    return CLAIMS[id](**options)


def read_claims(given: Any, measures: dict[str, MeasureBase]) -> tuple[Claim, ...]:
    """A study's claims, users' own with distinct names. Their functions are added to `measures`."""
    claims: list[Claim] = []
    for item in as_list("claims", given):
        with blamed("claims"):
            found = item if isinstance(item, Claim) else claim(item)
            if isinstance(found, RateClaim):
                found = _named(found, measures, {*CLAIMS, *(other.id for other in claims)})
        if found in claims:
            raise SpecificationError(f"claims: {found.id!r} is repeated.")
        claims.append(found)
    return tuple(claims)


def _named(own: RateClaim, measures: dict[str, MeasureBase], taken: set[str]) -> RateClaim:
    if own.name in taken:
        raise SpecificationError(f"the name {own.name!r} is taken.")
    if isinstance(own.measure, str):
        if own.measure not in (choices := [*RULE_VARIABLES, *MEASURES, *measures]):
            raise unknown("measure", own.measure, dict.fromkeys(choices))
    else:
        known = (label for label, other in measures.items() if other.declared is own.measure)
        label = next(known, None) or unused_label(default_label(own.measure), measures)
        measures[label] = measure(own.measure)
        own = dataclasses.replace(own, measure=label)
    return dataclasses.replace(own, name=unused_label(own.id, taken))


def judge_each(claims: Iterable[Claim], results: xr.Dataset) -> list[Finding]:
    """The findings of all the claims, before the correction for their number."""
    whole = with_all_dimensions(results)
    return [finding for each in claims for finding in each.judge(whole)]
