"""A verdict together with its evidence."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

Verdict = Literal["tight", "loose", "holds", "violated", "inconclusive"]

LEADING_COLUMNS = ("claim", "case")
TRAILING_COLUMNS = (
    "predicted",
    "estimate",
    "low",
    "high",
    "verdict",
    "assumptions_met",
    "reason",
    "n_failed",
    "n_separated",
    "seeds_needed",
    "band_low",
    "band_high",
)


@dataclass(frozen=True)
class Decision:
    """An estimate with its 95% limits, or its numerical error, and what it says of a prediction."""

    verdict: Verdict
    reason: str
    predicted: float = math.nan
    estimate: float = math.nan
    low: float = math.nan
    high: float = math.nan
    n_failed: int = 0
    seeds_needed: float = math.nan
    band: tuple[float, float] = (math.nan, math.nan)
    """The values that agree with the prediction."""
    p_value: float = math.nan
    """Two-sided, against the nearest edge of the band; NaN for a check that draws nothing."""
    seeds: int = 0
    n_separated: int = 0
    """Replications whose classes were separated. They are kept."""


@dataclass(frozen=True)
class Curve:
    """Points of a figure. `measured` ones may have 95% limits; the others come from the theory."""

    label: str
    x: np.ndarray
    y: np.ndarray
    role: Literal["measured", "predicted", "constant", "bound"] = "measured"
    low: np.ndarray | None = None
    high: np.ndarray | None = None


@dataclass(frozen=True)
class Evidence:
    """What a figure of the finding shows. Labels may hold TeX between dollar signs."""

    x_label: str
    y_label: str
    curves: tuple[Curve, ...]
    x_log: bool = True
    y_log: bool = True


@dataclass(frozen=True)
class Finding:
    claim: str
    case: str
    cell: dict[str, Any]
    """The labels on the dimensions that apply."""
    quantity: str
    """What `decision.estimate` is; "slope" for a rate in n."""
    decision: Decision
    unmet: tuple[str, ...] = ()
    """The claim's assumptions that this cell does not meet, or is not known to."""
    evidence: Evidence | None = field(default=None, compare=False)
    is_control: bool = False
    """Whether it is a negative control: a rule that the claim does not cover, held to its rate."""

    @property
    def reason(self) -> str:
        outside = f" Outside the assumptions: {'; '.join(self.unmet)}." if self.unmet else ""
        return self.decision.reason + outside


def verdict_table(findings: Iterable[Finding], dimensions: Iterable[str]) -> pd.DataFrame:
    """One row a finding. A dimension that does not apply is null."""
    rows = [
        {name: getattr(finding.decision, name, None) for name in TRAILING_COLUMNS}
        | finding.cell
        | {
            "claim": finding.claim,
            "case": finding.case,
            "assumptions_met": not finding.unmet,
            "reason": finding.reason,
            "band_low": finding.decision.band[0],
            "band_high": finding.decision.band[1],
        }
        for finding in findings
    ]
    table = pd.DataFrame(rows, columns=[*LEADING_COLUMNS, *dimensions, *TRAILING_COLUMNS])
    numbers = ("predicted", "estimate", "low", "high", "seeds_needed", "band_low", "band_high")
    others = {"assumptions_met": bool, "n_failed": int, "n_separated": int}
    return table.astype(dict.fromkeys(numbers, float) | others)
