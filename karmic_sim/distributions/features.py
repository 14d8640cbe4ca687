"""The features of a `FormulaLaw`: margins joined by a Gaussian copula, or rows of a frame."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.validation import whole_number
from karmic_sim.distributions.law import feature_names, is_frame
from karmic_sim.distributions.logistic import MAX_DIM
from karmic_sim.formulas.columns import names_of

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Marginal:
    """A feature's law as plain data: a SciPy distribution by name, or categories."""

    family: str
    parameters: Mapping[Any, Any]
    """The distribution's arguments, or each category's probability."""

    @classmethod
    def of(cls, name: str, given: Any) -> Marginal:
        from scipy import stats

        if isinstance(given, Marginal):
            return given
        if isinstance(given, list | tuple) and given:
            given = dict.fromkeys(given, 1 / len(set(given)))
        if isinstance(given, Mapping):
            shares: list[Any] = [
                share if isinstance(share, Real) else -1 for share in given.values()
            ]
            if not (shares and min(shares) > 0 and abs(sum(shares) - 1) < 1e-9):
                raise SpecificationError(
                    f"features: the probabilities of {name!r} must be positive and sum to 1."
                )
            return cls("categories", {level: float(share) for level, share in given.items()})
        family: Any = getattr(given, "dist", given)
        listed = getattr(stats, str(getattr(family, "name", "")), None)
        if not (hasattr(listed, "ppf") and type(family).__name__ == type(listed).__name__):
            raise SpecificationError(
                f"features: {name!r} must be a distribution of scipy.stats, such as norm(50, 10), "
                f"or a dict of category → probability, not {given!r}."
            )
        names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
        arguments = dict(zip(names, getattr(given, "args", ()), strict=False))
        margin = cls(family.name, dict(sorted((arguments | getattr(given, "kwds", {})).items())))
        try:
            is_valid = np.isfinite(margin.from_normal(np.zeros(1))).tolist() == [True]
        except TypeError:
            is_valid = False
        if not is_valid:
            raise SpecificationError(f"features: {name!r} has missing or invalid parameters.")
        return margin

    @property
    def is_numeric(self) -> bool:
        return self.family != "categories"

    def from_normal(self, normal: np.ndarray) -> Any:
        """The feature at the same quantiles as these standard normal values."""
        if self.family == "norm":
            scale = self.parameters.get("scale", 1.0)
            return self.parameters.get("loc", 0.0) + (scale if scale > 0 else np.nan) * normal
        levels = np.clip(special.ndtr(normal), 1e-16, 1 - 1e-16)
        if self.is_numeric:
            from scipy import stats

            family = getattr(stats, self.family)
            if isinstance(family, stats.rv_discrete):
                return _discrete_quantiles(family(**self.parameters), levels)
            return family.ppf(levels, **self.parameters)
        import pandas as pd

        codes = np.cumsum(list(self.parameters.values()))[:-1].searchsorted(levels)
        return pd.Categorical.from_codes(codes, list(self.parameters))

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{k}={v:.12g}' for k, v in self.parameters.items())})"


def _discrete_quantiles(law: Any, levels: np.ndarray) -> np.ndarray:
    """By a table of the distribution function, since SciPy searches for each level apart."""
    low, high = law.ppf([levels.min(initial=0.5), levels.max(initial=0.5)])
    if not high - low < len(levels):
        return law.ppf(levels)
    values = low + np.arange(round(high - low) + 1)
    return values[law.cdf(values[:-1]).searchsorted(levels)]


def read_features(given: Any) -> int | dict[str, Marginal] | pd.DataFrame:
    """A `features` argument, checked, and as data that is the same in every process."""
    if is_frame(given):
        return given.set_axis(names_of(given), axis=1).reset_index(drop=True)
    if isinstance(given, Mapping) and given:
        return {str(name): Marginal.of(name, law) for name, law in given.items()}
    if not isinstance(given, Real):
        raise SpecificationError(
            "features must be a number, a dict of name → SciPy distribution, or a DataFrame, not "
            f"{given!r}."
        )
    return whole_number("features", given, least=1, most=MAX_DIM)


def read_correlation(given: Any, names: tuple[str, ...]) -> float | np.ndarray:
    """A number as it is, or a matrix in the order of the features."""
    if isinstance(given, Real):
        return float(given)
    if is_frame(given) and {*given.columns} == {*given.index} == {*names}:
        given = given.loc[list(names), list(names)]
    try:
        matrix = np.array(given, dtype=float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (len(names),) * 2:
        raise SpecificationError(
            f"correlation must be a number, or a matrix with a row and a column for each of the "
            f"{len(names)} features."
        )
    if not (np.allclose(matrix, matrix.T) and np.allclose(matrix.diagonal(), 1)):
        raise SpecificationError("correlation must be symmetric, with ones on its diagonal.")
    return matrix


class Copula:
    """Features whose normal scores have a given correlation."""

    def __init__(self, features: int | dict[str, Marginal], correlation: Any) -> None:
        self._margins = None if isinstance(features, int) else features
        self.columns = feature_names(features) if isinstance(features, int) else tuple(features)
        self.correlation = read_correlation(correlation, self.columns)
        self._root = _root(self.correlation, len(self.columns))

    def rows(self, normal: np.ndarray) -> Any:
        """The features for independent standard normals: an array, unless some are categories."""
        normal = normal if self._root is None else (self._root @ normal.T).T
        if self._margins is None:
            return normal
        pairs = zip(self._margins.items(), normal.T, strict=True)
        columns = {name: margin.from_normal(column) for (name, margin), column in pairs}
        if all(margin.is_numeric for margin in self._margins.values()):
            return np.array(list(columns.values()), dtype=float).T
        import pandas as pd

        return pd.DataFrame(columns)

    def sample(self, n: int, rng: np.random.Generator) -> Any:
        return self.rows(rng.standard_normal((len(self.columns), n)).T)

    @property
    def is_normal(self) -> bool:
        return all(margin.family == "norm" for margin in (self._margins or {}).values())

    def normal_form(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean of normal features, and a root of their covariance."""
        margins = list(
            (self._margins or dict.fromkeys(self.columns, Marginal("norm", {}))).values()
        )
        mean = np.array([margin.parameters.get("loc", 0.0) for margin in margins], dtype=float)
        scale = np.array([margin.parameters.get("scale", 1.0) for margin in margins], dtype=float)
        return mean, scale[:, None] * (np.eye(len(mean)) if self._root is None else self._root)


def _root(correlation: float | np.ndarray, size: int) -> np.ndarray | None:
    """The Cholesky factor; None for independent features."""
    if isinstance(correlation, float):
        if not -1 / max(size - 1, 1) < correlation < 1:
            raise SpecificationError(
                f"a correlation of {correlation:g} between all of {size} features is not positive "
                f"definite: it must lie above {-1 / max(size - 1, 1):.3g} and below 1."
            )
        if not correlation:
            return None
        correlation = np.where(np.eye(size, dtype=bool), 1.0, correlation)
    try:
        return np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        least = np.linalg.eigvalsh(correlation)[0]
        raise SpecificationError(
            f"correlation is not positive definite: its smallest eigenvalue is {least:.3g}."
        ) from None
