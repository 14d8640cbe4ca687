"""A law that is declared by a model formula and its coefficients."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import special

from karmic_sim.base.errors import SpecificationError, blamed, unknown
from karmic_sim.base.items import as_text
from karmic_sim.base.links import LINKS, LinearIndex
from karmic_sim.base.streams import Stream
from karmic_sim.base.text import Words, counted, listed, literal, number
from karmic_sim.base.validation import number_between
from karmic_sim.base.words import value_in_words
from karmic_sim.distributions.features import Copula, complete_rows, read_features
from karmic_sim.distributions.integrals.panels import gauss_panels
from karmic_sim.distributions.integrals.points import sobol_points
from karmic_sim.distributions.law import ClosedForms, LawBase, StatedFacts, is_frame, take
from karmic_sim.distributions.normal_index import NormalIndex
from karmic_sim.distributions.solved_index import IndexLaw
from karmic_sim.formulas.array_frame import RESPONSE, ArrayFrame, as_frame
from karmic_sim.formulas.columns import pandas_frame
from karmic_sim.formulas.formula import Formula

if TYPE_CHECKING:
    import pandas as pd

_REFERENCE_ROWS = 2**17
_REFERENCE_NUMBERS = 2**23
_PIECE_NUMBERS = 2**22
_MOST_SHOWN = 12
_MOST_TERMS_IN_WORDS = 6


@dataclass(frozen=True, eq=False, repr=False)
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
    _copula: Copula | None = field(init=False, compare=False)
    _encoder: Any = field(init=False, compare=False)
    _given: dict[str, float] = field(init=False, compare=False)
    _offset: float = field(init=False, compare=False)
    _slopes: np.ndarray = field(init=False, compare=False)
    _normal: NormalIndex | None = field(init=False, compare=False)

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
        has_intercept = self._learn_terms(reference)
        if not has_intercept and (self.intercept is not None or self.prevalence is not None):
            raise SpecificationError(
                f"the formula {self.formula!r} has no intercept, so it takes no intercept or "
                "prevalence."
            )
        names = self._encoder.columns[has_intercept:]
        self._set("_given", dict.fromkeys(names, 1.0))
        if self.coefficients is not None:
            self._set("_given", _read_coefficients(self.coefficients, names))
            self._set("coefficients", dict(self._given))
        self._set("_slopes", np.array([0.0] * has_intercept + list(self._given.values())))
        self._set("_offset", self.intercept or 0.0)
        self._set("_normal", self._normal_index())
        if self.prevalence is not None or self.auc is not None:
            index = self._index_law(reference)
            scale = 1.0 if self.auc is None else index.scale_for(self.auc)
            self._set("_slopes", scale * self._slopes)
            self._set("_offset", index.intercept_at(scale))
            self._set("_normal", self._normal_index())

    @property
    def columns(self) -> tuple[str, ...]:
        return self._copula.columns if self._copula else tuple(self.features.columns)

    @property
    def params(self) -> pd.Series:
        import pandas as pd

        values = self._slopes.copy()
        values[: len(values) - len(self._named)] = self._offset
        return pd.Series(values, index=list(self._encoder.columns))

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        """n rows and their labels. The rows are a DataFrame, unless `features` is a number."""
        features, labels = self._rows(n, rng)
        if isinstance(self.features, dict):
            features = as_frame(self._as_data(features))
        return features, labels

    def draw(self, n: int, stream: Stream) -> tuple[Any, np.ndarray]:
        return self._rows(n, stream.generator())

    def eta(self, X: Any) -> np.ndarray:
        terms, offsets = self._terms(pandas_frame(X))
        return LINKS[self.link].to_probability(self._offset + (terms + offsets))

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
        each = {f"coefficients__{name}": value for name, value in self._given.items()}
        return super().parameters() | each

    def with_parameters(self, changes: Mapping[str, Any]) -> FormulaLaw:
        whole = {name: value for name, value in changes.items() if name not in self._one_by_one}
        law = replace(self, **whole) if whole else self
        each = {self._one_by_one[name]: changes[name] for name in changes.keys() - whole.keys()}
        return replace(law, coefficients=law._given | each) if each else law

    def words(self, varied: Collection[str]) -> Words:
        slopes = self._named.items()
        terms = [f"{number(value)}\u00a0{literal(name)}" for name, value in slopes]
        deciding = {"coefficients", "auc", *self._named}
        if self.auc is not None:
            deciding |= {*self.parameters()}
        if deciding & {*varied}:
            terms = [f"the terms of {literal(self.formula)}"]
        elif len(terms) > _MOST_TERMS_IN_WORDS:
            terms = [*terms[:2], "…", terms[-1]]
        intercept = ""
        if "prevalence" in varied or self.prevalence is not None:
            value = "" if "prevalence" in varied else f" of {value_in_words(self.prevalence)}"
            terms, intercept = ["$b$", *terms], f", where $b$ sets the prevalence{value}"
        elif "intercept" in varied:
            terms, intercept = ["$b$", *terms], ", where $b$ is the intercept"
        elif self.intercept:
            terms.insert(0, number(self.intercept))
        link, kind = self.link, LINKS[self.link].regression
        if "link" in varied:
            link, kind = "link", "regression"
        index, scaled = " + ".join(terms).replace("+ −", "− "), ""
        if "auc" in varied or self.auc is not None:
            value = "that is varied" if "auc" in varied else f"of {value_in_words(self.auc)}"
            which = "are equal, and" if self.coefficients is None else "are scaled to"
            scaled = f" The coefficients {which} give the true model an AUC {value}."
        return Words(
            f"a {kind} model",
            rf"In it $\mathrm{{{link}}}\,\eta(x)$ = {index}{intercept}. The features are "
            f"{self._features_in_words(varied)}.{scaled}",
        )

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
        return said

    def describe(self) -> str:
        return repr(self)

    def __repr__(self) -> str:
        features, correlation = self.features, self.correlation
        if is_frame(features):
            features = f"{len(features):,} resampled rows"
        elif isinstance(features, dict):
            features = _abridged([f"{name} ~ {margin}" for name, margin in features.items()])
        shown = {
            "coefficients": _abridged([f"{k}={v:.6g}" for k, v in self._named.items()]),
            "features": features,
            "correlation": as_text(correlation) if np.any(correlation) else None,
            "intercept": self.intercept,
            "prevalence": self.prevalence,
            "auc": self.auc,
            "link": repr(self.link),
        }
        arguments = (f"{name}={as_text(text)}" for name, text in shown.items() if text is not None)
        return f"FormulaLaw({self.formula!r}, {', '.join(arguments)})"

    @property
    def _named(self) -> dict[str, float]:
        """The coefficients, after any scaling."""
        slopes = self._slopes[int(self._encoder.intercept) :]
        return dict(zip(self._given, slopes.tolist(), strict=True))

    @property
    def _one_by_one(self) -> dict[str, str]:
        return {f"coefficients__{name}": name for name in self._given}

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _read_features(self) -> None:
        features, response = read_features(self.features), Formula(self.formula).response
        if not is_frame(features):
            self._set("features", features)
            self._set("_copula", copula := Copula(features, self.correlation))
            self._set("correlation", copula.correlation)
        else:
            if not (isinstance(self.correlation, Real) and self.correlation == 0):
                raise SpecificationError(
                    "a DataFrame's rows have their own correlation: give none."
                )
            rows: Any = features
            self._set("features", complete_rows(rows.drop(columns=response, errors="ignore")))
            self._set("_copula", None)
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

    def _learn_terms(self, reference: Any) -> bool:
        """Freeze the formula's terms, and say whether the first is an intercept."""
        formula, frame = Formula(self.formula), as_frame(self._as_data(reference))
        frame[formula.response] = np.arange(len(frame)) % 2
        with blamed(f"formula {self.formula!r}"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            data = formula.model_data(frame)
        self._set("_encoder", data.encoder)
        if data.n_dropped:
            self._refuse_undefined(frame)
        return data.encoder.intercept

    def _refuse_undefined(self, data: Any) -> None:
        """Name a term that has no value where its features have one."""
        for term, count in self._encoder.undefined(data).items():
            if count:
                raise SpecificationError(
                    f"formula {self.formula!r}: {term} is undefined in {count:,} of {len(data):,} "
                    "rows that these features give. Give them a law within the term's range."
                )

    def _as_data(self, X: Any) -> Any:
        return X if is_frame(X) else ArrayFrame(np.asarray(X, dtype=float), self.columns)

    def _terms(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's sum of terms, and its offset. The model matrix is built in pieces."""
        terms, offsets = np.empty((2, len(X)))
        step = _PIECE_NUMBERS // max(len(self._slopes), 1)
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            data = self._as_data(X if len(X) <= step else take(X, rows))
            terms[rows] = self._encoder.transform(data) @ self._slopes
            offsets[rows] = self._encoder.offset(data)
        if self._encoder.plain is None and np.isnan(terms).any():
            self._refuse_undefined(self._as_data(X))
        return terms, offsets

    def _rows(self, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        uniform = rng.random(n)
        if self._copula:
            features = self._copula.sample(n, rng)
        else:
            features = take(self.features, rng.integers(len(self.features), size=n))
        return features, uniform < self.eta(features)

    def _linear_index(self) -> LinearIndex | None:
        if self._encoder.plain is None:
            return None
        slopes = dict(zip(self._encoder.plain, self._named.values(), strict=True))
        return LinearIndex(self._offset, slopes, self.link)

    def _normal_index(self) -> NormalIndex | None:
        index = self._linear_index()
        if not (index and self._slopes.any() and self._copula and self._copula.is_normal):
            return None
        return NormalIndex(self.columns, *self._copula.normal_form(), index)

    def _index_law(self, reference: Any) -> IndexLaw:
        offsets: Any = 0.0
        if self._normal:
            z, weights = gauss_panels(np.linspace(-10, 10, 801), 8)
            terms = self._normal.centre - self._offset + self._normal.spread * z
            weights = weights * np.exp(-z * z / 2)
        else:
            terms, offsets = self._terms(reference)
            weights = np.ones(len(terms))
        return IndexLaw(terms, offsets, weights, LINKS[self.link], self._offset, self.prevalence)


def _read_coefficients(given: Any, names: tuple[str, ...]) -> dict[str, float]:
    terms = f"The formula has {len(names)} besides the intercept: {_abridged(names)}."
    if hasattr(given, "items"):
        given = dict(given.items())
        for name in given.keys() - set(names):
            raise SpecificationError(f"coefficients: there is no term {name!r}. {terms}")
        for name in (name for name in names if name not in given):
            raise SpecificationError(f"coefficients: the term {name!r} has none. {terms}")
        values = [given[name] for name in names]
    else:
        values = list(given) if np.ndim(given) else [given]
        if len(values) != len(names):
            raise SpecificationError(f"coefficients has {len(values)} number(s). {terms}")
    for name, value in zip(names, values, strict=True):
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise SpecificationError(
                f"the coefficient of {name!r} must be a number, not {value!r}."
            )
    return dict(zip(names, map(float, values), strict=True))


def _abridged(texts: Sequence[str]) -> str:
    shown = [*texts[:3], "…", texts[-1]] if len(texts) > _MOST_SHOWN else texts
    return f"({', '.join(shown)})"
