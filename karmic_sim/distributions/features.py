"""The features of a `FormulaLaw`: margins joined by a Gaussian copula, or rows of a frame."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.base.errors import DataError, SpecificationError
from karmic_sim.base.validation import whole_number
from karmic_sim.distributions.law import MAX_DIM, feature_names, is_frame
from karmic_sim.distributions.marginal import Marginal
from karmic_sim.formulas.columns import names_of, pandas_frame
from karmic_sim.formulas.values import listing

if TYPE_CHECKING:
    import pandas as pd


def read_features(given: Any) -> int | dict[str, Marginal] | pd.DataFrame:
    """A `features` argument, checked, and as data that is the same in every process."""
    if is_frame(given):
        given = pandas_frame(given)
        return given.set_axis(names_of(given), axis=1).reset_index(drop=True)
    if isinstance(given, Mapping) and given:
        return {str(name): Marginal.of(f"the feature {name!r}", law) for name, law in given.items()}
    if not isinstance(given, Real):
        raise SpecificationError(
            "features must be a number, a dict of name → SciPy distribution, or a DataFrame, not "
            f"{given!r}."
        )
    return whole_number("features", given, least=1, most=MAX_DIM)


def complete_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """The rows without a missing value. Any column counts, since a model may read any."""
    complete, missing = frame.dropna().reset_index(drop=True), frame.isna().sum()
    if len(complete) < len(frame):
        worst = f"{missing.idxmax()!r} is missing in {missing.max():,} of {len(frame):,} rows"
        if len(complete) < 2:
            raise DataError(
                f"the frame has {len(complete)} row(s) without a missing value: {worst}. Drop "
                "that column, or fill it in."
            )
        dropped = len(frame) - len(complete)
        warnings.warn(f"{dropped:,} rows with missing values were dropped: {worst}", stacklevel=3)
    if len(complete) < 2:
        raise DataError(f"the frame has {len(complete)} row(s), and a law needs at least two.")
    return complete


def read_correlation(given: Any, names: tuple[str, ...]) -> float | np.ndarray:
    """A number as it is, or a matrix in the order of the features."""
    if isinstance(given, Real):
        return float(given)
    if is_frame(given):
        given = _by_labels(pandas_frame(given), names)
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


def _by_labels(table: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """A correlation table in the order of the features. Unnamed rows follow the header."""
    table = table.dropna(how="all").dropna(how="all", axis=1)
    if len(table.columns) == len(table) + 1:  # The first column names the rows.
        table = table.set_index(table.columns[0])
    has_header, has_row_names = (axis.dtype.kind != "i" for axis in (table.columns, table.index))
    if not (has_header or has_row_names) or len(table) != len(table.columns):
        return table
    header = (table.columns if has_header else table.index).astype(str).str.strip()
    rows = table.index.astype(str).str.strip() if has_row_names else header
    for labels, name in product((header, rows), names):
        if list(labels).count(name) != 1:
            raise SpecificationError(
                f"correlation is matched by its labels, which must name {name!r} once. They are "
                f"{listing(labels)}. To match by position, give table.to_numpy()."
            )
    return table.set_axis(header, axis=1).set_axis(rows).loc[list(names), list(names)]


class Copula:
    """Features whose normal scores have a given correlation."""

    def __init__(self, features: int | dict[str, Marginal], correlation: Any) -> None:
        self._margins = {} if isinstance(features, int) else features
        self.columns = feature_names(features) if isinstance(features, int) else tuple(features)
        self.correlation = read_correlation(correlation, self.columns)
        self._root = _root(self.correlation, len(self.columns))

    def rows(self, normal: np.ndarray) -> Any:
        """The features for independent standard normals: an array, unless some are categories."""
        normal = normal if self._root is None else (self._root @ normal.T).T
        if not self._margins:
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
        return all(margin.family == "norm" for margin in self._margins.values())

    def normal_form(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean of normal features, and a root of their covariance."""
        given = [margin.parameters for margin in self._margins.values()] or [{}] * len(self.columns)
        mean = np.array([each.get("loc", 0.0) for each in given], dtype=float)
        scale = np.array([each.get("scale", 1.0) for each in given], dtype=float)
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
