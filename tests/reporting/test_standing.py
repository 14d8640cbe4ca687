"""A claim's one verdict."""

import pytest

from karmic_sim.claims.base import Flaw
from karmic_sim.claims.findings import Decision, Finding
from karmic_sim.reporting.page.standing import consequence, standing_of


def checks(*verdicts, seeds=300, **rest):
    return [Finding("c", "", {}, "slope", Decision(v, "", seeds=seeds), **rest) for v in verdicts]


def control(verdict):
    return checks(verdict, unmet=("the rule is not oracle",), is_control=True)


@pytest.mark.parametrize(
    ("findings", "words"),
    [
        (checks("tight", "loose", "inconclusive"), "upheld"),
        (checks("tight", *["inconclusive"] * 16), "inconclusive"),
        (checks("tight", "tight", "violated"), "violated"),
        (checks("tight") + checks("violated", unmet=("unbounded",)), "upheld"),
        (checks("tight", unmet=("unbounded",)), "untested"),
        (checks("tight", seeds=20), "provisional"),
        (checks("holds", seeds=0), "upheld"),
        (checks("tight") + control("violated"), "upheld"),
        (checks("tight") + control("inconclusive"), "provisional"),
    ],
)
def test_a_claim_is_upheld_only_on_firm_evidence(findings, words):
    assert standing_of(findings, None, quick=False).words == words


def test_a_quick_run_upholds_only_what_needs_no_sampling():
    assert "quick run" in standing_of(checks("tight"), None, quick=True).caution
    assert standing_of(checks("holds", seeds=0), None, quick=True).words == "upheld"


def test_a_lemma_that_is_false_in_general_is_never_upheld():
    flaw = Flaw("a gap in a proof", "these estimators")
    assert standing_of(checks("holds"), flaw, quick=False).words == "holds for these estimators"
    assert consequence([], flaw) == "a gap in a proof"
    assert consequence(checks("violated"), None) == "a false rate"
