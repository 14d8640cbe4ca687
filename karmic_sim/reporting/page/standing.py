"""A claim's one verdict, from all its checks."""

from collections.abc import Sequence
from typing import NamedTuple

from karmic_sim.claims.base import Flaw
from karmic_sim.claims.findings import Finding

PASSES = ("tight", "loose", "holds")
FIRM_SEEDS = 50
"""With fewer, intervals are too short to rest a conclusion on."""


class Standing(NamedTuple):
    tone: str
    """The kind of verdict: one of `TONES`."""
    words: str
    caution: str = ""
    """A sentence on why the evidence is thinner than the count of checks suggests."""


TONES = ("violated", "limited", "upheld", "provisional", "inconclusive", "untested")


def standing_of(findings: Sequence[Finding], flaw: Flaw | None, *, quick: bool) -> Standing:
    """Only the checks inside the assumptions count. Negative controls show their power."""
    inside = [found for found in findings if not found.unmet]
    passed = [found for found in inside if found.decision.verdict in PASSES]
    if broken := [found for found in inside if found.decision.verdict == "violated"]:
        return Standing("violated", "violated", _trial(broken, quick))
    if not inside:
        return Standing("untested", "untested")
    if 2 * len(passed) <= len(inside):
        return Standing(
            "inconclusive", "inconclusive", "Too few checks are decided." * bool(passed)
        )

    controls = [found.decision.verdict for found in findings if found.is_control]
    cautions = [_trial(passed, quick)]
    if controls and "violated" not in controls:
        cautions.append("Its negative control did not fail, so the test may have no power here.")
    caution = " ".join(filter(None, cautions))
    if flaw:
        return Standing("limited", f"holds for {flaw.survives_for}", caution)
    tone = "provisional" if caution else "upheld"
    return Standing(tone, tone, caution)


def _trial(findings: Sequence[Finding], quick: bool) -> str:
    """Empty unless all the findings were simulated, in a quick run or on few seeds."""
    seeds = [found.decision.seeds for found in findings]
    if not all(seeds):
        return ""
    if quick:
        return "This is a quick run, on the smallest sizes only."
    if max(seeds) < FIRM_SEEDS:
        return f"It rests on {max(seeds)} seeds, and a firm verdict needs {FIRM_SEEDS}."
    return ""


def consequence(broken: Sequence[Finding], flaw: Flaw | None) -> str:
    """What the error costs: as the theory knows it, or else as the violations show it."""
    if flaw:
        return flaw.consequence
    if any(found.quantity == "slope" for found in broken):
        return "a false rate"
    return "not known" if broken else ""
