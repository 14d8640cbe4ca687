"""A law's output, checked, so that a mistake in a user's law gets a message of its own."""

from typing import Any

import numpy as np

from karmic_sim.distributions.law import Law, feature_names
from karmic_sim.errors import SpecificationError


def draw(law: Law, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Features as the law gave them (an array or a DataFrame), and bool labels."""
    drawn = law.sample(n, rng)
    if not isinstance(drawn, tuple | list) or len(drawn) != 2:
        raise _broken(law, "sample(n, rng) must return the pair (X, y)")
    features, labels = drawn[0], np.asarray(drawn[1])
    if not is_frame(features):
        features = np.asarray(features, dtype=float)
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


def checked_columns(law: Law) -> tuple[str, ...]:
    """The names of the features, once a trial sample has shown that `sample` and `eta` agree."""
    size = 2000
    features, labels = draw(law, size, np.random.default_rng(0))
    again, same_labels = draw(law, size, np.random.default_rng(0))
    eta = eta_at(law, features)
    if is_frame(features):
        names = tuple(features.columns)
        if "y" in names:
            raise _broken(law, "no feature may be called 'y', which names the simulated response")
    else:
        names = feature_names(features.size // size)
        if not np.isfinite(features).all():
            raise _broken(law, "its features must be finite")
    if not (np.array_equal(labels, same_labels) and np.array_equal(eta, eta_at(law, again))):
        raise _broken(law, "sample(n, rng) must draw all its random numbers from rng")
    for weight in (1.0, eta - eta.mean()):
        # Bernstein's inequality puts the chance of a false alarm below 1e-8.
        variance = np.sum(weight**2 * eta * (1 - eta))
        if abs(np.sum(weight * (labels - eta))) > 6.4 * np.sqrt(variance) + 14:
            raise _broken(law, "the labels of sample(n, rng) do not follow eta(X)")
    return names


def is_frame(features: Any) -> bool:
    return hasattr(features, "columns")


def take(features: Any, rows: Any) -> Any:
    return features.iloc[rows].reset_index(drop=True) if is_frame(features) else features[rows]


def _broken(law: Law, problem: str) -> SpecificationError:
    return SpecificationError(f"the law {type(law).__name__} is not valid: {problem}.")
