"""Kernel estimates of P(Y=1 | x): Nadaraya-Watson and local polynomials."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from karmic_sim.base.errors import DataError, SpecificationError, unknown
from karmic_sim.base.text import Words
from karmic_sim.base.truth import Truth
from karmic_sim.base.validation import number_between, whole_number
from karmic_sim.base.words import value_in_words, with_details
from karmic_sim.estimators.base import FormulaEstimator
from karmic_sim.estimators.kernel.bandwidth import Bandwidth, Theory, checked_bandwidth, for_columns
from karmic_sim.estimators.kernel.cross_validation import cross_validate
from karmic_sim.estimators.kernel.exact import ExactSmoother
from karmic_sim.estimators.kernel.fit import KernelFit
from karmic_sim.estimators.kernel.grid import quickest
from karmic_sim.estimators.kernel.weights import KERNELS
from karmic_sim.formulas.array_frame import ArrayFrame
from karmic_sim.formulas.formula import Formula

if TYPE_CHECKING:
    import pandas as pd

METHODS = ("auto", "exact")

MOST_COEFFICIENTS = 128
"""The coefficients of one local fit, whose cost grows as their cube."""

NARROWEST = 1e-40
"""A bandwidth over its column's range. Powers of a smaller one, or of its inverse, overflow."""


@dataclass(frozen=True)
class _KernelEstimator(FormulaEstimator):
    formula: str = "y ~ ."
    _: KW_ONLY
    bandwidth: Bandwidth = None
    scale: float | None = None
    kernel: str = "epanechnikov"
    method: str = "auto"

    revision: ClassVar[int] = 1
    degree = 0

    def __post_init__(self) -> None:
        Formula(self.formula).refuse_counts_and_offsets()
        object.__setattr__(self, "bandwidth", checked_bandwidth(self.bandwidth))
        if self.scale is not None:
            object.__setattr__(self, "scale", number_between("scale", self.scale, 0))
        if self.kernel not in tuple(KERNELS):
            raise unknown("kernel", self.kernel, KERNELS)
        if self.method not in METHODS:
            raise unknown("method", self.method, METHODS)

    def fit(self, frame: pd.DataFrame | ArrayFrame, *, rng: Any = None) -> KernelFit:
        """Fit to the complete rows. Nothing is random, so `rng` is not used."""
        if self.bandwidth == "theory":
            raise SpecificationError(
                "bandwidth='theory' needs the smoothness of the true law, so it is for studies "
                "only. Use 'cv', a number, or a function of n."
            )
        data = Formula(self.formula).model_data(frame, intercept=False)
        extents = np.ptp(data.matrix.T, axis=1)
        varying = extents > 0
        # Both are copies, so the caller may change the data afterwards.
        points, y = np.ascontiguousarray(data.matrix.T[varying]), data.labels.astype(float)
        self._check_size(len(points))

        title = f"{type(self).__name__} fit of {self.formula!r}"
        title += f", degree {self.degree}, {self.kernel} kernel"
        if not len(points):
            return KernelFit(title, data, varying, np.empty(0), None)
        bandwidth = self._widths(points, y, data.columns, varying)
        _check_widths(bandwidth, extents[varying])
        exact = ExactSmoother(points, y, bandwidth, KERNELS[self.kernel], self.degree)
        smoother = exact if self.method == "exact" else quickest(exact)
        return KernelFit(title, data, varying, bandwidth, smoother)

    def _widths(
        self, points: np.ndarray, y: np.ndarray, columns: tuple[str, ...], varying: np.ndarray
    ) -> np.ndarray:
        dim, rows = points.shape
        if isinstance(self.bandwidth, Theory):
            scale = self.scale or self.bandwidth.default_scale
            return np.full(dim, scale * self.bandwidth.width(rows, dim))
        if self.bandwidth in (None, "cv"):
            widths = cross_validate(points, y, KERNELS[self.kernel], self.degree)
        else:
            widths = for_columns(self.bandwidth, rows, columns)[varying]
        return (self.scale or 1.0) * widths

    def _check_size(self, dim: int) -> None:
        coefficients = math.comb(dim + self.degree, dim)
        if coefficients > MOST_COEFFICIENTS:
            raise SpecificationError(
                f"degree {self.degree} in {dim:,} columns has {coefficients:,} coefficients at "
                f"each point, and the limit is {MOST_COEFFICIENTS}. Lower the degree, or use "
                "fewer columns."
            )

    def bind(self, truth: Truth) -> Self:
        """The estimator with its bandwidth rule settled for a law of this smoothness."""
        smoothness = self._usable_smoothness(truth)
        if not math.isnan(smoothness):
            return replace(self, bandwidth=Theory(smoothness))
        if self.bandwidth is None:
            return replace(self, bandwidth="cv")
        if self._follows_theory:
            raise SpecificationError(
                "bandwidth='theory' needs the law's smoothness, which this law does not state. "
                "Use 'cv', a number, or a function of n."
            )
        return self

    def rate(self, truth: Truth) -> float:
        """2β/(2β+d), with a theory bandwidth and d plain columns that determine η; else NaN."""
        columns = Formula(self.formula).plain_columns(truth.columns)
        if not columns or not set(columns) >= set(truth.relevant):
            return math.nan
        smoothness = self._usable_smoothness(truth)
        return 2 * smoothness / (2 * smoothness + len(columns))

    @property
    def _follows_theory(self) -> bool:
        return self.bandwidth in (None, "theory") or isinstance(self.bandwidth, Theory)

    def _usable_smoothness(self, truth: Truth) -> float:
        """β = min(the law's smoothness, degree + 1) if the bandwidth follows it, else NaN."""
        # The theory's bandwidth has no units, and suits only the bounded features that it assumes.
        applies = self.bandwidth is not None or truth.strong_density == 1
        if applies and self._follows_theory and truth.smoothness > 0:
            return float(min(truth.smoothness, self.degree + 1))
        return math.nan

    def check(self, columns: Iterable[str]) -> None:
        """Refuse a model that does not suit simulated data with these features."""
        formula, names = Formula(self.formula), tuple(columns)
        formula.check(names)
        if plain := formula.plain_columns(names):
            self._check_size(len(plain))
            if isinstance(self.bandwidth, tuple):
                for_columns(self.bandwidth, 0, plain)

    def words(self, varied: Collection[str]) -> Words:
        rate = r"of order $n^{-1/(2\beta+d)}$"
        named = {
            "theory": rate,
            "cv": "chosen by leave-one-out cross-validation",
            "None": f"{rate} where that is known, and otherwise cross-validated",
        }
        bandwidth = named.get(str(self.bandwidth), f"of {value_in_words(self.bandwidth)}")
        details = {
            "degree": f"degree {self.degree}",
            "kernel": f"the {self.kernel.title()} kernel",
            "bandwidth": "a bandwidth that depends on $n$"
            if callable(self.bandwidth)
            else f"a bandwidth {bandwidth}",
        }
        if not self.degree:
            del details["degree"]
        if self.scale is not None:
            details["scale"] = f"a factor of {self.scale:g} on it"
        on = self.terms_in_words(varied)
        phrase = f"the {self.title} smoother on {on}{with_details(details, varied)}"
        symbols = r"Here $\beta$ is the smoothness of $\eta$, and $d$ the number of features."
        return Words(phrase, symbols if rate in phrase else "")

    def load_libraries(self) -> None:
        """Import what `fit` and `predict` will need."""
        import_module("scipy.spatial")


@dataclass(frozen=True)
class NadarayaWatson(_KernelEstimator):
    """The kernel-weighted share of positives around each point.

    Parameters
    ----------
    formula
        An R-style formula. Each column that it makes is a coordinate.
    bandwidth
        A number; one for each column; a function of the number of rows fitted; "cv", for
        leave-one-out cross-validation; or, in a study, "theory", for n^(−1/(2β+d)). The default
        is "theory" where the law states its smoothness and a strong density, and otherwise "cv".
    scale
        A factor on the bandwidth. The default is 1, but 0.5 for "theory" with β > 0.5.
    kernel
        "epanechnikov" or "tricube", whose radius is the bandwidth, or "gaussian", whose standard
        deviation it is. Kernels multiply over coordinates.
    method
        "auto" interpolates from a grid in one or two dimensions, wherever the data are dense
        enough. "exact" never does.

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np, pandas as pd
    >>> X, y = km.Gaussian(prior=0.3).sample(2000, np.random.default_rng(0))
    >>> frame = pd.DataFrame({"x": X[:, 0], "y": y})
    >>> fit = km.NadarayaWatson("y ~ x", bandwidth=0.5).fit(frame)
    >>> fit.predict(pd.DataFrame({"x": [-2.0, 2.5]})).round(1).tolist()
    [0.0, 1.0]
    """

    title = "Nadaraya–Watson"


@dataclass(frozen=True, kw_only=True)
class LocalPolynomial(_KernelEstimator):
    """A polynomial fitted around each point by kernel-weighted least squares, clipped to [0, 1].

    Parameters
    ----------
    degree
        The total degree, from 0 to 3. It drops wherever the window's data cannot support it.
    formula, bandwidth, scale, kernel, method
        As for `NadarayaWatson`, which is degree 0.

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np, pandas as pd
    >>> X, y = km.Gaussian(prior=0.3).sample(2000, np.random.default_rng(0))
    >>> frame = pd.DataFrame({"x": X[:, 0], "y": y})
    >>> fit = km.LocalPolynomial("y ~ x", degree=1, bandwidth=0.5).fit(frame)
    >>> fit.predict(pd.DataFrame({"x": [-2.0, 2.5]})).round(1).tolist()
    [0.0, 1.0]
    """

    degree: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "degree", whole_number("degree", self.degree, least=0, most=3))


def _check_widths(bandwidth: np.ndarray, extents: np.ndarray) -> None:
    for width, extent in zip(bandwidth.tolist(), extents.tolist(), strict=True):
        if not NARROWEST < width / extent < 1 / NARROWEST:
            raise DataError(
                f"a bandwidth of {width:g} is out of all proportion to its column, whose range "
                f"is {extent:g}."
            )
