"""The names and parameters of a study's items: laws, estimators, rules, metrics and measures."""

import copy
import dataclasses
import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

from karmic_sim.errors import SpecificationError
from karmic_sim.hooks import is_built_in
from karmic_sim.metrics.base import Metric
from karmic_sim.names import snake_case


def parameters(item: Any) -> dict[str, Any]:
    """A dataclass's fields, or else the public attributes that hold data."""
    if is_built_in(item) and hasattr(item, "parameters"):
        return item.parameters()
    if dataclasses.is_dataclass(item):
        return {f.name: getattr(item, f.name) for f in dataclasses.fields(item) if f.init}
    held = {**vars(type(item)), **getattr(item, "__dict__", {})}
    return {
        name: value
        for name, value in held.items()
        if not name.startswith("_")
        and not inspect.isroutine(value)
        and not hasattr(value, "__get__")
    }


def replaced(item: Any, changes: Mapping[str, Any]) -> Any:
    """A copy with other parameters, made by its constructor where that takes them."""
    if not changes:
        return item
    if is_built_in(item) and hasattr(item, "replace"):
        return item.replace(**changes)
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        return dataclasses.replace(item, **changes)
    kind, values = type(item), parameters(item) | dict(changes)
    if kind.__init__ is object.__init__:  # Its parameters are class attributes.
        other = copy.copy(item)
        vars(other).update(changes)
        return other
    taken = inspect.signature(kind).parameters.keys()
    if not changes.keys() <= taken <= values.keys():
        raise SpecificationError(
            f"vary cannot rebuild {kind.__name__}: its constructor must take {min(changes)!r} by "
            "name, and keep each argument as an attribute. Make it a dataclass."
        )
    return kind(**{name: values[name] for name in taken})


def default_label(item: Any) -> str:
    """The item's `name`, or else that of its function or class in snake case."""
    name = getattr(item, "name", None)
    if isinstance(name, str) and name:
        return name
    return snake_case(getattr(item, "__name__", type(item).__name__).strip("<>_"))


def describe(item: Any) -> str:
    """A one-line description, the same in every process."""
    if inspect.isroutine(item) or isinstance(item, Metric):
        return default_label(item)
    inner = getattr(item, "model", item) if is_built_in(item) else item
    if hasattr(inner, "get_params") or (is_built_in(inner) and hasattr(inner, "support")):
        return " ".join(repr(inner).split())
    shown = ", ".join(f"{name}={as_text(value, repr)}" for name, value in parameters(item).items())
    return f"{type(item).__name__}({shown})"


def as_text(value: Any, quote: Callable[[str], str] = str) -> str:
    """A parameter's value, for a label."""
    if isinstance(value, str):
        return quote(value)
    if value is None or isinstance(value, bool):
        return str(value)
    if isinstance(value, Real):
        return f"{float(value):.12g}"
    if isinstance(value, tuple | list):
        return "(" + ", ".join(as_text(part, quote) for part in value) + ")"
    if isinstance(value, Mapping):
        pairs = (f"{as_text(key, quote)}: {as_text(part, quote)}" for key, part in value.items())
        return "{" + ", ".join(pairs) + "}"
    if hasattr(value, "shape"):
        return f"{type(value).__name__} of shape {value.shape}"
    if dataclasses.is_dataclass(value) or hasattr(value, "get_params"):
        return describe(value)
    return default_label(value)


def as_list(field: str, given: Any) -> list[Any]:
    """The items of a list, or a lone item as a list of one."""
    lone = (
        isinstance(given, str)
        or not isinstance(given, Iterable)
        or hasattr(given, "fit")
        or hasattr(given, "columns")
    )
    if isinstance(given, set | frozenset):
        raise SpecificationError(f"{field}: give a list, since a set has no order.")
    return [given] if lone or getattr(given, "ndim", 1) == 0 else list(given)


def labelled(field: str, given: Any, read: Callable[[Any], Any]) -> dict[str, Any]:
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


def unused_label(label: str, taken: Iterable[str]) -> str:
    """The label, numbered if it is taken."""
    used = set(taken)
    candidates = (label, *(f"{label}_{number}" for number in range(2, len(used) + 3)))
    return next(candidate for candidate in candidates if candidate not in used)


def _default_labels(items: list[Any]) -> list[str]:
    names = [default_label(item) for item in items]
    labels = []
    for item, name in zip(items, names, strict=True):
        rivals = [other for other, its in zip(items, names, strict=True) if its == name]
        if len(rivals) == 1:
            labels.append(name)
            continue
        theirs = [{k: as_text(v) for k, v in parameters(other).items()} for other in rivals]
        differing = [
            f"{key}={as_text(value)}"
            for key, value in parameters(item).items()
            if any(other.get(key) != as_text(value) for other in theirs)
        ]
        labels.append(f"{name}({', '.join(differing)})" if differing else name)
    return labels
