"""What a claim is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from karmic_sim.base.validation import number_between, whole_number
from karmic_sim.claims.decisions import MIN_N, TOLERANCE
from karmic_sim.claims.findings import Decision, Evidence, Finding
from karmic_sim.claims.paper.assumptions import FIXED_PROBLEM, UNCONSTRAINED, Assumption, unmet
from karmic_sim.claims.view import CellView
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.settings import Setting, Settings
from karmic_sim.results.outcome import Outcome
from karmic_sim.results.view import Results


@dataclass(frozen=True)
class Flaw:
    """What is known, by a counterexample, to be wrong with a claim in general."""

    what: str
    """What is wrong and what follows from that, as a clause."""
    survives_for: str
    """What a study that meets no violation has shown it for, such as "these estimators"."""


@dataclass(frozen=True)
class Text:
    """A claim in words, as markup."""

    title: str
    statement: str
    gist: str
    """What it says, as a clause. A built-in claim's has no symbols."""
    source: str
    """Its short name, such as "Lemma 5.2"."""
    remark: str = ""
    """What to know beyond the verdicts, such as what is true in the claim's place."""
    flaw: Flaw | None = None
    is_own: bool = False
    """Whether it is a user's."""
    is_new: bool = False
    """Whether it is this package's result, and not the paper's."""

    @property
    def short_name(self) -> str:
        """Such as "Lemma 5.2"."""
        if self.is_own:
            return self.title
        return f"{self.source} (new)" if self.is_new else self.source


@dataclass(frozen=True, kw_only=True)
class Claim(ABC):
    """A statement that results can contradict. Its fields are its options."""

    id: ClassVar[str] = ""
    text: ClassVar[Text]
    assumptions: ClassVar[tuple[Assumption, ...]] = ()
    measures: ClassVar[tuple[str, ...]] = ()
    lemmas: ClassVar[dict[str, tuple[str, str]]] = {}
    """Where it gathers several lemmas, the source and the gist of each case."""

    @property
    def watched(self) -> list[Outcome]:
        """What must reach the study's precision."""
        names = (*self.measures, "excess") if self.needed_rules else self.measures
        return list(map(Outcome, names))

    @property
    def needed_rules(self) -> tuple[Any, ...]:
        return ()

    @property
    def reads_metric(self) -> bool:
        return True

    def on(self, plan: Plan) -> Self:
        """The claim as it is judged in a study, unless it cannot be."""
        return self

    def curves(self, settings: Settings) -> dict[str, xr.Variable]:
        """What the claim computes by quadrature, for `run` to put in the results."""
        return {}

    @abstractmethod
    def judge(self, results: Results) -> Iterator[Finding]:
        """The findings, from the results alone."""

    def assumed(self, case: str) -> list[Assumption]:
        """The assumptions of one case, with those that the paper makes throughout."""
        general = [UNCONSTRAINED, FIXED_PROBLEM] if case == "simulated" else [UNCONSTRAINED]
        return [*self.assumptions, *general]

    def finding(
        self,
        cell: CellView,
        case: str,
        quantity: str,
        decision: Decision,
        evidence: Evidence | None,
    ) -> Finding:
        lacks = tuple(unmet(self.assumed(case), cell))
        along = cell.along if case == "simulated" and quantity.startswith("slope") else ""
        return Finding(self.id, case, cell.labels, quantity, decision, lacks, evidence, along=along)

    def over_settings(
        self,
        settings: Settings,
        compute: Callable[[Setting], dict[str, Any]],
        long_names: dict[str, str],
    ) -> dict[str, xr.Variable]:
        """Variables `<claim>__<name>` over the laws and metrics, of numbers or of curves."""
        computed = settings.map(compute).ravel()
        variables = {}
        for name, long_name in long_names.items():
            values = np.array([found[name] for found in computed], dtype=float)
            dims = (*settings.dims, *[self.own("point")] * (values.ndim - 1))
            values = values.reshape(*settings.shape, *values.shape[1:])
            variables[self.own(name)] = xr.Variable(dims, values, {"long_name": long_name})
        return variables

    def along_points(self, **curves: tuple[str, Any]) -> dict[str, xr.Variable]:
        """The same for curves, given with their long names, that depend on none of the laws."""
        return {
            self.own(name): xr.Variable(self.own("point"), values, {"long_name": long_name})
            for name, (long_name, values) in curves.items()
        }

    def own(self, name: str) -> str:
        return f"{self.id}__{name}"

    def stored(self, cell: CellView, *names: str) -> list[np.ndarray]:
        """The claim's curves at a cell."""
        return [cell.values(self.own(name), self.own("point")) for name in names]


@dataclass(frozen=True, kw_only=True)
class LimitClaim(Claim):
    """A claim about large n, which has a tolerance and a least size."""

    tolerance: float = TOLERANCE
    min_n: int = MIN_N

    def __post_init__(self) -> None:
        number_between("tolerance", self.tolerance, 0)
        whole_number("min_n", self.min_n, least=0)
