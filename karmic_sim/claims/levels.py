"""Users' claims on the level of an outcome: it meets a bound, or one choice beats another."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.text import number, percent
from karmic_sim.base.validation import number_between
from karmic_sim.claims.base import Text
from karmic_sim.claims.custom import OwnClaim
from karmic_sim.claims.decisions import FAMILY_LEVEL, MIN_SEEDS, seeds_to_settle
from karmic_sim.claims.findings import Decision, Evidence, Finding
from karmic_sim.results.names import cell_name
from karmic_sim.results.outcome import SHARE, Outcome
from karmic_sim.results.records import Status
from karmic_sim.results.replications import MOST_MISSING, Estimates, p_value
from karmic_sim.results.selection import position
from karmic_sim.results.variables import OWN
from karmic_sim.results.view import Cells, Labels, Results


@dataclass(frozen=True, kw_only=True)
class _LevelClaim(OwnClaim):
    """A claim that an estimate lies in a band. It is checked in each cell, and at each size."""

    where: Mapping[str, Any] = field(default_factory=dict)

    def check(self) -> None:
        self._declared("where", self.where)

    @property
    def scope(self) -> str:
        return cell_name(self._declared("where", self.where))

    def _declared(self, what: str, labels: Any) -> Labels:
        """The labels as the study spells them."""
        if not isinstance(labels, Mapping):
            raise SpecificationError(f"{what} is a dict of dimension → label, not {labels!r}.")
        dims = self.dims
        for dim in labels.keys() - dims.keys():
            raise unknown(f"dimension of {self.subject.variable}:", dim, dims)
        return {dim: dims[dim][position(dims[dim], dim, label)] for dim, label in labels.items()}

    def _cells(self, results: Results, outcome: Outcome, labels: Labels) -> Cells:
        """The cells that have these labels and those of `where`. A selection may lack them."""
        cells = results.cells(outcome)
        kept = cells.replications.planned.any(axis=-1)
        for dim, label in (self._declared("where", self.where) | labels).items():
            kept = kept & (cells.index.get_level_values(dim) == label)
        return cells[np.flatnonzero(kept)]

    def _findings(
        self,
        cells: list[Labels],
        quantity: str,
        found: Estimates,
        band: tuple[float, float],
        p_values: np.ndarray,
        planned: np.ndarray,
        status: np.ndarray,
    ) -> Iterator[Finding]:
        evidence = Evidence("", quantity, (), y_log=False)
        for row, cell in enumerate(cells):
            value, _, low, high, used = (float(column[row]) for column in found[:5])
            edge = min(filter(math.isfinite, band), key=lambda edge: abs(edge - value))
            seeds = int(planned[row].sum())
            separated = int((status[row][planned[row]] == Status.SEPARATED).sum())
            decision = Decision("inconclusive", "", edge, value, low, high, band=band, seeds=seeds)
            decision = replace(decision, n_failed=seeds - int(used), n_separated=separated)
            decision = _decided(decision, p_values[row])
            yield Finding(self.id, "simulated", cell, quantity, decision, evidence=evidence)


def _decided(found: Decision, p: float) -> Decision:
    """`p` is two-sided, against the nearer edge of the band."""
    (least, most), edge = found.band, found.predicted
    if found.n_failed > MOST_MISSING * found.seeds:
        lacking = f"{percent(found.n_failed / found.seeds, 2)} of the replications have no value"
        unstated: dict[str, Any] = dict.fromkeys(("estimate", "low", "high"), math.nan)
        return replace(found, reason=f"{lacking}, and the rest may not be typical.", **unstated)
    if (used := found.seeds - found.n_failed) < MIN_SEEDS:
        return replace(found, reason=f"Too few seeds: {used}, and a verdict needs {MIN_SEEDS}.")
    is_inside = least <= found.estimate <= most
    found = replace(found, p_value=1.0 if is_inside else float(p))
    if least <= found.low and found.high <= most and (p <= FAMILY_LEVEL or found.low == found.high):
        return replace(
            found, verdict="holds", reason=f"Both limits are on the right side of {edge:g}."
        )
    if (found.high < least or found.low > most) and p <= FAMILY_LEVEL:
        return replace(
            found, verdict="violated", reason=f"Both limits are on the wrong side of {edge:g}."
        )
    margin = (found.high - found.low) / 2
    if not math.isfinite(margin + found.estimate):
        return replace(found, reason="There are too few seeds for limits on both sides.")
    needed = seeds_to_settle(found.seeds, margin, found.estimate - edge)
    return replace(found, reason=f"The estimate is not clearly off {edge:g}.", seeds_needed=needed)


@dataclass(frozen=True)
class BoundClaim(_LevelClaim):
    """An outcome's summary is at least, or at most, some value. It is checked at every size.

    Parameters
    ----------
    outcome
        The name of a variable, a function of one replication, or an `Outcome`.
    at_least, at_most
        One bound, or both.
    where
        A dict of dimension → label, to check only those cells.
    name
        By default the variable's, followed by "_bound".

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     outcomes=["auc"], n=[200], seeds=10, claims=[km.BoundClaim("brier", at_most=0.2)],
    ... )
    >>> study.judge(study.run())["verdict"].tolist()
    ['holds']
    """

    suffix = "bound"

    outcome: Any
    _: KW_ONLY
    at_least: float | None = None
    at_most: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.at_least is None and self.at_most is None:
            raise SpecificationError("a BoundClaim needs at_least or at_most.")
        for name in ("at_least", "at_most"):
            if (bound := getattr(self, name)) is not None:
                number_between(name, bound, -math.inf)
                if self.subject.within is not None and not 0 <= bound <= 1:
                    raise SpecificationError(f"{name}={bound:g} is no share: give one from 0 to 1.")
        if self._band[0] >= self._band[1]:
            raise SpecificationError("at_least must be below at_most.")

    @property
    def _band(self) -> tuple[float, float]:
        least = -math.inf if self.at_least is None else self.at_least
        return float(least), math.inf if self.at_most is None else float(self.at_most)

    @property
    def text(self) -> Text:  # type: ignore[override]
        ends = zip(("at least", "at most"), self._band, strict=True)
        bounds = " and ".join(f"{side} {number(at, 6)}" for side, at in ends if math.isfinite(at))
        return self.says(f"the {self.quantity} is {bounds}")

    def judge(self, results: Results) -> Iterator[Finding]:
        cells = self._cells(results, self.subject, {})
        own, (least, most) = cells.replications, self._band
        found = own.estimates
        if own.about.summary == SHARE:  # A replication without a value could count either way.
            kept = found.used / own.planned.sum(axis=-1)
            found = found._replace(low=found.low * kept, high=found.high * kept + (1 - kept))
        is_low = np.abs(found.value - least) <= np.abs(found.value - most)
        edges = [edge for edge in (least, most) if math.isfinite(edge)]
        p_values = np.where(is_low, own.against_value(edges[0])[1], own.against_value(edges[-1])[1])
        labels = cells.labels()
        return self._findings(
            labels, self.quantity, found, self._band, p_values, own.planned, own.status
        )


@dataclass(frozen=True)
class BeatsClaim(_LevelClaim):
    """One choice is better than another. It is paired by seed, and checked in every other setting.

    Parameters
    ----------
    better, worse
        Each a dict of dimension → label, such as `{"split": 0.8}`.
    outcome
        One that says which way is better, or has a target that its summary should be near.
    by
        The least lead, in the outcome's units. A negative one claims to be at most so far behind.
    where
        A dict of dimension → label, to check only those settings.
    name
        By default the variable's, followed by "_lead".

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200], seeds=10, threshold_rules=[0.5, 0.9],
    ...     claims=[km.BeatsClaim({"threshold_rule": 0.5}, {"threshold_rule": 0.9})],
    ... )
    >>> study.judge(study.run())["verdict"].tolist()
    ['holds']
    """

    suffix = "lead"

    better: Mapping[str, Any]
    worse: Mapping[str, Any]
    _: KW_ONLY
    outcome: Any = "excess"
    by: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        number_between("by", self.by, -math.inf)

    @property
    def _outcome(self) -> Outcome:
        return self.subject.with_truth_of(self.declared_variable)

    @property
    def _sides(self) -> list[Labels]:
        """A method has its own rule, so its side needs to name none."""
        sides = [self._declared(name, getattr(self, name)) for name in ("better", "worse")]
        if "threshold_rule" in self.dims:
            for side in sides:
                if side.get("estimator") in self._plan.design.methods:
                    side["threshold_rule"] = OWN
        return sides

    @property
    def text(self) -> Text:  # type: ignore[override]
        better, worse = (cell_name(self._declared("", side)) for side in (self.better, self.worse))
        if self.by < 0:
            lead = f"is at most {number(-self.by, 6)} behind {worse}"
        else:
            lead = f"beats {worse}" + (f" by at least {number(self.by, 6)}" if self.by else "")
        return self.says(f"{better} {lead} in the {self.quantity}")

    def check(self) -> None:
        super().check()
        better, worse = self._sides
        if (better.keys() ^ worse.keys()) - {"threshold_rule"} or not better or better == worse:
            raise SpecificationError("give two different choices, on the same dimensions.")
        if "n" in better:
            raise SpecificationError("each n has its own samples, so sizes cannot be paired.")
        about = self._outcome.about(self.declared_variable)
        if about.better is None and about.target is None:
            raise SpecificationError(
                f"it is not known which values of {about.name!r} are better. Give the measure the "
                "attribute better = 'lower' or 'higher', or a target."
            )

    def judge(self, results: Results) -> Iterator[Finding]:
        sides = self._sides
        ours, theirs = (self._cells(results, self._outcome, side) for side in sides)
        common = [dim for dim in ours.positions if dim not in (*sides[0], *sides[1])]
        by_setting: dict[tuple[Any, ...], list[int]] = {}
        for row, cell in enumerate(their_labels := theirs.labels()):
            by_setting.setdefault(tuple(cell[dim] for dim in common), []).append(row)
        rows, others, settings = [], [], []
        for row, cell in enumerate(ours.labels()):
            for other in by_setting.get(tuple(cell[dim] for dim in common), []):
                rows.append(row)
                others.append(other)
                both = zip((cell, their_labels[other]), sides, strict=True)
                settings.append({d: at[d] for at, side in both for d in at if d not in side})
        one = ours.replications[np.array(rows, int)]
        two = theirs.replications[np.array(others, int)]
        lead, statistic = one.lead_over(two, self.by)
        quantity, band = f"lead in the {self.quantity}", (float(self.by), math.inf)
        planned, status = one.planned & two.planned, np.minimum(one.status, two.status)
        p_values = p_value(statistic, lead.used)
        return self._findings(settings, quantity, lead, band, p_values, planned, status)
