"""The usable rows of a data frame, and which of their two classes is positive."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.base.errors import DataError
from karmic_sim.base.positive_class import evident_positive, unnamed
from karmic_sim.classifiers.splits import Split, frame_groups, indicator_groups, make_folds
from karmic_sim.estimators.scores import own_response
from karmic_sim.formulas.array_frame import RESPONSE
from karmic_sim.formulas.columns import names_of, positions, without
from karmic_sim.formulas.formula import Formula
from karmic_sim.formulas.response import Response, read_response

if TYPE_CHECKING:
    import pandas as pd


class FrameRows(NamedTuple):
    """The rows that are `kept` of a frame, whose response is in `response_column`."""

    data: pd.DataFrame
    labels: np.ndarray
    kept: np.ndarray
    response: Response
    response_column: str
    categories: Iterable[np.ndarray]
    weights: np.ndarray | None = None

    def labelled(self, which: Any) -> pd.DataFrame:
        return self.data.iloc[which]

    def features(self, which: Any) -> pd.DataFrame:
        return without(self.data.iloc[which], self.response_column)

    def frame(self, which: Any) -> pd.DataFrame:
        return self.features(which)

    def folds(
        self, cv: Any, whole: pd.DataFrame, groups: np.ndarray | None, rng: np.random.Generator
    ) -> list[Split]:
        """A splitter sees the whole frame, since positions that it holds count every row."""
        if isinstance(cv, int):
            return make_folds(cv, self.labels, rng, self.categories)
        kept, labels = self.kept, np.zeros(len(whole), dtype=bool)
        labels[kept] = self.labels
        metadata: dict[str, Any] = {} if groups is None else {"groups": groups}
        folds = make_folds(cv, labels, rng, X=without(whole, self.response.name), **metadata)
        place = kept.cumsum() - 1
        return [Split(*(place[part][kept[part]] for part in fold)) for fold in folds]


class Positive(NamedTuple):
    """What the user said of the positive class, in the argument of that name."""

    label: Any
    argument: str = "positive"
    matters: bool = True
    """Whether the result depends on which class it is."""

    def as_second(self, response: Response, labels: np.ndarray | None) -> Response:
        """The response with that class as its second level. `labels` mark its present second."""
        label, (first, second) = self.label, response.levels
        if label is None:
            label = evident_positive(first, second)
        if label is None:
            if self.matters:
                raise unnamed(response.levels, labels, self.argument)
            return response
        if np.ndim(label) or label not in {first, second}:
            raise DataError(
                f"{self.argument}={label!r} is not a label of {response.name!r}, whose labels are "
                f"{first!r} and {second!r}."
            )
        return response if label == second else Response(response.name, (second, first))


def plain_rows(name: str, frame: pd.DataFrame, positive: Positive) -> FrameRows:
    """The rows that have a label. Missing features are the model's own affair."""
    if name not in names_of(frame):
        raise DataError(f"there is no column {name!r}. Name the column of labels with response=.")
    response, labels, kept = read_response(name, frame)
    data = frame.loc[kept]
    rows = FrameRows(data, labels, kept, response, name, frame_groups(without(data, name)))
    return _turned_to(positive, rows)


def formula_rows(formula: Formula, frame: pd.DataFrame, positive: Positive) -> FrameRows:
    """The rows that are complete in what the formula reads."""
    data = formula.model_data(frame)
    kept = np.ones(len(frame), dtype=bool) if data.kept is None else data.kept
    complete = frame.loc[kept]
    categories = chain(data.level_numbers.values(), indicator_groups(data.matrix))
    rows = FrameRows(
        complete, data.labels, kept, data.response, formula.response, categories, data.weights
    )
    return _turned_to(positive, rows)


def prefit_rows(model: Any, frame: pd.DataFrame, name: str | None, positive: Positive) -> FrameRows:
    """The rows that have a label and, for a fit of a formula, are complete."""
    known = own_response(model)
    rows = plain_rows(name or (known.name if known else RESPONSE), frame, positive)
    if known is None:
        return rows
    scored = ~np.isnan(model.predict(rows.features(slice(None))))
    kept = rows.kept.copy()
    kept[kept] = scored
    return rows._replace(data=rows.data.loc[scored], labels=rows.labels[scored], kept=kept)


def as_in_a_study(rows: FrameRows) -> FrameRows:
    """With the labels as 0 and 1 in a first column "y", so that a user's class serves for both."""
    data = rows.features(slice(None)).copy()
    if RESPONSE in names_of(data):
        raise DataError(
            f"your own estimator gets the response as {RESPONSE!r}: rename that feature."
        )
    data.insert(0, RESPONSE, rows.labels.astype(np.int64))
    return rows._replace(data=data, response_column=RESPONSE)


def _turned_to(positive: Positive, rows: FrameRows) -> FrameRows:
    """The rows with that class as the second level, in the column that the model reads too."""
    import pandas as pd

    response = positive.as_second(rows.response, rows.labels)
    if response == rows.response:
        return rows
    if response.name not in names_of(rows.data):
        raise DataError(
            f"the response {response.name!r} is an expression. Write it so that "
            f"{response.levels[1]!r} is its second level, or make it a column."
        )
    data, labels = rows.data.copy(), ~rows.labels
    [at] = positions([response.name], names_of(data))
    data.isetitem(at, pd.Categorical.from_codes(labels.astype(int), list(response.levels)))
    return rows._replace(data=data, labels=labels, response=response)
