"""The labels of a study's items."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.items import Item, as_text, default_label
from karmic_sim.base.validation import as_list

ItemT = TypeVar("ItemT", bound=Item)


def labelled(field: str, given: Any, read: Callable[[Any], ItemT]) -> dict[str, ItemT]:
    """Label → item, from a list or a dict; `read` checks each item and gives its final form."""
    items = list(given.values()) if isinstance(given, Mapping) else as_list(field, given)
    try:
        items = [read(item) for item in items]
    except SpecificationError as error:
        raise SpecificationError(f"{field}: {error}") from error.__cause__
    labels = list(given) if isinstance(given, Mapping) else _default_labels(items)
    for label, count in Counter(labels).items():
        if not isinstance(label, str) or not label.strip() or not label.isprintable():
            raise SpecificationError(f"{field}: a label must be one line of text, not {label!r}.")
        if count > 1:
            raise SpecificationError(
                f"{field}: the label {label!r} is repeated. Remove one of the items, or name "
                "them with a dict of label → item."
            )
    return dict(zip(labels, items, strict=True))


def _default_labels(items: Sequence[Item]) -> list[str]:
    names = [default_label(item) for item in items]
    labels = []
    for item, name in zip(items, names, strict=True):
        rivals = [other for other, its in zip(items, names, strict=True) if its == name]
        if len(rivals) == 1:
            labels.append(name)
            continue
        theirs = [{k: as_text(v) for k, v in other.parameters().items()} for other in rivals]
        differing = [
            f"{key}={as_text(value)}"
            for key, value in item.parameters().items()
            if any(other.get(key) != as_text(value) for other in theirs)
        ]
        labels.append(f"{name}({', '.join(differing)})" if differing else name)
    return labels
