"""A law that is declared by a model formula and its coefficients."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import special

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.links import LINKS, LinearIndex
from karmic_sim.base.streams import Stream
from karmic_sim.base.text import Words, counted, listed, literal, number
from karmic_sim.base.validation import number_between
from karmic_sim.base.words import value_in_words
from karmic_sim.distributions.features import Copula, complete_rows, read_features
from karmic_sim.distributions.frozen_terms import FrozenTerms
from karmic_sim.distributions.integrals.panels import gauss_panels
from karmic_sim.distributions.integrals.points import sobol_points
from karmic_sim.distributions.law import ClosedForms, LawBase, StatedFacts, is_frame, take
from karmic_sim.distributions.normal_index import NormalIndex
from karmic_sim.distributions.solved_index import WeightedIndex
from karmic_sim.formulas.array_frame import RESPONSE, ArrayFrame
from karmic_sim.formulas.columns import pandas_frame
from karmic_sim.formulas.formula import Formula

if TYPE_CHECKING:
    import pandas as pd

_REFERENCE_ROWS = 2**17
_REFERENCE_NUMBERS = 2**23
_MOST_TERMS_IN_WORDS = 6
_ONE_COEFFICIENT = "coefficients__"


@dataclass(frozen=True, eq=False)
class FormulaLaw(LawBase):
    """P(Y=1 | x) is a GLM with these coefficients, on features of a chosen law.

    A linear predictor on normal features is integrated exactly, in any dimension.

    Parameters
    ----------
    formula
        As for `GLM`. Terms that learn from data, such as `poly`, learn once, from a fixed sample.
    coefficients
        A dict by the names of a fit's `params`, or a list in their order, without the intercept.
        `vary` reaches each by its name. With `auc` they are relative, and equal if left out.
    features
        A number of standard normals, named x1, x2, …; or a DataFrame, whose rows are resampled;
        or a dict of name → law. A law is a distribution of `scipy.stats`, a dict of category →
        probability, or a list of categories, in which repeats count.
    correlation
        Of the features' normal scores (a Gaussian copula): one number for all pairs, or a matrix.
        A DataFrame is matched by its labels.
    intercept, prevalence
        The intercept, or the P(Y=1) that it should give. With neither, the intercept is 0.
    auc
        The AUC that the true η should have. One factor scales all the coefficients to give it.
    link
        "logit", "probit" or "cloglog".

    Attributes
    ----------
    params
        The intercept and the coefficients, as a fit of the same formula names them.

    Examples
    --------
    >>> import karmic_sim as km
    >>> import numpy as np
    >>> law = km.FormulaLaw(
    ...     "y ~ x1 * x2", coefficients=[1, 0.5, 0.3], features=2, correlation=0.3, prevalence=0.05
    ... )
    >>> X, y = law.sample(100_000, np.random.default_rng(0))
    >>> round(float(y.mean()), 2), list(law.params.index)
    (0.05, ['Intercept', 'x1', 'x2', 'x1:x2'])
    >>> law = km.FormulaLaw("y ~ .", features=10, auc=0.85, prevalence=0.2)
    >>> law.params.round(3).tolist()[:3]
    [-2.074, 0.557, 0.557]
    """

    formula: str
    coefficients: Sequence[float] | Mapping[str, float] | np.ndarray | None = None
    features: Any = None
    _: KW_ONLY
    correlation: Any = 0.0
    intercept: float | None = None
    prevalence: float | None = None
    auc: float | None = None
    link: str = "logit"

    revision: ClassVar[int] = 1
    title = "regression model"
    _copula: Copula | None = field(init=False, compare=False, repr=False)
    _terms: FrozenTerms = field(init=False, compare=False, repr=False)
    _constant: float = field(init=False, compare=False, repr=False)
    _slopes: np.ndarray = field(init=False, compare=False, repr=False)
    """The intercept and the coefficients, once they give any `prevalence` and `auc`."""

    def __post_init__(self) -> None:
        if not isinstance(self.link, str) or self.link not in LINKS:
            raise unknown("link", self.link, LINKS)
        if self.intercept is not None and self.prevalence is not None:
            raise SpecificationError(
                "give intercept or prevalence, not both: each fixes the other."
            )
        if self.coefficients is None and self.auc is None:
            raise SpecificationError("give coefficients, or the auc that equal ones should give.")
        ranges = {"intercept": (-math.inf, math.inf), "prevalence": (0, 1), "auc": (0.5, 1)}
        for name, (low, high) in ranges.items():
            if (value := getattr(self, name)) is not None:
                self._set(name, number_between(name, value, low, high))
        self._read_features()
        reference = self._reference()
        self._set("_terms", terms := FrozenTerms(Formula(self.formula), self.columns, reference))
        if not terms.encoder.intercept and (self.intercept, self.prevalence) != (None, None):
            raise SpecificationError(
                f"the formula {self.formula!r} has no intercept, so it takes no intercept or "
                "prevalence."
            )
        if self.coefficients is not None:
            self._set("coefficients", terms.coefficients(self.coefficients))
        self._set("_constant", self.intercept or 0.0)
        self._set("_slopes", np.array(list(self._given.values())))
        if self.prevalence is not None or self.auc is not None:
            index = self._weighted_index(reference)
            scale = 1.0 if self.auc is None else index.scale_for(self.auc)
            self._set("_constant", index.intercept_at(scale))
            self._set("_slopes", scale * self._slopes)

    @property
    def columns(self) -> tuple[str, ...]:
        return self._copula.columns if self._copula else tuple(self.features.columns)

    @property
    def params(self) -> pd.Series:
        import pandas as pd

        values = [self._constant, *self._slopes] if self._terms.encoder.intercept else self._slopes
        return pd.Series(values, index=list(self._terms.encoder.columns), copy=True)

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        """n rows and their labels. The rows are a DataFrame, unless `features` is a number."""
        features, labels = self._rows(n, rng)
        if isinstance(self.features, dict) and not is_frame(features):
            features = ArrayFrame(features, self.columns).to_frame()
        return features, labels

    def draw(self, n: int, stream: Stream) -> tuple[Any, np.ndarray]:
        return self._rows(n, stream.generator())

    def eta(self, X: Any) -> np.ndarray:
        terms, offsets = self._terms.sums(pandas_frame(X), self._slopes)
        return LINKS[self.link].to_probability(self._constant + (terms + offsets))

    def closed_forms(self) -> ClosedForms:
        forms = self._normal.closed_forms() if self._normal else ClosedForms()
        index = self._linear_index()
        used = Formula(self.formula).variables(self.columns)
        return forms._replace(
            linear_index=index,
            relevant=tuple(name for name in used if not index or index.slopes[name]),
            support=None if self._copula else self.features,
        )

    def facts(self, threshold: float) -> StatedFacts:
        return self._normal.facts() if self._normal else StatedFacts()

    def parameters(self) -> dict[str, Any]:
        each = {_ONE_COEFFICIENT + name: value for name, value in self._given.items()}
        return super().parameters() | each

    def with_parameters(self, changes: Mapping[str, Any]) -> FormulaLaw:
        whole = {k: v for k, v in changes.items() if not k.startswith(_ONE_COEFFICIENT)}
        each = {k.removeprefix(_ONE_COEFFICIENT): v for k, v in changes.items() if k not in whole}
        law = replace(self, **whole) if whole else self
        return replace(law, coefficients=law._given | each) if each else law

    def words(self, varied: Collection[str]) -> Words:
        link, kind = self.link, LINKS[self.link].regression
        if "link" in varied:
            link, kind = "link", "regression"
        said = (
            rf"In it $\mathrm{{{link}}}\,\eta(x)$ = {self._index_in_words(varied)}. The features "
            f"are {self._features_in_words(varied)}."
        )
        if "auc" in varied or self.auc is not None:
            value = "that is varied" if "auc" in varied else f"of {value_in_words(self.auc)}"
            are_given = self.coefficients or {"coefficients", *self._terms.names} & {*varied}
            which = "are scaled to" if are_given else "are equal, and"
            said += f" The coefficients {which} give the true model an AUC {value}."
        return Words(f"a {kind} model", said)

    def _index_in_words(self, varied: Collection[str]) -> str:
        slopes = zip(self._terms.names, self._slopes, strict=True)
        terms = [f"{number(value)}\u00a0{literal(name)}" for name, value in slopes]
        if len(terms) > _MOST_TERMS_IN_WORDS:
            terms = [*terms[:2], "…", terms[-1]]
        terms += map(literal, self._terms.encoder.terms.offsets)
        # The scale that gives an AUC depends on every parameter.
        deciding = self.parameters() if self.auc else ("coefficients", "auc")
        if "formula" in varied:
            terms = ["the terms of a formula that is varied"]
        elif {*deciding, *self._terms.names} & {*varied}:
            terms = [f"the terms of {literal(self.formula)}"]
        where = ""
        if "prevalence" in varied or self.prevalence is not None:
            value = "" if "prevalence" in varied else f" of {value_in_words(self.prevalence)}"
            terms, where = ["$b$", *terms], f", where $b$ sets the prevalence{value}"
        elif "intercept" in varied:
            terms, where = ["$b$", *terms], ", where $b$ is the intercept"
        elif self.intercept:
            terms.insert(0, number(self.intercept))
        return " + ".join(terms).replace("+ −", "− ") + where

    def _features_in_words(self, varied: Collection[str]) -> str:
        if "features" in varied:
            said = "varied"
        elif isinstance(self.features, int):
            said = counted(self.features, "standard normal")
        elif isinstance(self.features, Mapping):
            said = listed(literal(f"{name} ~ {margin}") for name, margin in self.features.items())
        else:
            said = f"resampled from {counted(len(self.features), 'row')}"
        if "correlation" in varied or not isinstance(self.correlation, Real):
            return f"{said}, and they are correlated"
        if self.correlation:
            said += f", with a correlation of {value_in_words(self.correlation)} between any two"
            if self._copula and not self._copula.is_normal:
                said += " of their normal scores (a Gaussian copula)"
        return said

    @property
    def _given(self) -> Any:
        """The coefficients by name, before any scaling."""
        return self.coefficients or dict.fromkeys(self._terms.names, 1.0)

    @cached_property
    def _normal(self) -> NormalIndex | None:
        return self._normal_index()

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _read_features(self) -> None:
        features, response = read_features(self.features), Formula(self.formula).response
        copula = None
        if isinstance(features, int | dict):
            copula = Copula(features, self.correlation)
            self._set("correlation", copula.correlation)
        elif isinstance(self.correlation, Real) and self.correlation == 0:
            features = complete_rows(features.drop(columns=response, errors="ignore"))
        else:
            raise SpecificationError("a DataFrame's rows have their own correlation: give none.")
        self._set("features", features)
        self._set("_copula", copula)
        for name in {RESPONSE, response}.intersection(self.columns):
            raise SpecificationError(
                f"features: {name!r} is the response's name. Rename the feature."
            )

    def _reference(self) -> Any:
        """Rows that stand for the law of the features."""
        if self._copula is None:
            return self.features
        dim = len(self.columns)
        if self._copula.is_normal and Formula(self.formula).plain_columns(self.columns):
            return self._copula.sample(8, np.random.default_rng(0))
        count = min(_REFERENCE_ROWS, 2 ** int(math.log2(_REFERENCE_NUMBERS / dim)))
        return self._copula.rows(special.ndtri(sobol_points(count, dim, np.random.default_rng(0))))

    def _rows(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        uniform = rng.random(n)
        if self._copula:
            features = self._copula.sample(n, rng)
        else:
            features = take(self.features, rng.integers(len(self.features), size=n))
        return features, uniform < self.eta(features)

    def _linear_index(self) -> LinearIndex | None:
        if self._terms.encoder.plain is None:
            return None
        slopes = dict(zip(self._terms.encoder.plain, self._slopes.tolist(), strict=True))
        return LinearIndex(self._constant, slopes, self.link)

    def _normal_index(self) -> NormalIndex | None:
        index = self._linear_index()
        if not (index and self._slopes.any() and self._copula and self._copula.is_normal):
            return None
        return NormalIndex(self.columns, *self._copula.normal_form(), index)

    def _weighted_index(self, reference: Any) -> WeightedIndex:
        offsets: Any = 0.0
        if normal := self._normal_index():
            z, weights = gauss_panels(np.linspace(-10, 10, 801), 8)
            terms = normal.centre - self._constant + normal.spread * z
            weights = weights * np.exp(-z * z / 2)
        else:
            terms, offsets = self._terms.sums(reference, self._slopes)
            weights = np.ones(len(terms))
        link = LINKS[self.link]
        return WeightedIndex(terms, offsets, weights, link, self._constant, self.prevalence)
