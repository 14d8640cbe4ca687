"""The law of one feature, as plain data that is the same in every process."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy import special

from karmic_sim.base.errors import SpecificationError
from karmic_sim.formulas.values import categorical

_KEYED_LEVELS = (0.001, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999)
_FAR_TAIL = 1e-10


@dataclass(frozen=True)
class Marginal:
    """A SciPy distribution, or categories."""

    family: str
    parameters: Mapping[Any, Any]
    """The distribution's arguments, each category's probability, or the quantiles of `variable`."""
    shift: float = 0.0
    """A discrete family's fractional `loc`, which SciPy's own functions round wrongly."""
    variable: Any = field(default=None, compare=False)
    """One of SciPy's newer random variables, such as `Uniform(a=0, b=1)`."""

    dim: ClassVar[int] = 1

    @classmethod
    def of(cls, what: str, given: Any) -> Marginal:
        """The law of a declaration, which messages call `what`."""
        from scipy import stats

        if isinstance(given, Marginal):
            return given
        if isinstance(given, list | tuple) and given:
            given = {level: count / len(given) for level, count in Counter(given).items()}
        if isinstance(given, Mapping):
            return cls("categories", _shares(what, given))
        if isinstance(given, stats.Normal):
            given = stats.norm(given.mean(), given.standard_deviation())
        try:
            margin = cls._newer(given) if hasattr(given, "icdf") else cls._classic(what, given)
            is_valid = np.isfinite(margin.from_normal(np.zeros(1))).tolist() == [True]
        except TypeError:
            is_valid = False
        if not is_valid:
            raise SpecificationError(f"{what} has missing or invalid parameters.")
        return margin

    @classmethod
    def _newer(cls, given: Any) -> Marginal:
        quantiles = {level: float(f"{given.icdf(level):.10g}") for level in _KEYED_LEVELS}
        return cls(" ".join(str(given).split()), quantiles, variable=given)

    @classmethod
    def _classic(cls, what: str, given: Any) -> Marginal:
        from scipy import stats

        family: Any = getattr(given, "dist", given)
        listed = getattr(stats, str(getattr(family, "name", "")), None)
        if not (hasattr(listed, "ppf") and type(family).__name__ == type(listed).__name__):
            raise SpecificationError(
                f"{what} must be a named distribution of scipy.stats, such as norm(50, 10), not "
                f"{given!r}."
            )
        names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
        arguments = dict(zip(names, getattr(given, "args", ()), strict=False))
        arguments = dict(sorted((arguments | getattr(given, "kwds", {})).items()))
        if isinstance(family, stats.rv_discrete) and float(arguments.get("loc", 0)) % 1:
            shift = float(arguments.pop("loc"))
            return cls(family.name, arguments, shift)
        return cls(family.name, arguments)

    @property
    def is_numeric(self) -> bool:
        return self.family != "categories"

    @property
    def is_discrete(self) -> bool:
        """Whether a numeric law has atoms."""
        if self.variable is None:
            return hasattr(self._family, "pmf")
        return hasattr(self.variable, "pmf") and self.variable.pmf(self.variable.median()) > 0

    def from_normal(self, normal: np.ndarray) -> Any:
        """The feature at the same quantiles as these standard normal values."""
        if self.family == "norm":
            scale = self.parameters.get("scale", 1.0)
            return self.parameters.get("loc", 0.0) + np.where(scale > 0, scale, np.nan) * normal
        levels = np.clip(special.ndtr(normal), 1e-16, 1 - 1e-16)
        if self.variable is not None:
            return self.variable.icdf(levels)
        if not self.is_numeric:
            codes = np.cumsum(list(self.parameters.values()))[:-1].searchsorted(levels)
            return categorical(codes, list(self.parameters))
        if self.is_discrete:
            law = _frozen(self._family, **self.parameters)
            return _discrete_quantiles(law, levels) + self.shift
        return _quantile_function(self._family, **self.parameters)(levels)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self.from_normal(rng.standard_normal(n))

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """For a discrete law, the log of each value's probability."""
        law, given = (self.variable, {}) if self.variable else (self._family, self.parameters)
        if self.is_discrete:
            return law.logpmf(np.round(values - self.shift, 9), **given)
        return law.logpdf(values, **given)

    @property
    def _family(self) -> Any:
        from scipy import stats

        return getattr(stats, self.family)

    def __repr__(self) -> str:
        if self.variable is not None:
            return self.family
        shown = {**self.parameters, "loc": self.shift} if self.shift else self.parameters
        return f"{self.family}({', '.join(f'{k}={v:.12g}' for k, v in shown.items())})"


def _shares(what: str, given: Mapping[Any, Any]) -> dict[Any, float]:
    import pandas as pd

    shares: list[Any] = [share if isinstance(share, Real) else -1 for share in given.values()]
    if not (shares and min(shares) > 0 and abs(sum(shares) - 1) < 1e-9):
        raise SpecificationError(f"the probabilities of {what} must be positive and sum to 1.")
    if pd.Index(list(given)).hasnans:
        raise SpecificationError(f"{what} has a missing category. For missing values use Observed.")
    return {level: float(share) for level, share in given.items()}


@lru_cache(maxsize=256)
def _frozen(family: Any, **parameters: float) -> Any:
    return family(**parameters)


def _discrete_quantiles(law: Any, levels: np.ndarray) -> np.ndarray:
    """By a table of the distribution function, since SciPy searches for each level apart."""
    low, high = law.ppf([levels.min(initial=0.5), levels.max(initial=0.5)])
    if not high - low < len(levels):
        return law.ppf(levels)
    values = low + np.arange(round(high - low) + 1)
    return values[law.cdf(values[:-1]).searchsorted(levels)]


@lru_cache(maxsize=256)
def _quantile_function(family: Any, **parameters: float) -> Callable[[np.ndarray], np.ndarray]:
    """By interpolation where SciPy has no formula, and would search for each level apart."""
    from scipy import stats
    from scipy.stats import sampling

    law = family(**parameters)
    if type(family)._ppf is not stats.rv_continuous._ppf or np.isnan(law.support()).any():
        return law.ppf
    try:
        with np.errstate(all="ignore"):
            low, centre, high = law.ppf([_FAR_TAIL, 0.5, 1 - _FAR_TAIL])
            return sampling.NumericalInversePolynomial(law, center=centre, domain=(low, high)).ppf
    except (RuntimeError, ValueError):  # A density with a pole cannot be interpolated.
        return law.ppf
