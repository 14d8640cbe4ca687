"""A claim's one verdict."""

import pytest

from karmic_sim.claims.base import Flaw
from karmic_sim.claims.findings import Decision, Finding
from karmic_sim.claims.overall import overall_verdict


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
    assert overall_verdict(findings, None, quick=False).words == words


def test_a_quick_run_upholds_only_what_needs_no_sampling():
    assert "quick run" in overall_verdict(checks("tight"), None, quick=True).caution
    assert overall_verdict(checks("holds", seeds=0), None, quick=True).words == "upheld"


def test_a_lemma_that_is_false_in_general_is_never_upheld():
    flaw = Flaw("it is false", "these estimators")
    assert overall_verdict(checks("holds"), flaw, quick=False).words == "holds for these estimators"
