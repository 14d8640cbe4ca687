"""One cell of the results, with its labels and facts."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, fields, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.base.errors import SpecificationError
from karmic_sim.claims.log_means import LogMeans
from karmic_sim.classifiers.rules import threshold_rule
from karmic_sim.grid.skeleton import rule_key
from karmic_sim.results.layout import OUTSIDE
from karmic_sim.results.means import moments
from karmic_sim.results.records import Status
from karmic_sim.results.selection import (
    cell_dimensions,
    expected,
    parts_of,
    separated,
    usable_controls,
)
from karmic_sim.results.variables import EstimatorFacts, LawFacts, part_names

_FAILED_ON_ITS_DATA = (Status.ONE_CLASS, Status.SEPARATION, Status.EXCEPTION)
_AT_THE_BOUNDARY = ("excess", "disagreement", "confusion_shift")
"""The variables that are integrated on the same points as the excess, and share its error."""


class CellView:
    """A position on some of the dimensions. It gives values by n and seed, and facts."""

    def __init__(
        self,
        results: xr.Dataset,
        position: dict[str, int],
        masks: dict[Any, xr.Variable] | None = None,
    ) -> None:
        self.results = results
        self.position = position
        self._masks = {} if masks is None else masks
        """What `expected` and `separated` give by variable, for the cells of a Dataset to share."""
        self.labels = {
            dim: results[dim].values[at : at + 1].tolist()[0] for dim, at in position.items()
        }

    def __getitem__(self, name: str) -> Any:
        """A variable that has one value here."""
        return self._selected(name, ()).values.item()

    @cached_property
    def law(self) -> LawFacts:
        return LawFacts(**self._facts(LawFacts))

    @cached_property
    def estimator(self) -> EstimatorFacts:
        return EstimatorFacts(**self._facts(EstimatorFacts))

    def _facts(self, kind: type[LawFacts | EstimatorFacts]) -> dict[str, float]:
        return {f.name: self[f.name] for f in fields(kind) if f.name in self.results}

    def values(self, name: str, *dims: str) -> np.ndarray:
        """A variable along `dims`, which default to n and seed."""
        dims = dims or ("n", "seed")
        return self._selected(name, dims).set_dims(dims).values

    def series(
        self,
        name: str,
        over: "str | CellView | None" = None,
        *,
        values: np.ndarray | None = None,
        beside: "CellView | None" = None,
        quantile: float | None = None,
    ) -> LogMeans:
        """The mean of a variable at each size. Every mean that a claim judges comes from here.

        `over` is a denominator: another variable, or this one in another cell. `values` stand in
        for the variable's own. They are computed from them, and from those of the cell `beside`.
        """
        bottom = self.values(over) if isinstance(over, str) else None
        of_bottom = self._parts(over) if isinstance(over, str) else 0.0
        if isinstance(over, CellView):
            bottom, of_bottom, beside = over.values(name), over._parts(name), over
        both = [self] if beside is None else [self, beside]
        is_excess = name == "excess" and over is None
        worst: np.ndarray | float = np.nan
        if is_excess and values is None:
            # A method that gives no classifier leaves its user with a constant one.
            failed = np.isin(self.values("status"), _FAILED_ON_ITS_DATA)
            worst = np.where(failed, self._gain, np.nan)
        series = LogMeans.of(
            self.sizes,
            self.values(name) if values is None else values,
            bottom,
            quantile=quantile,
            planned=np.all([cell.planned(name) for cell in both], axis=0),
            controls=[control for cell in both for control in cell._controls(name)],
            worst=worst,
            separated=np.any([cell._mask(separated, name) for cell in both], axis=0),
            parts=(self._parts(name) if values is None else 0.0, of_bottom),
        )
        order = np.argsort(self.sizes)
        series = replace(series, saturation=self._saturation[order], is_excess=is_excess)
        if name in _AT_THE_BOUNDARY:
            with np.errstate(all="ignore"):
                shares = self._means("excess_error") / np.abs(self._means("excess"))
            series = replace(series, coarseness=np.fmax.reduce(shares)[order])
        return series

    def planned(self, name: str) -> np.ndarray:
        """By n and seed, whether the variable should have a value."""
        return self._mask(expected, name)

    def _mask(self, find: Callable[[xr.Dataset, str], xr.DataArray], name: str) -> np.ndarray:
        if (find, name) not in self._masks:
            self._masks[find, name] = find(self.results, name).variable
        mask = self._masks[find, name].isel(self.position, missing_dims="ignore")
        return mask.transpose("n", "seed").values

    def _parts(self, name: str) -> np.ndarray | float:
        """By part of the law's reference sample, n and seed."""
        if part_names(name)[0] not in self.results:
            return 0.0
        parts = {part: (("n", "seed"), self.values(part)) for part in part_names(name)}
        own = xr.Dataset(parts)
        return parts_of(own, name, own[part_names(name)[0]])

    def _controls(self, name: str) -> list[np.ndarray]:
        return [self.values(control) for control in usable_controls(self.results, name)]

    def _by_rule(self, name: str) -> np.ndarray:
        """By rule, n and seed: for this cell's rule, or for all if it has none."""
        return self.values(name, "threshold_rule", "n", "seed")

    def _means(self, name: str) -> np.ndarray:
        """By rule and n."""
        return moments(self._by_rule(name))[0]

    @cached_property
    def _gain(self) -> np.ndarray:
        """The attainable gain, as a column over n.

        For results that lack it, the largest excess stands in, which is seldom much above it.
        """
        if "attainable_gain" in self.results:
            return self.values("attainable_gain", "n")[:, None]
        return np.fmax.reduce(self._every_rule._by_rule("excess"), axis=None, keepdims=True)[0]

    @property
    def _saturation(self) -> np.ndarray:
        """A fixed threshold learns nothing, so there the best rule speaks for the fit."""
        learns = "threshold_rule" in self.position and self["rule_kind"] != "fixed"
        excess = np.fmin.reduce((self if learns else self._every_rule)._means("excess"))
        with np.errstate(all="ignore"):
            return np.maximum(excess, 0) / self._gain[:, 0]

    @property
    def _every_rule(self) -> "CellView":
        others = {dim: at for dim, at in self.position.items() if dim != "threshold_rule"}
        return CellView(self.results, others, self._masks)

    def with_rule(self, position: int) -> "CellView":
        return CellView(self.results, self.position | {"threshold_rule": position}, self._masks)

    @property
    def sizes(self) -> np.ndarray:
        return self.results["n"].values

    def training_sizes(self, series: LogMeans) -> np.ndarray:
        """The number of rows that fit the model, at each size of the series."""
        return np.sort(self.values("n_train", "n"))[np.isin(np.sort(self.sizes), series.sizes)]

    def parameters(self) -> dict[str, Any]:
        """The cell's labels and facts, and the parameters of its law, estimator and rule.

        Those are also there as `distribution_<name>`, `estimator_<name>` and so on, and only so
        where the name alone would stand for two different values.
        """
        items = json.loads(self.results.attrs.get("items", "{}"))
        plain = {dim: label for dim, label in self.labels.items() if "." not in dim}
        facts = asdict(self.law) | asdict(self.estimator)
        found = {"split": self.results.attrs.get("split"), "dim": self.law.n_features} | facts
        stated, ambiguous = dict(plain), set()
        for owner in filter(
            self.labels.__contains__, ("distribution", "estimator", "threshold_rule")
        ):
            own = items.get(owner, {}).get(self.labels[owner], {}).get("parameters", {})
            for dim in self.labels.keys() - plain.keys():
                if dim.startswith(f"{owner}."):
                    own = own | {dim.partition(".")[2]: self.labels[dim]}
            for name, value in own.items():
                found[f"{owner}_{name}"] = value
                if stated.setdefault(name, value) != value:
                    ambiguous.add(name)
        return {name: value for name, value in (found | stated).items() if name not in ambiguous}

    def _selected(self, name: str, dims: tuple[str, ...]) -> xr.Variable:
        chosen = required(self.results, name).variable.isel(self.position, missing_dims="ignore")
        extra = [dim for dim in chosen.dims if dim not in dims]
        if not extra:
            return chosen
        # xarray's where and concat copy a fact along every dimension, and may mask some copies.
        copies = chosen.stack(copy=extra)
        first = np.argmax(copies.notnull().values, axis=-1)[..., None]
        return xr.Variable(copies.dims[:-1], np.take_along_axis(copies.values, first, -1)[..., 0])


def required(results: xr.Dataset, name: str) -> xr.DataArray:
    if name not in results:
        raise SpecificationError(
            f"the results have no {name!r}, which a claim needs. Run the study with that claim."
        )
    return results[name]


def cells(results: xr.Dataset, name: str, rules: Iterable[Any] | None = None) -> Iterator[CellView]:
    """The cells of a variable; if it depends on the threshold, those of `rules` or of all.

    Cells that are not part of the design are skipped.
    """
    variable = required(results, name)
    # Every variable depends on these three, even where a selection has dropped them from it.
    spanned = {"distribution", "alpha", "metric", *variable.dims}
    dims = [dim for dim in cell_dimensions(results) if dim in spanned]
    axes: dict[str, Iterable[int]] = {dim: range(results.sizes[dim]) for dim in dims}
    if rules is not None and "threshold_rule" in axes:
        axes["threshold_rule"] = [at for rule in rules for at in rule_positions(results, rule)]
    is_simulated = {"n", "seed"} <= set(variable.dims) <= {*dims, "n", "seed"}
    masks: dict[Any, xr.Variable] = {}
    for position in product(*axes.values()):
        cell = CellView(results, dict(zip(axes, position, strict=True)), masks)
        if "column" in variable.attrs:  # The results are a layout, of a study that has not run.
            is_planned = (cell.values(name, "n") != OUTSIDE).any()
        else:
            is_planned = not is_simulated or cell.planned(name).any()
        if is_planned:
            yield cell


def rule_positions(results: xr.Dataset, specification: Any) -> list[int]:
    """Where a rule is. A built-in one is known by its facts, whatever its label."""
    labels = results["threshold_rule"].values
    try:
        rule = threshold_rule(specification)
    except SpecificationError:
        matches = labels == specification
    else:
        keys = [CellView(results, {"threshold_rule": at})["rule_key"] for at in range(len(labels))]
        matches = np.array(keys) == rule_key(rule)
    return np.flatnonzero(matches).tolist()
