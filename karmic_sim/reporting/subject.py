"""What a report is about."""

from dataclasses import dataclass, field

import xarray as xr

from karmic_sim.claims.base import Claim
from karmic_sim.results.names import Names
from karmic_sim.results.outcome import Outcome
from karmic_sim.results.view import Results


@dataclass(frozen=True)
class Part:
    """One study with its results."""

    results: Results
    data: xr.Dataset
    """The results as they were given."""
    name: str = ""
    title: str = ""
    description: str = ""
    claims: tuple[Claim, ...] = ()
    names: Names = field(default_factory=dict)
    utility_curves: xr.DataArray | None = None
    """V on the dimensions of `bayes_utility` and `delta`; None if the laws are not at hand."""
    mismatch: str = ""
    """How the results differ from what the study declares, if they do."""

    @property
    def claim_names(self) -> dict[str, str]:
        return {claim.id: claim.text.short_name for claim in self.claims}

    @property
    def watched(self) -> list[Outcome]:
        """What its claims read."""
        return [outcome for claim in self.claims for outcome in claim.watched]


@dataclass(frozen=True)
class Subject:
    """A study, which is a single part, or a suite."""

    name: str
    title: str
    description: str
    parts: tuple[Part, ...]
    is_suite: bool
    source: str
    """The Python that declared it; empty if that is not known."""
    command: str
    """The command that computes these results; empty if it was run from Python."""
