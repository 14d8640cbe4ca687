"""A verdict together with its evidence."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

Verdict = Literal["tight", "loose", "holds", "violated", "inconclusive"]
Found = Literal["measured", "points", "curve", "interval"]
"""What was found: markers that are joined, markers that are not, a plain line, or one in a list."""
Role = Found | Literal["predicted", "constant", "bound", "spread", "band", "mark", "note"]
"""The others guide the eye. A "constant" is an asymptote, and a "note" prints its label."""

_MOST_ROWS = 60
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
    """Points of a figure, with a label as markup."""

    label: str
    x: Any
    y: Any
    role: Role = "measured"
    low: Any = None
    high: Any = None
    """The 95% limits of y; or of x, for an "interval" or a "band"."""

    @classmethod
    def level(cls, label: str, x: np.ndarray, height: float) -> Self:
        return cls(label, x, np.full(len(x), float(height)), "bound")


@dataclass(frozen=True)
class Evidence:
    """What a finding's figure shows, with labels as markup. With no curves it is the estimate."""

    x_label: str
    y_label: str
    curves: Sequence[Curve]
    x_log: bool = True
    y_log: bool = True
    note: str = ""
    """Sentences for the caption."""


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
    along: str = ""
    """The dimension along which the estimate is a simulated slope, if it is one."""

    @property
    def reason(self) -> str:
        outside = f" Outside the assumptions: {'; '.join(self.unmet)}." if self.unmet else ""
        return self.decision.reason + outside


class Verdicts(pd.DataFrame):
    """A DataFrame that displays the verdicts, where pandas would leave out its middle columns."""

    def __repr__(self) -> str:
        return f"{self._brief().to_string(max_rows=_MOST_ROWS)}\n\n[{self._rest()}]"

    def _repr_html_(self) -> str:
        table = self._brief("reason").to_html(max_rows=_MOST_ROWS)
        return f"{table}<p>{self._rest()}</p>"

    def _brief(self, *more: str) -> pd.DataFrame:
        labels = (name for name in self if name not in TRAILING_COLUMNS)
        telling = [name for name in labels if name == "claim" or self[name].nunique() > 1]
        shown = [*telling, "verdict", "predicted", "estimate", "assumptions_met", *more]
        return pd.DataFrame(self).filter(items=shown)

    def _rest(self) -> str:
        return f"{len(self):,} rows x {len(self.columns)} columns, such as low, high and reason"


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
    return Verdicts(table.astype(dict.fromkeys(numbers, float) | others))
