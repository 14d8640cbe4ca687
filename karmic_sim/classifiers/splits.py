"""The split of the data into rows for the model and rows for the threshold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.errors import DataError, OneClassError, SpecificationError
from karmic_sim.validation import whole_number

if TYPE_CHECKING:
    import pandas as pd

PREFIT = "prefit"


class Split(NamedTuple):
    """The rows that fit the model and those that tune the threshold, as slices or positions."""

    fitting: slice | np.ndarray
    tuning: slice | np.ndarray


def leading_split(count: int) -> Split:
    """The first rows go to the model. It suits simulated rows, which come in no order."""
    return Split(slice(count), slice(count, None))


def random_split(
    labels: np.ndarray, share: float, rng: np.random.Generator, groups: Iterable[np.ndarray] = ()
) -> Split:
    """`share` of each class goes to the model, at random.

    `groups` hold the rows' category numbers. The model gets a row of each class from every
    category that has one, so the split alone never hides a category or makes it separate the
    classes. A grouping is passed over if that would take half of the tuning rows.
    """
    counts = np.bincount(labels, minlength=2)
    if counts.min() < 2:
        raise DataError(
            "each class needs a row to fit on and a row to tune on, and the rarer class has "
            f"{counts.min()} sample in all."
        )
    quotas = np.clip(np.rint(share * counts), 1, counts - 1).astype(int)
    order = rng.permutation(len(labels))
    shuffled = labels[order]
    needed = np.zeros(len(labels), dtype=bool)
    for codes in groups:
        with_these = needed.copy()
        with_these[np.unique(2 * codes[order] + shuffled, return_index=True)[1]] = True
        if (2 * np.bincount(shuffled[with_these], minlength=2) <= counts + quotas).all():
            needed = with_these

    fitting = np.zeros(len(labels), dtype=bool)
    fitting[order[needed]] = True
    for label, quota in enumerate(quotas):
        in_class = shuffled == label
        left = max(quota - np.count_nonzero(needed & in_class), 0)
        fitting[order[in_class & ~needed][:left]] = True
    return Split(np.flatnonzero(fitting), np.flatnonzero(~fitting))


def checked_cv(cv: Any) -> Any:
    """None, "prefit", a number of folds, a splitter, or a list of (train, test) positions."""
    if cv is None or (isinstance(cv, str) and cv == PREFIT):
        return cv
    if isinstance(cv, Real):
        return whole_number("cv, the number of folds,", cv, least=2)
    if not isinstance(cv, str | type):
        if hasattr(cv, "split"):
            return cv
        if isinstance(cv, Iterable):
            return list(cv)
    raise SpecificationError(
        f"cv must be a number of folds, a splitter such as GroupKFold(), or 'prefit', not {cv!r}."
    )


def make_folds(cv: Any, labels: np.ndarray, rng: np.random.Generator) -> list[Split]:
    """The folds that `cv` stands for."""
    if isinstance(cv, int):
        return stratified_folds(labels, cv, rng)
    pairs = cv if isinstance(cv, list) else cv.split(np.zeros((len(labels), 1)), labels)
    return [Split(np.asarray(train), np.asarray(test)) for train, test in pairs]


def stratified_folds(labels: np.ndarray, count: int, rng: np.random.Generator) -> list[Split]:
    """Folds at random, each with its share of both classes."""
    rarer = np.bincount(labels, minlength=2).min()
    if rarer < count:
        raise OneClassError(
            f"cv={count} needs a row of each class in each fold, and the rarer class has {rarer} "
            f"sample(s) in all. Use fewer folds."
        )
    order = rng.permutation(len(labels))
    fold = np.empty(len(labels), dtype=int)
    fold[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % count
    return [Split(np.flatnonzero(fold != at), np.flatnonzero(fold == at)) for at in range(count)]


def indicator_groups(matrix: np.ndarray) -> Iterator[np.ndarray]:
    """The columns with just two values, which are categories in all but name."""
    for column in matrix.T:
        high = column == column.max()
        if not high.all() and (high | (column == column.min())).all():
            yield high.astype(int)


def frame_groups(features: pd.DataFrame) -> Iterator[np.ndarray]:
    """The category numbers of each column that is text, a category, or has two values."""
    import pandas as pd

    for _, column in features.items():
        if column.dtype.kind in "iufb":
            yield from indicator_groups(column.to_numpy(dtype=float, na_value=np.nan)[:, None])
        elif pd.api.types.infer_dtype(column) in ("string", "categorical", "boolean"):
            yield pd.factorize(column)[0]
