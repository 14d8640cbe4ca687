"""What a report is about."""

from dataclasses import dataclass, field

import pandas as pd
import xarray as xr

from karmic_sim.claims.base import Claim
from karmic_sim.claims.findings import Finding
from karmic_sim.grid.design import Design
from karmic_sim.reporting.display import Names


@dataclass(frozen=True)
class Part:
    """One study with its results."""

    name: str
    description: str
    results: xr.Dataset
    claims: tuple[Claim, ...]
    findings: list[Finding]
    utility_curves: xr.DataArray | None
    """V on the dimensions of `bayes_utility` and `delta`; None if the results are of other laws."""
    title: str = ""
    names: Names = field(default_factory=dict)
    design: Design | None = None
    mismatch: str = ""
    """How the results differ from what the study declares, if they do."""


@dataclass(frozen=True)
class Subject:
    """A study, which is a single part, or a suite."""

    name: str
    title: str
    description: str
    parts: tuple[Part, ...]
    verdicts: pd.DataFrame
    is_suite: bool
    source: str
    """The Python that declared it; empty if that is not known."""
    command: str
    """The command that computes these results; empty if it was run from Python."""
