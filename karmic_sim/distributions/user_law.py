"""A law's output, checked, so that a mistake in a user's law gets a message of its own."""

from typing import Any

import numpy as np

from karmic_sim.distributions.law import Law, feature_names
from karmic_sim.errors import SpecificationError
from karmic_sim.hooks import is_built_in, offered

_TRIAL_ROWS = 20_000


def draw(law: Law, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Features as the law gave them (an array or a DataFrame), and bool labels."""
    drawn = law.sample(n, rng)
    if not isinstance(drawn, tuple | list) or len(drawn) != 2:
        raise _broken(law, "sample(n, rng) must return the pair (X, y)")
    features, labels = drawn[0], np.asarray(drawn[1])
    if not is_frame(features):
        features = np.asarray(features)
    if features.ndim not in (1, 2) or len(features) != n or labels.shape not in ((n,), (n, 1)):
        raise _broken(
            law, f"sample({n}, rng) gave X of shape {features.shape} and y of shape {labels.shape}"
        )
    if labels.dtype != bool:
        if not (np.isin(labels, (0, 1)).all() or np.isin(labels, (-1, 1)).all()):
            raise _broken(law, "its labels must be 0 and 1, −1 and 1, or bool")
        labels = labels == 1
    return features, labels.reshape(n)


def eta_at(law: Law, features: Any) -> np.ndarray:
    eta = np.asarray(law.eta(features), dtype=float)
    if eta.shape not in ((len(features),), (len(features), 1)):
        raise _broken(law, f"eta(X) gave shape {eta.shape} for {len(features)} rows")
    if not (eta.min() >= 0 and eta.max() <= 1):
        raise _broken(law, "eta(X) must lie between 0 and 1")
    return eta.reshape(-1)


class Trial:
    """A sample on which a law's methods are held against each other."""

    def __init__(self, law: Law) -> None:
        self.law = law
        size = 16 if is_built_in(law) else _TRIAL_ROWS
        self.features, self.labels = draw(law, size, np.random.default_rng(0))
        if is_frame(self.features):
            self.columns = tuple(self.features.columns)
            if "y" in self.columns:
                raise _broken(law, "no feature may be called 'y', the simulated response's name")
        else:
            self.columns = feature_names(self.features.size // size)
            if self.features.dtype.kind not in "biuf" or not np.isfinite(self.features).all():
                raise _broken(law, "X must be finite numbers, or else a DataFrame")
        self.is_ordered = False
        if not is_built_in(law):
            self.eta = eta_at(law, self.features)
            self._check_sampler()
            self._check_closed_forms()
            self.is_ordered = self._shows_order()

    def _check_sampler(self) -> None:
        labels, eta = self.labels, self.eta
        again, same = draw(self.law, len(labels), np.random.default_rng(0))
        if not (np.array_equal(labels, same) and np.array_equal(eta, eta_at(self.law, again))):
            raise _broken(self.law, "sample(n, rng) must draw all its random numbers from rng")
        for weight in (1.0, eta - eta.mean()):
            # Bernstein's inequality puts the chance of a false alarm below 1e-8.
            variance = np.sum(weight**2 * eta * (1 - eta))
            if abs(np.sum(weight * (labels - eta))) > 6.4 * np.sqrt(variance) + 14:
                raise _broken(self.law, "the labels of sample(n, rng) do not follow eta(X)")

    def _check_closed_forms(self) -> None:
        eta, slack = self.eta, 3.2 / np.sqrt(len(self.eta))
        levels = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
        if confusion := offered(self.law, "confusion"):
            called = eta > levels[:, None]
            counted = [
                (side * share).mean(1) for side in (called, ~called) for share in (eta, 1 - eta)
            ]
            if not np.abs(np.array(confusion(levels)) - counted).max() < slack:
                raise _broken(
                    self.law, "confusion(threshold) does not give the shares of its sample"
                )
        if from_uniform := offered(self.law, "from_uniform"):
            points = np.random.default_rng(0).random((len(levels), len(self.columns)))
            points[:, 0] = levels
            quantiles = eta_at(self.law, from_uniform(points))[:, None]
            if ((eta < quantiles).mean(1) > levels + slack).any() or (
                (eta <= quantiles).mean(1) < levels - slack
            ).any():
                raise _broken(
                    self.law, "from_uniform's first coordinate is not the quantile of eta"
                )

    def _shows_order(self) -> bool:
        """Whether rows come sorted or in blocks, as when the classes are drawn one after another.

        A false alarm costs only a shuffle.
        """
        numbers = (
            self.features.select_dtypes("number") if is_frame(self.features) else self.features
        )
        table = np.column_stack([self.labels, self.eta, np.asarray(numbers, dtype=float)])
        table = np.nan_to_num(table - np.nanmean(table, axis=0))
        table /= np.maximum(np.linalg.norm(table, axis=0), 1e-300)
        trend = np.linspace(-np.sqrt(3), np.sqrt(3), len(table)) @ table
        lagged = np.sqrt(len(table)) * (table[1:] * table[:-1]).sum(axis=0)
        return bool(np.abs([trend, lagged]).max() > 4)


def is_frame(features: Any) -> bool:
    return hasattr(features, "columns")


def take(features: Any, rows: Any) -> Any:
    return features.iloc[rows].reset_index(drop=True) if is_frame(features) else features[rows]


def _broken(law: Law, problem: str) -> SpecificationError:
    return SpecificationError(f"the law {type(law).__name__} is not valid: {problem}.")
