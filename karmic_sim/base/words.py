"""Any item in words, for a report's methods. Parameters that are `varied` are given no value."""

import inspect
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

from karmic_sim.base.items import Adapter, Item, as_text, default_label
from karmic_sim.base.text import Words, in_brackets, listed, literal, number, spaced


def words_of(item: Any, varied: Collection[str] = ()) -> Words:
    """The item's own words, or else its name and its parameters."""
    if isinstance(item, Item) and (own := item.words(varied)):
        return own
    declared = item.declared if isinstance(item, Adapter) else item
    if hasattr(declared, "get_params"):
        return Words(_scikit(declared, varied))
    parameters = item.parameters() if isinstance(item, Item) else {}
    return Words(f"“{literal(spaced(default_label(item)))}”{_settings(parameters, varied)}")


def with_details(details: Mapping[str, str], varied: Collection[str]) -> str:
    """A clause such as ", with a and b", from a phrase for each parameter."""
    kept = [text for name, text in details.items() if name not in varied]
    return f", with {listed(kept)}" if kept else ""


def value_in_words(value: Any) -> str:
    if isinstance(value, Real) and not isinstance(value, bool):
        return number(float(value), 6)
    if isinstance(value, Item) or hasattr(value, "get_params"):
        return words_of(value).phrase
    if isinstance(value, tuple | list):
        return f"({', '.join(map(value_in_words, value))})"
    if isinstance(value, Mapping):
        return listed(f"{value_in_words(value[key])} for {value_in_words(key)}" for key in value)
    return literal(spaced(as_text(value).strip("_")))


def _scikit(model: Any, varied: Collection[str]) -> str:
    if isinstance(steps := getattr(model, "steps", None), list):
        return " followed by ".join(words_of(step, varied).phrase for _, step in steps)
    defaults = inspect.signature(type(model)).parameters
    changed = {
        name: value
        for name, value in model.get_params(deep=False).items()
        if name not in defaults or repr(value) != repr(defaults[name].default)
    }
    return literal(type(model).__name__) + _settings(changed, varied)


def _settings(parameters: Mapping[str, Any], varied: Collection[str]) -> str:
    shown = (
        f"{literal(spaced(name))} = {value_in_words(value)}"
        for name, value in parameters.items()
        if name not in varied and value is not None
    )
    return in_brackets(", ".join(shown))
