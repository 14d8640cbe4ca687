"""What a simulation tells an estimator or a threshold rule about the law, through `bind`."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Truth:
    """Plain facts of one law and one metric. Numbers are NaN where they are not known."""

    columns: tuple[str, ...]
    """The names of the features."""
    relevant: tuple[str, ...]
    """The features on which η depends; all of them unless the law says otherwise."""
    link: str | None = None
    """The link under which η is linear in the features, with an intercept, if there is one."""
    smoothness: float = math.nan
    """The Hölder exponent β of η; infinite for an analytic η."""
    strong_density: float = math.nan
    """1 if X has a density bounded above and below on a compact support."""
    margin_exponent: float = math.nan
    positive_rate: float = math.nan
    bayes_threshold: float = math.nan
    bayes_utility: float = math.nan
