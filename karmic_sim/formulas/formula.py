"""R-style model formulas: from text and data to a model matrix and labels."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.errors import DataError, SpecificationError
from karmic_sim.formulas import columns, expressions
from karmic_sim.formulas.array_frame import RESPONSE, ArrayFrame
from karmic_sim.formulas.encoder import (
    Encoder,
    PlainEncoder,
    TermEncoder,
    coding_of,
    complete_rows,
    settle,
)
from karmic_sim.formulas.response import (
    Response,
    case_weights,
    one_class,
    response_values,
    two_classes,
)
from karmic_sim.formulas.syntax import Terms, expand, parse

if TYPE_CHECKING:
    import pandas as pd

_SIMULATED = Response(RESPONSE, (0, 1))


class ModelData(NamedTuple):
    """The rows that a model is fitted to. The matrix may be shared: do not write to it."""

    matrix: np.ndarray
    labels: np.ndarray
    columns: tuple[str, ...]
    response: Response
    n_dropped: int
    encoder: Encoder
    kept: np.ndarray | None = None
    """For each row of the data, whether it is in the matrix; None if all are."""
    weights: np.ndarray | None = None
    """How many observations each row stands for; None if each stands for one."""
    offset: np.ndarray | None = None
    trials: np.ndarray | None = None
    """Each row's successes plus failures, if the response is `cbind` of them."""


@dataclass(frozen=True)
class Formula:
    """A formula such as `y ~ . - id + poly(age, 2)`, with R's meaning."""

    text: str
    weights: str | None = None
    """The column of case weights."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise SpecificationError(f"a formula is text such as 'y ~ .', not {self.text!r}.")
        if not isinstance(self.weights, str | None):
            raise SpecificationError(
                "weights is the name of a column. Give the numbers themselves to "
                "fit(frame, weights=...)."
            )
        parse(self.text)

    @property
    def response(self) -> str:
        """The left side."""
        return parse(self.text).response.label

    def variables(self, names: Iterable[str]) -> tuple[str, ...]:
        """The features that the model uses, on data with these columns."""
        return expand(self.text, tuple(names)).columns

    def plain_columns(self, names: Iterable[str]) -> tuple[str, ...] | None:
        """The features, if every term is one of them as it stands."""
        terms = expand(self.text, tuple(names))
        return terms.columns if terms.plain else None

    def spans_lines(self, relevant: Iterable[str], names: Iterable[str]) -> bool:
        """Whether the model holds an intercept, and each relevant column as a linear term."""
        terms = expand(self.text, tuple(names))
        linear = {expressions.linear_in(term[0]) for term in terms.terms if len(term) == 1}
        return terms.intercept and linear.issuperset(relevant)

    def check(self, names: Iterable[str]) -> None:
        """Refuse a formula that cannot be fitted to simulated data with these features."""
        parsed, names = parse(self.text), tuple(names)
        if parsed.response != expressions.column(RESPONSE):
            raise SpecificationError(
                f"formula {self.text!r}: the response of simulated data is {RESPONSE!r}, "
                f"not {self.response!r}."
            )
        for name in (*parsed.named, *self.variables(names)):
            if name not in names:
                message = columns.no_such_column(name, names)
                raise SpecificationError(f"formula {self.text!r}: {message}")

    def model_data(
        self,
        data: ArrayFrame | pd.DataFrame,
        *,
        intercept: bool | None = None,
        weights: Any = None,
        counts: bool = False,
    ) -> ModelData:
        """The matrix and labels of the complete rows.

        `intercept=False` leaves out the column of ones and changes nothing else.
        """
        if not isinstance(data, ArrayFrame):
            return self._from_frame(columns.pandas_frame(data), intercept, weights)
        encoder = _plain_encoder(self.text, data.names, intercept)
        labels = data.labels
        weighted = weights is not None or self.weights is not None
        if encoder is None or labels is None or not len(labels) or weighted:
            return self._from_frame(data.to_frame(), intercept, weights)
        if np.count_nonzero(labels) in (0, len(labels)):
            raise one_class(RESPONSE, int(labels[0]))
        return ModelData(encoder.transform(data), labels, encoder.columns, _SIMULATED, 0, encoder)

    def _from_frame(self, frame: pd.DataFrame, intercept: bool | None, weights: Any) -> ModelData:
        parsed, names = parse(self.text), columns.names_of(frame)
        outcome = response_values(parsed.response, frame)
        for name in parsed.named:
            if name not in names:
                raise DataError(columns.no_such_column(name, names))
        terms = expand(self.text, tuple(name for name in names if name != self.weights))
        intercept = terms.intercept if intercept is None else intercept

        source = columns.read(frame, terms.columns)
        weights = case_weights(self.weights if weights is None else weights, frame)
        needed: dict[Any, Any] = {None: outcome, **source}
        if weights is not None:
            needed[0] = weights
        kept, complete = complete_rows(needed, len(frame))
        if not kept.any():
            raise _no_rows({self.response: outcome, **source}, len(frame))
        values, steps = _learn(terms, complete, kept)
        response, labels = two_classes(self.response, outcome[kept])

        codings = {v: coding_of(v, values[v], steps[v]) for v in terms.variables}
        general = TermEncoder(terms, intercept, codings)
        matrix = general.assemble(values, len(labels))
        numeric = terms.plain and all(coding.levels is None for coding in codings.values())
        encoder = PlainEncoder(terms.columns, intercept) if numeric else general
        dropped = len(frame) - len(labels)
        return ModelData(
            matrix,
            labels,
            encoder.columns,
            response,
            dropped,
            encoder,
            kept if dropped else None,
            None if weights is None else weights[kept],
        )


@lru_cache(maxsize=256)
def _plain_encoder(
    text: str, names: tuple[str, ...], intercept: bool | None
) -> PlainEncoder | None:
    """The encoder of a table, if it has nothing to learn from the rows and so can be shared."""
    parsed, terms = parse(text), expand(text, names)
    if terms.plain and parsed.response.label == RESPONSE and set(parsed.named) <= set(names):
        return PlainEncoder(terms.columns, terms.intercept if intercept is None else intercept)
    return None


def _learn(
    terms: Terms, source: dict[Any, Any], kept: np.ndarray
) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """The variables' values and learned steps. Rows where one is undefined leave `kept`."""
    values, steps = {}, {}
    for variable in terms.variables:
        value, steps[variable] = expressions.learn(variable, source)
        values[variable] = settle(variable, value, kept)
    defined, complete = complete_rows(values, int(kept.sum()))
    if not defined.any():
        raise _no_rows({str(variable): values[variable] for variable in values}, len(defined))
    for variable in terms.variables if not defined.all() else ():
        if count := np.count_nonzero(columns.is_missing(values[variable])):
            warnings.warn(
                f"{variable} is undefined in {count:,} rows, which are dropped.", stacklevel=5
            )
    kept[kept] = defined
    return complete, steps


def _no_rows(data: dict[str, Any], rows: int) -> DataError:
    if not rows:
        return DataError("the data have no rows.")
    missing = {name: int(columns.is_missing(values).sum()) for name, values in data.items()}
    worst = max(missing, key=missing.__getitem__)
    return DataError(
        f"no row is complete: {worst!r} is missing in {missing[worst]:,} of {rows:,} rows."
    )
