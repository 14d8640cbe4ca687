"""One cell of the results, with its labels and facts."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from karmic_sim.claims.log_means import LogMeans
from karmic_sim.errors import SpecificationError
from karmic_sim.grid.skeleton import rule_key
from karmic_sim.results.selection import cell_dimensions
from karmic_sim.results.variables import EstimatorFacts, LawFacts
from karmic_sim.thresholds.rules import threshold_rule


class CellView:
    """A position on some of the dimensions. It gives values by n and seed, and facts."""

    def __init__(self, results: xr.Dataset, position: dict[str, int]) -> None:
        self.results = results
        self.position = position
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

    def series(self, name: str, over: str | None = None) -> LogMeans:
        return LogMeans.of(
            self.sizes, self.values(name), None if over is None else self.values(over)
        )

    def with_rule(self, position: int) -> "CellView":
        return CellView(self.results, self.position | {"threshold_rule": position})

    @property
    def sizes(self) -> np.ndarray:
        return self.results["n"].values

    def parameters(self) -> dict[str, Any]:
        """The cell's labels and facts, and the parameters of its law and its estimator.

        Those are also there as `distribution_<name>` and `estimator_<name>`, and only so where the
        name alone would stand for two different values.
        """
        items = json.loads(self.results.attrs.get("items", "{}"))
        plain = {dim: label for dim, label in self.labels.items() if "." not in dim}
        facts = asdict(self.law) | asdict(self.estimator)
        found = {"split": self.results.attrs.get("split"), "dim": self.law.n_features} | facts
        stated, ambiguous = dict(plain), set()
        for owner in ("distribution", "estimator"):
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
    """The cells of a variable; if it depends on the threshold, those of `rules` or of all."""
    variable = required(results, name)
    # Every variable depends on these three, even where a selection has dropped them from it.
    spanned = {"distribution", "alpha", "metric", *variable.dims}
    dims = [dim for dim in cell_dimensions(results) if dim in spanned]
    axes: dict[str, Iterable[int]] = {dim: range(results.sizes[dim]) for dim in dims}
    if rules is not None and "threshold_rule" in axes:
        axes["threshold_rule"] = [at for rule in rules for at in rule_positions(results, rule)]
    for position in product(*axes.values()):
        yield CellView(results, dict(zip(axes, position, strict=True)))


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
