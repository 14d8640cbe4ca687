"""R-style model formulas: from text and data to a model matrix and labels."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.base.errors import DataError, SpecificationError
from karmic_sim.formulas import columns, expressions, suspects
from karmic_sim.formulas.array_frame import RESPONSE, ArrayFrame
from karmic_sim.formulas.encoder import Encoder, PlainEncoder, TermEncoder, coding_of, complete_rows
from karmic_sim.formulas.response import (
    Response,
    case_weights,
    labels_of,
    one_class,
    response_values,
)
from karmic_sim.formulas.schema import Schema
from karmic_sim.formulas.terms import Terms, expand, outline
from karmic_sim.formulas.values import is_missing

if TYPE_CHECKING:
    import pandas as pd

_SIMULATED = Response(RESPONSE, (0, 1))
_WEIGHTS = "weights"


class ModelData(NamedTuple):
    """The rows that a model is fitted to. The matrix may be shared: do not write to it."""

    matrix: np.ndarray
    labels: np.ndarray
    """Bools or, for a response of counts or proportions, each row's share of successes."""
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
        outline(self.text)

    @property
    def response(self) -> str:
        """The left side."""
        return outline(self.text).response.label

    def refuse_counts_and_offsets(self) -> None:
        """Refuse what only a likelihood can use."""
        terms = outline(self.text)
        if terms.offsets or terms.response.function == "cbind":
            raise SpecificationError(f"formula {self.text!r}: offset() and cbind() are for a GLM.")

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
        return terms.intercept and not terms.offsets and linear.issuperset(relevant)

    def check(self, names: Iterable[str]) -> None:
        """Refuse a formula that cannot be fitted to simulated data with these features."""
        names = tuple(names)
        terms = expand(self.text, names)
        if self.weights is not None and self.weights not in names:
            raise SpecificationError(f"weights: {columns.no_such_column(self.weights, names)}")
        if terms.response != expressions.column(RESPONSE):
            raise SpecificationError(
                f"formula {self.text!r}: the response of simulated data is {RESPONSE!r}, "
                f"not {self.response!r}."
            )
        for name in terms.named:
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

        `intercept=False` leaves out the column of ones and changes nothing else. `weights` has
        one number for each row. A response of counts or proportions is refused unless `counts`.
        """
        if isinstance(data, ArrayFrame) and weights is None and self.weights is None:
            encoder, labels = _plain_encoder(self.text, data.names, intercept), data.labels
            if encoder is not None and labels is not None and len(labels):
                if np.count_nonzero(labels) in (0, len(labels)):
                    raise one_class(RESPONSE, int(labels[0]))
                matrix = encoder.transform(data)
                return ModelData(matrix, labels, encoder.columns, _SIMULATED, 0, encoder)
        simulated = isinstance(data, ArrayFrame)
        frame = data.to_frame() if simulated else columns.pandas_frame(data)
        found = self._from_frame(frame, intercept, weights, simulated)
        if found.labels.dtype != bool and not counts:
            raise DataError(
                f"the response {self.response} holds counts or proportions, which only GLM.fit "
                "takes. Give each class its own row, and the counts as weights."
            )
        return found

    def _from_frame(
        self, frame: pd.DataFrame, intercept: bool | None, weights: Any, simulated: bool
    ) -> ModelData:
        names = columns.names_of(frame)
        terms = expand(self.text, tuple(name for name in names if name != self.weights))
        intercept = terms.intercept if intercept is None else intercept
        for name in (*terms.response.columns, *terms.named):
            if name not in names:
                raise DataError(columns.no_such_column(name, names))
        if not len(frame):
            raise DataError("the data have no rows.")

        # As in R, functions see every row, and then the incomplete rows are dropped.
        source, dates = columns.read_noting_dates(frame, terms.columns)
        learned = {variable: expressions.learn(variable, source) for variable in terms.variables}
        needed: dict[Any, Any] = {variable: learned[variable][0] for variable in learned}
        needed[terms.response] = response_values(terms.response, frame)
        weights = case_weights(self.weights if weights is None else weights, frame)
        if weights is not None:
            needed[_WEIGHTS] = weights
        kept, values = complete_rows(needed, len(frame))
        if not kept.all():
            _explain_drops(terms, needed, source, kept)
        response, labels, weights, trials = labels_of(
            self.response, values[terms.response], values.get(_WEIGHTS)
        )

        schema = Schema.of(source, dates)
        for variable in () if simulated else terms.variables:
            suspects.check_variable(variable, values[variable], dates)
            if terms.intercept and variable not in terms.offsets:
                suspects.check_varies(variable, values[variable])
        codings = {v: coding_of(v, values[v], learned[v][1]) for v in terms.variables}
        for variable in codings if labels.dtype == bool else ():
            suspects.refuse_identifier(variable, codings[variable].levels, len(labels))
        general = TermEncoder(terms, intercept, codings, schema)
        numeric = terms.plain and all(coding.levels is None for coding in codings.values())
        encoder = PlainEncoder(terms.columns, intercept, schema) if numeric else general
        return ModelData(
            general.assemble(values, len(labels)),
            labels,
            encoder.columns,
            response,
            len(frame) - len(labels),
            encoder,
            None if kept.all() else kept,
            weights,
            general.sum_of_offsets(values) if terms.offsets else None,
            trials,
        )


@lru_cache(maxsize=256)
def _plain_encoder(
    text: str, names: tuple[str, ...], intercept: bool | None
) -> PlainEncoder | None:
    """The encoder of a table, if it has nothing to learn from the rows and so can be shared."""
    terms = expand(text, names)
    if terms.plain and terms.response.label == RESPONSE and set(terms.named) <= set(names):
        return PlainEncoder(terms.columns, terms.intercept if intercept is None else intercept)
    return None


def _explain_drops(
    terms: Terms, needed: dict[Any, Any], source: dict[str, Any], kept: np.ndarray
) -> None:
    """Refuse to drop every row, and warn where a function is undefined on known values."""
    if not kept.any():
        missing = {str(key): int(is_missing(values).sum()) for key, values in needed.items()}
        worst = max(missing, key=missing.__getitem__)
        raise DataError(
            f"no row is complete: {worst!r} is missing in {missing[worst]:,} of {len(kept):,} rows."
        )
    for variable in terms.variables:
        known, _ = complete_rows({name: source[name] for name in variable.columns}, len(kept))
        if count := np.count_nonzero(is_missing(needed[variable]) & known):
            warnings.warn(
                f"{variable} is undefined in {count:,} rows, which are dropped.", stacklevel=5
            )
