"""A user's law or family, checked so that a mistake in it gets a message of its own."""

import difflib
import warnings
from dataclasses import asdict, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.items import Adapter, implements, is_built_in
from karmic_sim.base.links import LinearIndex
from karmic_sim.base.streams import Stream
from karmic_sim.distributions.law import (
    ClosedForms,
    FamilyBase,
    LawBase,
    StatedFacts,
    feature_names,
    is_frame,
    take,
)
from karmic_sim.metrics.base import Metric

_TRIAL_ROWS = 20_000
_CLUSTER_TRIALS = ((256, 256), (12, 2**14))
"""Samples and their rows: many small ones show small clusters, and large ones show weak effects."""
_FALSE_ALARM = 1e-10
_WATCHED_FEATURES = 64
_FACTS = [stated.name for stated in fields(StatedFacts)]


def as_distribution(candidate: Any) -> FamilyBase:
    if is_built_in(candidate, FamilyBase):
        return candidate
    if isinstance(candidate, type):
        raise SpecificationError(f"give an instance, not the class: {candidate.__name__}(...).")
    # A DataFrame has an `at` too.
    is_family = implements(candidate, "at") and not hasattr(candidate, "loc")
    if not (is_family or implements(candidate, "sample", "eta")):
        raise SpecificationError(
            f"{type(candidate).__name__} is not a distribution. Use a built-in law, such as "
            "Gaussian, FormulaLaw or TwoGroups, or an object with sample(n, rng) and eta(X)."
        )
    return UserLaw(candidate)


class UserLaw(Adapter, LawBase):
    """A private copy of a user's law, whose methods are checked against each other once."""

    def at(self, alpha: float, metric: Metric) -> LawBase:
        is_family = self._offered("at") and implements(self.declared, "at")
        law = self.private_copy().at(alpha, metric) if is_family else self.declared
        return law if is_built_in(law, LawBase) else UserLaw(law)

    @property
    def columns(self) -> tuple[str, ...]:
        return self._trial.columns

    @cached_property
    def is_clustered(self) -> bool:
        rng = np.random.default_rng(0)
        for count, rows in _CLUSTER_TRIALS:
            samples = (self.checked_sample(rows, rng)[0] for _ in range(count))
            if _differ([_numbers(features, self.eta(features)) for features in samples]):
                return True
        return False

    def draw(self, n: int, stream: Stream) -> tuple[Any, np.ndarray]:
        with stream.seeded():
            return self.sample(n, stream.generator())

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        features, labels = self.checked_sample(n, rng)
        if not self._trial.is_ordered:
            return features, labels
        order = rng.permutation(n)
        return take(features, order), labels[order]

    def eta(self, X: Any) -> np.ndarray:
        eta = np.asarray(self._own.declared.eta(X), dtype=float)
        if eta.shape not in ((len(X),), (len(X), 1)):
            raise self._broken(f"eta(X) gave shape {eta.shape} for {len(X)} rows")
        if not (eta.min() >= 0 and eta.max() <= 1):
            raise self._broken("eta(X) must lie between 0 and 1")
        return eta.reshape(-1)

    def closed_forms(self) -> ClosedForms:
        inherited, offered = self._own._inherited("closed_forms"), self._own._offered
        index, relevant = offered("linear_index"), offered("relevant")
        return (inherited() if inherited else ClosedForms())._replace(
            confusion=offered("confusion"),
            density=offered("density"),
            from_uniform=offered("from_uniform"),
            linear_index=LinearIndex(*index()) if index else None,
            relevant=tuple(relevant) if relevant else None,
        )

    def facts(self, threshold: float) -> StatedFacts:
        inherited = self._inherited("facts")
        known = asdict(inherited(threshold)) if inherited else {}
        for name in _FACTS:
            if (stated := self._offered(name)) is not None:
                known[name] = float(stated(threshold) if callable(stated) else stated)
        return StatedFacts(**known)

    @cached_property
    def _own(self) -> "UserLaw":
        return UserLaw(self.private_copy())

    def checked_sample(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        drawn = self._own.declared.sample(n, rng)
        if not isinstance(drawn, tuple | list) or len(drawn) != 2:
            raise self._broken("sample(n, rng) must return the pair (X, y)")
        X, y = drawn[0] if is_frame(drawn[0]) else np.asarray(drawn[0]), np.asarray(drawn[1])
        if is_frame(X) and not hasattr(X, "iloc"):
            raise self._broken("X must be an array or a pandas DataFrame")
        if X.ndim not in (1, 2) or len(X) != n or y.shape not in ((n,), (n, 1)):
            raise self._broken(
                f"sample({n}, rng) gave X of shape {X.shape} and y of shape {y.shape}"
            )
        if y.dtype != bool and not (np.isin(y, (0, 1)).all() or np.isin(y, (-1, 1)).all()):
            raise self._broken("its labels must be 0 and 1, −1 and 1, or bool")
        return X, (y == 1).reshape(n)

    @cached_property
    def _trial(self) -> "_Trial":
        features, labels = self.checked_sample(_TRIAL_ROWS, np.random.default_rng(0))
        if is_frame(features):
            columns = tuple(features.columns)
            if "y" in columns:
                raise self._broken("no feature may be called 'y', the simulated response's name")
        else:
            columns = feature_names(features.size // _TRIAL_ROWS)
            if features.dtype.kind not in "biuf" or not np.isfinite(features).all():
                raise self._broken("X must be finite numbers, or else a DataFrame")
        eta = self.eta(features)
        self._check_sampler(labels, eta)
        self._check_closed_forms(eta, len(columns))
        self._check_spelling()
        return _Trial(columns, _shows_order(features, labels, eta))

    def _check_sampler(self, labels: np.ndarray, eta: np.ndarray) -> None:
        again, same = self.checked_sample(len(labels), np.random.default_rng(0))
        if not (np.array_equal(labels, same) and np.array_equal(eta, self.eta(again))):
            raise self._broken("sample(n, rng) must draw all its random numbers from rng")
        for weight in (1.0, eta - eta.mean()):
            # Bernstein's inequality puts the chance of a false alarm below 1e-8.
            variance = np.sum(weight**2 * eta * (1 - eta))
            if abs(np.sum(weight * (labels - eta))) > 6.4 * np.sqrt(variance) + 14:
                raise self._broken("the labels of sample(n, rng) do not follow eta(X)")

    def _check_closed_forms(self, eta: np.ndarray, dim: int) -> None:
        forms, slack = self.closed_forms(), 3.2 / np.sqrt(len(eta))
        levels = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
        if forms.confusion:
            called = eta > levels[:, None]
            counted = [(side * p).mean(1) for side in (called, ~called) for p in (eta, 1 - eta)]
            if not np.abs(np.array(forms.confusion(levels)) - counted).max() < slack:
                raise self._broken("confusion(threshold) does not give the shares of its sample")
        if forms.from_uniform:
            points = np.random.default_rng(0).random((len(levels), dim))
            points[:, 0] = levels
            quantiles = self.eta(forms.from_uniform(points))[:, None]
            below, up_to = (eta < quantiles).mean(1), (eta <= quantiles).mean(1)
            if (below > levels + slack).any() or (up_to < levels - slack).any():
                raise self._broken("from_uniform's first coordinate is not the quantile of eta")

    def _check_spelling(self) -> None:
        unstated = [name for name in _FACTS if not hasattr(self.declared, name)]
        for name in self.parameters():
            for meant in difflib.get_close_matches(name, unstated, n=1, cutoff=0.9):
                warnings.warn(f"no claim reads a law's {name!r}. Is it {meant!r}?", stacklevel=1)

    def _broken(self, problem: str) -> SpecificationError:
        name = type(self.declared).__name__
        return SpecificationError(f"the law {name} is not valid: {problem}.")


class _Trial(NamedTuple):
    columns: tuple[str, ...]
    is_ordered: bool


def _numbers(features: Any, eta: np.ndarray) -> np.ndarray:
    """A row for η, and one for each of the first features. Categories become their hashes."""
    if not is_frame(features):
        return np.vstack([eta, features.reshape(len(eta), -1).T[:_WATCHED_FEATURES]])
    from pandas.util import hash_pandas_object

    columns = [
        column.to_numpy(float, na_value=np.nan)
        if column.dtype.kind in "biuf"
        else hash_pandas_object(column, index=False)
        for _, column in features.iloc[:, :_WATCHED_FEATURES].items()
    ]
    return np.array([eta, *columns], dtype=float)


def _differ(samples: list[np.ndarray]) -> bool:
    """Whether samples differ more than those of independent rows would.

    It is the χ² test of equal shares above each quartile, which heavy tails cannot mislead. With
    fixed class sizes the samples differ less.
    """
    table = np.nan_to_num(samples)
    count, _, rows = table.shape
    quartiles = np.quantile(table[..., :256], [0.25, 0.5, 0.75], axis=(0, 2), method="lower")
    shares = np.hstack([(table > cut[:, None]).mean(axis=2) for cut in quartiles])
    shares = shares[:, np.abs(shares.mean(axis=0) - 0.5) < 0.48]
    mean = shares.mean(axis=0)
    statistics = count * rows * shares.var(axis=0) / (mean * (1 - mean))
    return bool((special.chdtrc(count - 1, statistics) < _FALSE_ALARM).any())


def _shows_order(features: Any, labels: np.ndarray, eta: np.ndarray) -> bool:
    """Whether rows come sorted or in blocks, as when the classes are drawn one after another.

    A false alarm costs only a shuffle.
    """
    numbers = features.select_dtypes("number") if is_frame(features) else features
    table = np.column_stack([labels, eta, np.asarray(numbers, dtype=float)])
    table = np.nan_to_num(table - np.nanmean(table, axis=0))
    table /= np.maximum(np.linalg.norm(table, axis=0), 1e-300)
    trend = np.linspace(-np.sqrt(3), np.sqrt(3), len(table)) @ table
    lagged = np.sqrt(len(table)) * (table[1:] * table[:-1]).sum(axis=0)
    return bool(np.abs([trend, lagged]).max() > 4)
