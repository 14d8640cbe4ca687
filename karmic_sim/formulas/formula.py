"""R-style model formulas: from text and data to a model matrix and labels."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.base.errors import DataError, SpecificationError
from karmic_sim.formulas import columns, suspects
from karmic_sim.formulas.array_frame import RESPONSE, ArrayFrame
from karmic_sim.formulas.encoder import Coding, Encoder, coding_of, complete_rows
from karmic_sim.formulas.expressions import Learned, count_undefined, evaluate
from karmic_sim.formulas.response import (
    Response,
    case_weights,
    labels_of,
    one_class,
    response_values,
)
from karmic_sim.formulas.syntax import Call, Column, Expression, column
from karmic_sim.formulas.terms import Terms, expand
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
    level_numbers: Mapping[Expression, np.ndarray] = {}
    """For each categorical variable, the position of each row's value among its levels."""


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
        expand(self.text)

    @property
    def response(self) -> str:
        """The left side."""
        return expand(self.text).response.label

    def refuse_counts_and_offsets(self) -> None:
        """Refuse what only a likelihood can use."""
        terms = expand(self.text)
        if terms.offsets or terms.response.calls("cbind"):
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
        linear = set()
        for term in terms.terms:
            match term:
                case [Column(_, name)]:
                    linear.add(name)
                case [Call(_, "I" | "scale" | "poly" | "bs" | "ns", [Column(_, name), *_])]:
                    linear.add(name)
        return terms.intercept and not terms.offsets and linear.issuperset(relevant)

    def check(self, names: Iterable[str]) -> None:
        """Refuse a formula that cannot be fitted to simulated data with these features."""
        names = tuple(names)
        terms = expand(self.text, names)
        if self.weights is not None and self.weights not in names:
            raise SpecificationError(f"weights: {columns.no_such_column(self.weights, names)}")
        if terms.response != column(RESPONSE):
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
        source = columns.read(frame, terms.columns)
        learned: Learned = {}
        needed: dict[Any, Any] = {v: evaluate(v, source, learned) for v in terms.variables}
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

        for variable in () if simulated else terms.variables:
            suspects.check_variable(variable, values[variable], source)
            if terms.intercept and variable not in terms.offsets:
                suspects.check_varies(variable, values[variable])
        codings = {variable: coding_of(variable, values[variable]) for variable in terms.variables}
        for variable in codings if labels.dtype == bool else ():
            suspects.refuse_identifier(variable, codings[variable].levels, len(labels))
        schema = {name: values[:0].copy() for name, values in source.items()}
        encoder = Encoder(terms, intercept, codings, learned, schema)
        level_numbers = encoder.level_numbers(values)
        return ModelData(
            encoder.assemble(values | level_numbers, len(labels)),
            labels,
            encoder.columns,
            response,
            len(frame) - len(labels),
            encoder,
            None if kept.all() else kept,
            weights,
            encoder.sum_of_offsets(values) if terms.offsets else None,
            trials,
            level_numbers,
        )


@lru_cache(maxsize=256)
def _plain_encoder(text: str, names: tuple[str, ...], intercept: bool | None) -> Encoder | None:
    """The encoder of an `ArrayFrame`, if it learns nothing from the rows and so can be shared."""
    terms = expand(text, names)
    if not (terms.plain and terms.response.label == RESPONSE and set(terms.named) <= set(names)):
        return None
    codings = dict.fromkeys(terms.variables, Coding())
    schema = dict.fromkeys(terms.columns, np.empty(0))
    return Encoder(terms, terms.intercept if intercept is None else intercept, codings, {}, schema)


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
        if count := count_undefined(variable, needed[variable], source):
            warnings.warn(
                f"{variable} is undefined in {count:,} rows, which are dropped.", stacklevel=5
            )
