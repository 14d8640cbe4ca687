"""A claim's one verdict, from all its checks."""

from collections.abc import Sequence
from typing import NamedTuple

from karmic_sim.claims.base import Flaw
from karmic_sim.claims.findings import Finding

PASSES = ("tight", "loose", "holds")
KINDS = ("violated", "limited", "upheld", "provisional", "inconclusive", "untested")
FIRM_SEEDS = 50
"""With fewer, intervals are too short to rest a conclusion on."""


class Overall(NamedTuple):
    kind: str
    """One of `KINDS`. A claim that is false in general, and passes its checks, is "limited"."""
    words: str
    caution: str = ""
    """A sentence on why the evidence is thinner than the count of checks suggests."""


def overall_verdict(findings: Sequence[Finding], flaw: Flaw | None, *, quick: bool) -> Overall:
    """Only the checks inside the assumptions count. Negative controls show their power."""
    inside = [found for found in findings if not found.unmet]
    passed = [found for found in inside if found.decision.verdict in PASSES]
    if broken := [found for found in inside if found.decision.verdict == "violated"]:
        return Overall("violated", "violated", _thinness(broken, quick))
    if not inside:
        return Overall("untested", "untested")
    if 2 * len(passed) <= len(inside):
        caution = "Too few checks are decided." if passed else ""
        return Overall("inconclusive", "inconclusive", caution)

    controls = [found.decision.verdict for found in findings if found.is_control]
    cautions = [_thinness(passed, quick)]
    if controls and "violated" not in controls:
        cautions.append("Its negative control did not fail, so the test may have no power here.")
    caution = " ".join(filter(None, cautions))
    if flaw:
        return Overall("limited", f"holds for {flaw.survives_for}", caution)
    kind = "provisional" if caution else "upheld"
    return Overall(kind, kind, caution)


def _thinness(findings: Sequence[Finding], quick: bool) -> str:
    """Empty unless all the findings were simulated, in a quick run or on few seeds."""
    seeds = [found.decision.seeds for found in findings]
    if not all(seeds):
        return ""
    if quick:
        return "This is a quick run, on the smallest sizes only."
    if max(seeds) < FIRM_SEEDS:
        return f"It rests on {max(seeds)} seeds, and a firm verdict needs {FIRM_SEEDS}."
    return ""
