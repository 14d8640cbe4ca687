"""The split of the data into rows for the model and rows for the threshold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from karmic_sim.base.errors import DataError, OneClassError, SpecificationError
from karmic_sim.base.validation import number_between, whole_number
from karmic_sim.estimators.scikit import seeded_copy

if TYPE_CHECKING:
    import pandas as pd

AUTO = "auto"
PREFIT = "prefit"
HALF = 0.5


class Split(NamedTuple):
    """The rows that fit the model and those that tune the threshold, as slices or positions."""

    fitting: Any
    tuning: Any


def leading_split(count: int) -> Split:
    """The first rows go to the model. It suits simulated rows, which come in no order."""
    return Split(slice(count), slice(count, None))


def random_split(
    labels: np.ndarray,
    share: float,
    rng: np.random.Generator,
    categories: Iterable[np.ndarray] = (),
) -> Split:
    """`share` of each class goes to the model, at random.

    `categories` hold the rows' category numbers. The model gets a row of each class from every
    category that has one, so the split alone never hides a category or makes it separate the
    classes. A column is passed over if that would take half of the tuning rows.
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
    firsts = (np.unique(2 * codes[order] + shuffled, return_index=True)[1] for codes in categories)
    needed = _as_many_as_fit(firsts, shuffled, (counts + quotas) / 2)

    fitting = np.zeros(len(labels), dtype=bool)
    fitting[order[needed]] = True
    for label, quota in enumerate(quotas):
        in_class = shuffled == label
        left = max(quota - np.count_nonzero(needed & in_class), 0)
        fitting[order[in_class & ~needed][:left]] = True
    return Split(np.flatnonzero(fitting), np.flatnonzero(~fitting))


def folds_or_share(cv: Any, split: float | None) -> tuple[Any, float | None]:
    """`cv` and `split` with their defaults filled in. Exactly one of the two is None."""
    if isinstance(cv, str) and cv == AUTO:
        cv = 5 if split is None else None
    if cv is None:
        return None, number_between("split", HALF if split is None else split, 0, 1)
    if split is not None:
        raise SpecificationError("give split or cv, not both: with cv, every row tunes.")
    return _checked_cv(cv), None


def _checked_cv(cv: Any) -> Any:
    """A number of folds, a splitter, a list of (train, test) positions, or "prefit"."""
    if isinstance(cv, str) and cv == PREFIT:
        return cv
    if isinstance(cv, float) and 0 < cv < 1:
        raise SpecificationError(f"for one split, leave out cv and say split={1 - cv:g}.")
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


def checked_groups(groups: Any, cv: Any, rows: int) -> np.ndarray | None:
    """The number of each row's group."""
    if groups is None:
        return None
    if cv is None or isinstance(cv, int):
        raise SpecificationError(
            f"cv={cv} would part the rows of a group. Give a splitter, such as cv=GroupKFold(5)."
        )
    import pandas as pd

    if np.shape(groups) != (rows,):
        raise DataError(f"groups must be one for each of {rows:,} rows, not {np.shape(groups)}.")
    codes = pd.factorize(np.asarray(groups), sort=True)[0]
    if (codes < 0).any():
        raise DataError(f"the group is missing in {(codes < 0).sum():,} rows.")
    return codes


def make_folds(
    cv: Any,
    labels: np.ndarray,
    rng: np.random.Generator,
    categories: Iterable[np.ndarray] = (),
    X: Any = None,
    **metadata: Any,
) -> list[Split]:
    """The folds that `cv` stands for. A splitter gets X and the metadata, such as `groups`."""
    if isinstance(cv, int):
        return stratified_folds(labels, cv, rng, categories)
    if not isinstance(cv, list):
        X = np.zeros((len(labels), 1)) if X is None else X
        cv = seeded_copy(cv, rng).split(X, labels.astype(np.int64), **metadata)
    rows = np.arange(len(labels))
    try:
        folds = [Split(rows[train], rows[test]) for train, test in cv]
    except (ValueError, TypeError, IndexError) as error:
        raise DataError(f"cv cannot split these {len(rows):,} rows: {error}") from error
    if not folds:
        raise DataError("cv gives no folds.")
    return folds


def stratified_folds(
    labels: np.ndarray, count: int, rng: np.random.Generator, categories: Iterable[np.ndarray] = ()
) -> list[Split]:
    """`count` folds at random, each with its share of both classes; fewer if a class is smaller.

    As in `random_split`, every model gets a row of each class from every category that has one.
    Where one fold holds all such rows, one of them is in no fold. A column is passed over if that
    would take a tenth of a class.
    """
    counts = np.bincount(labels, minlength=2)
    count = min(count, int(counts.min()))
    if count < 2:
        raise OneClassError(
            "each class needs a row to fit on and a row to tune on, and there are "
            f"{counts[1]:,} positive and {counts[0]:,} negative samples."
        )
    order = rng.permutation(len(labels))
    shuffled = labels.take(order)
    order = np.concatenate([order.compress(~shuffled), order.compress(shuffled)])
    fold = np.empty(len(labels), dtype=np.int32)
    for at in range(count):
        fold[order[at::count]] = at

    def stranded(codes: np.ndarray) -> np.ndarray:
        _, first, cell = np.unique(2 * codes + labels, return_index=True, return_inverse=True)
        return first[np.bincount(cell, fold != fold[first][cell]) == 0]

    fold[_as_many_as_fit(map(stranded, categories), labels, counts / 10)] = -1
    return [Split((fold != at).nonzero()[0], (fold == at).nonzero()[0]) for at in range(count)]


def _as_many_as_fit(
    wanted: Iterable[np.ndarray], labels: np.ndarray, most: np.ndarray
) -> np.ndarray:
    """A mask of the wanted sets of rows, less each set that would pass a class's limit."""
    taken = np.zeros(len(labels), dtype=bool)
    for rows in wanted:
        with_these = taken.copy()
        with_these[rows] = True
        if (np.bincount(labels[with_these], minlength=2) <= most).all():
            taken = with_these
    return taken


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
