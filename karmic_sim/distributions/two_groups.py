"""A law that is declared by the features' distribution in each class."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.items import implements
from karmic_sim.base.links import expit
from karmic_sim.base.text import Words, counted, literal
from karmic_sim.base.validation import number_between
from karmic_sim.base.words import value_in_words
from karmic_sim.distributions.law import ClosedForms, LawBase, feature_names
from karmic_sim.distributions.marginal import Marginal
from karmic_sim.metrics.base import Confusion

_EDGES = np.linspace(-7, 7, 4001)
"""The normal scores at which each group's line is cut into cells."""
_LARGEST_ATOM = 1e-6


@dataclass(frozen=True, eq=False)
class TwoGroups(LawBase):
    """P(Y=1) = prior, and each class has its own distribution of the features x1, x2, ….

    Parameters
    ----------
    negative, positive
        Distributions of `scipy.stats`, of one dimension or several, such as `lognorm(0.5)` or
        `multivariate_normal(mean, cov)`.
    prior
        P(Y=1).

    Examples
    --------
    >>> import karmic_sim as km
    >>> from scipy.stats import norm
    >>> law = km.TwoGroups(negative=norm(100, 10), positive=norm(120, 10), prior=0.2)
    >>> study = km.Study(
    ...     "example", distributions=[law], estimators=[km.GLM()],
    ...     metrics=["balanced_accuracy"], outcomes=["cutpoint"], n=[200], seeds=10,
    ... )
    >>> round(study.run()["bayes_cutpoint"].mean().item(), 3)
    110.0
    """

    negative: Any
    positive: Any
    prior: float = 0.5

    revision: ClassVar[int] = 1
    title = "two groups"

    def __post_init__(self) -> None:
        object.__setattr__(self, "prior", number_between("prior", self.prior, 0, 1))
        for name in ("negative", "positive"):
            object.__setattr__(self, name, _read_group(name, getattr(self, name)))
        if self.negative.dim != self.positive.dim:
            raise SpecificationError(
                f"the two groups must have the same dimension: negative has {self.negative.dim}, "
                f"and positive has {self.positive.dim}."
            )
        if self.negative.is_discrete != self.positive.is_discrete:
            raise SpecificationError("the two groups must both be continuous, or both discrete.")

    @property
    def columns(self) -> tuple[str, ...]:
        return feature_names(self.negative.dim)

    def sample(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        labels, features = rng.random(n) < self.prior, np.empty((n, self.negative.dim), order="F")
        for group, rows in ((self.negative, ~labels), (self.positive, labels)):
            if count := np.count_nonzero(rows):
                features[rows] = group.sample(count, rng).reshape(count, -1)
        return features, labels

    def eta(self, X: Any) -> np.ndarray:
        return special.expit(self._log_odds(np.asarray(X, dtype=float)))

    def closed_forms(self) -> ClosedForms:
        is_joint = isinstance(self.negative, Joint) or isinstance(self.positive, Joint)
        if is_joint or self.negative.is_discrete:
            return ClosedForms()
        cells = self._cells
        return ClosedForms() if cells.has_atom else ClosedForms(cells.confusion, None, cells.rows)

    def words(self, varied: Collection[str]) -> Words:
        negative = "varied" if "negative" in varied else literal(self.negative)
        positive = "varied" if "positive" in varied else literal(self.positive)
        prior = "varied" if "prior" in varied else value_in_words(self.prior)
        return Words(
            "a law of two groups",
            f"The prevalence is {prior}. The distribution of the features is {negative} in the "
            f"negative group, and {positive} in the positive one.",
        )

    def _log_odds(self, X: np.ndarray) -> np.ndarray:
        """The log odds of η, which are the prior's where neither group has a density."""
        with np.errstate(all="ignore"):
            ratio = np.ravel(self.positive.log_density(X)) - np.ravel(self.negative.log_density(X))
        return special.logit(self.prior) + np.clip(np.nan_to_num(ratio), -1e6, 1e6)

    @cached_property
    def _cells(self) -> _Cells:
        quantiles = [group.from_normal(_EDGES) for group in (self.negative, self.positive)]
        edges = np.union1d(*quantiles)
        negative, positive = (np.diff(special.ndtr(np.interp(edges, q, _EDGES))) for q in quantiles)
        masses = self.prior * positive + (1 - self.prior) * negative
        return _Cells(edges, self._log_odds(edges), masses)


class _Cells:
    """The line of one feature in narrow cells, within which the log odds are taken as linear."""

    def __init__(self, edges: np.ndarray, log_odds: np.ndarray, masses: np.ndarray) -> None:
        order = np.argsort(log_odds[:-1] + log_odds[1:], kind="stable")
        order = order[masses[order] > 0]
        is_rising = log_odds[order + 1] >= log_odds[order]
        first, last = order + ~is_rising, order + is_rising
        self._start, self._width = edges[first], edges[last] - edges[first]
        self._low, self._rise = log_odds[first], log_odds[last] - log_odds[first]
        self._masses = masses[order] / masses.sum()
        self._levels = np.append(0, self._masses.cumsum())

    @property
    def has_atom(self) -> bool:
        """Whether η is flat, other than at 0 or 1, on a part of the line that has some mass."""
        is_flat = (self._rise < 1e-9) & (np.abs(self._low) < 1e5)
        return bool(self._masses[is_flat].sum() > _LARGEST_ATOM)

    def confusion(self, threshold: Any) -> Confusion:
        cut = np.asarray(special.logit(threshold))[..., None]
        below = np.clip((cut - self._low) / np.maximum(self._rise, 1e-100), 0, 1)
        # Each part of a cell has the η of its own middle, so the best cut is a root of H exactly.
        parts = ((1 - below, (1 + below) / 2), (below, below / 2))
        tp, fp, fn, tn = (
            (share * expit(sign * (self._low + middle * self._rise))) @ self._masses
            for share, middle in parts
            for sign in (1, -1)
        )
        return tp, fp, fn, tn

    def rows(self, points: np.ndarray) -> np.ndarray:
        """The feature at these quantiles of η."""
        position = np.interp(points[:, 0], self._levels, np.arange(len(self._levels)))
        cell = np.minimum(position.astype(int), len(self._start) - 1)
        return (self._start[cell] + (position - cell) * self._width[cell])[:, None]


@dataclass(frozen=True)
class Joint:
    """A multivariate distribution of SciPy."""

    law: Any

    @cached_property
    def dim(self) -> int:
        return self.sample(2, np.random.default_rng(0)).shape[1]

    @property
    def is_discrete(self) -> bool:
        return not hasattr(self.law, "logpdf")

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return np.reshape(self.law.rvs(size=n, random_state=rng), (n, -1))

    def log_density(self, X: np.ndarray) -> np.ndarray:
        if self.is_discrete:
            return self.law.logpmf(X)
        # The Dirichlet distribution alone takes a point in each column.
        return self.law.logpdf(X.T if self._family == "dirichlet" else X)

    @property
    def _family(self) -> str:
        return type(self.law).__name__.removesuffix("_frozen")

    def __str__(self) -> str:
        return f"{self._family.replace('_', ' ')} in {counted(self.dim, 'dimension')}"


def _read_group(name: str, given: Any) -> Marginal | Joint:
    if isinstance(given, Joint):
        return given
    if type(given).__name__.endswith("_gen"):
        raise SpecificationError(f"the {name} group has missing or invalid parameters.")
    has_density = implements(given, "rvs", "logpdf") or implements(given, "rvs", "logpmf")
    if has_density and not hasattr(given, "ppf"):
        if getattr(getattr(given, "cov_object", None), "rank", np.inf) < getattr(given, "dim", 0):
            raise SpecificationError(f"the {name} group has a singular covariance, so no density.")
        return Joint(given)
    if not (group := Marginal.of(f"the {name} group", given)).is_numeric:
        raise SpecificationError(f"the {name} group must be a distribution of scipy.stats.")
    return group
