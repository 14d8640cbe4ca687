"""One cell of the results, with its labels and facts."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.base.errors import SpecificationError
from karmic_sim.claims.log_means import LogMeans
from karmic_sim.classifiers.rules import threshold_rule
from karmic_sim.grid.skeleton import rule_key
from karmic_sim.results.means import moments
from karmic_sim.results.outcome import Outcome, as_outcome
from karmic_sim.results.records import Status
from karmic_sim.results.replications import Replications
from karmic_sim.results.variables import EstimatorFacts, LawFacts
from karmic_sim.results.view import Results

_FAILED_ON_ITS_DATA = (Status.ONE_CLASS, Status.SEPARATION, Status.EXCEPTION)
_AT_THE_BOUNDARY = ("excess", "disagreement", "confusion_shift")
"""The variables that are integrated on the same points as the excess, and share its error."""


class CellView:
    """A position on some of the dimensions. It gives facts, and values by size and seed."""

    def __init__(self, results: Results, position: dict[str, int], along: str = "n") -> None:
        self.results, self.position, self.along = results, position, along
        self.labels = {dim: results.labels(dim)[at] for dim, at in position.items()}

    def __getitem__(self, name: str) -> Any:
        """A variable that has one value here."""
        return self._selected(name, ()).values.item()

    @cached_property
    def law(self) -> LawFacts:
        return LawFacts(**self._facts(LawFacts))

    @cached_property
    def estimator(self) -> EstimatorFacts:
        return EstimatorFacts(**self._facts(EstimatorFacts))

    @property
    def rule_kind(self) -> str:
        """Empty if the cell spans the rules."""
        at = self.position.get("threshold_rule")
        return "" if at is None else self.results.rule_kinds[at]

    def _facts(self, kind: type[LawFacts | EstimatorFacts]) -> dict[str, float]:
        return {f.name: self[f.name] for f in fields(kind)}

    def values(self, name: str, *dims: str) -> np.ndarray:
        """A variable along `dims`, which default to the sizes and the seeds."""
        dims = dims or (self.along, "seed")
        chosen = self._selected(name, dims)
        sizes = {
            dim: chosen.sizes.get(dim, len(self.sizes) if dim == self.along else 1) for dim in dims
        }
        return chosen.set_dims(sizes).values

    def replications(self, outcome: Outcome | str) -> Replications:
        """By size and seed."""
        dims, _, whole = self.results.arrays(outcome)
        return whole[
            tuple(slice(None) if dim == self.along else self.position[dim] for dim in dims)
        ]

    def series(
        self,
        outcome: Outcome | str,
        over: "str | CellView | None" = None,
        *,
        values: np.ndarray | None = None,
        beside: "CellView | None" = None,
    ) -> LogMeans:
        """An outcome's summary at each size. Every slope or limit that is judged comes from here.

        `over` is a denominator: another variable, or this one in another cell. `values` stand in
        for the outcome's own. They are computed from them, and from those of the cell `beside`.
        """
        own, bottom = self.replications(outcome), None
        if isinstance(over, CellView):
            bottom, beside = over.replications(outcome), over
        elif over is not None:
            bottom = self.replications(over)
        both = [own] if beside is None else [own, beside.replications(outcome)]
        is_excess = own.about.name == "excess" and own.about.positive and over is None
        worst: np.ndarray | float = np.nan
        if is_excess and values is None:
            # A method that gives no classifier leaves its user with a constant one.
            worst = np.where(np.isin(own.status, _FAILED_ON_ITS_DATA), self._gain, np.nan)
        series = LogMeans.of(
            self.sizes,
            own.values if values is None else values,
            bottom.values if bottom else None,
            quantile=own.level,
            planned=np.all([each.planned for each in both], axis=0),
            # Sizes that share their samples are correlated, which is known only for plain means.
            controls=[it for each in both for it in each.controls if self.along == "n"],
            worst=worst,
            separated=np.any([each.status == Status.SEPARATED for each in both], axis=0),
            parts=(own.parts if values is None else 0.0, bottom.parts if bottom else 0.0),
            along=self.along,
        )
        order = np.argsort(self.sizes)
        positive = own.about.positive or over is not None or values is not None
        series = replace(
            series, saturation=self._saturation[order], is_excess=is_excess, positive=positive
        )
        if own.about.name in _AT_THE_BOUNDARY:
            with np.errstate(all="ignore"):
                shares = self._means("excess_error") / np.abs(self._means("excess"))
            series = replace(series, coarseness=np.fmax.reduce(shares)[order])
        return series

    def _by_rule(self, name: str) -> np.ndarray:
        """By rule, size and seed: for this cell's rule, or for all if it has none."""
        return self.values(name, "threshold_rule", self.along, "seed")

    def _means(self, name: str) -> np.ndarray:
        """By rule and size."""
        return moments(self._by_rule(name))[0]

    @cached_property
    def _gain(self) -> np.ndarray:
        """The attainable gain, as a column over the sizes."""
        return self.values("attainable_gain", self.along)[:, None]

    @property
    def _saturation(self) -> np.ndarray:
        """A fixed threshold learns nothing, so there the best rule speaks for the fit."""
        learns = self.rule_kind not in ("", "fixed")
        excess = np.fmin.reduce((self if learns else self._every_rule)._means("excess"))
        with np.errstate(all="ignore"):
            return np.maximum(excess, 0) / self._gain[:, 0]

    @property
    def _every_rule(self) -> "CellView":
        others = {dim: at for dim, at in self.position.items() if dim != "threshold_rule"}
        return CellView(self.results, others, self.along)

    def with_rule(self, position: int) -> "CellView":
        return CellView(self.results, self.position | {"threshold_rule": position}, self.along)

    @property
    def sizes(self) -> np.ndarray:
        return np.array(self.results.labels(self.along))

    def training_sizes(self, series: LogMeans) -> np.ndarray:
        """The number of rows that fit the model, at each size of the series."""
        return np.sort(self.values("n_train", "n"))[np.isin(np.sort(self.sizes), series.sizes)]

    def _selected(self, name: str, dims: tuple[str, ...]) -> xr.Variable:
        chosen = required(self.results, name).isel(self.position, missing_dims="ignore")
        extra = [dim for dim in chosen.dims if dim not in dims]
        if not extra:
            return chosen
        # xarray's where and concat copy a fact along every dimension, and may mask some copies.
        copies = chosen.stack(copy=extra)
        first = np.argmax(copies.notnull().values, axis=-1)[..., None]
        return xr.Variable(copies.dims[:-1], np.take_along_axis(copies.values, first, -1)[..., 0])


def required(results: Results, name: str) -> xr.Variable:
    if name not in results.data:
        raise SpecificationError(
            f"the results have no {name!r}, which a claim needs. Run the study with that claim."
        )
    return results.data.variables[name]


def cells(
    results: Results, outcome: Outcome | str, rules: Iterable[Any] | None = None, along: str = "n"
) -> Iterator[CellView]:
    """The cells of an outcome, or of a claim's curve, that are part of the design.

    If it depends on the threshold, they are those of `rules`, or of all the rules.
    """
    name = as_outcome(outcome).variable
    # Every variable depends on these three, even where a selection has dropped them from it.
    spanned = {"distribution", "alpha", "metric", *required(results, name).dims}
    is_simulated = name in results.variables
    dims = results.arrays(outcome)[0] if is_simulated else [d for d in results.dims if d in spanned]
    axes: dict[str, Iterable[int]] = {d: range(results.data.sizes[d]) for d in dims if d != along}
    if rules is not None and "threshold_rule" in axes:
        axes["threshold_rule"] = [at for rule in rules for at in rule_positions(results, rule)]
    for position in product(*axes.values()):
        cell = CellView(results, dict(zip(axes, position, strict=True)), along)
        if not is_simulated or cell.replications(outcome).planned.any():
            yield cell


def rule_positions(results: Results, specification: Any) -> list[int]:
    return find_rule(specification, results.labels("threshold_rule"), results.rule_fact("rule_key"))


def find_rule(specification: Any, labels: list[str], keys: list[str]) -> list[int]:
    """Where a rule is. A built-in one is known by its key, whatever its label."""
    try:
        wanted, among = rule_key(threshold_rule(specification)), keys
    except SpecificationError:
        wanted, among = specification, labels
    return [at for at, found in enumerate(among) if found == wanted]
