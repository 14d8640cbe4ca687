"""What a study lists: laws, estimators, rules, metrics and measures.

Each kind has a base class, whose methods have defaults. A built-in extends it. A user's object is
wrapped at declaration in an `Adapter` that extends it too, so nothing later asks whose it is.
"""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any, Protocol, Self, TypeAlias, TypeVar

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.names import snake_case
from karmic_sim.base.text import Words, spaced

T = TypeVar("T")
Items: TypeAlias = Mapping[str, T] | Iterable[T] | T
"""One item, a list of them, or a dict of label → item."""

# A subclass that overrides one of these is another law or model, whatever it inherits.
_DEFINING_METHODS = ("sample", "eta", "fit", "predict")


class Item:
    """Anything that a study lists."""

    @property
    def declared(self) -> Any:
        """The object as the user gave it."""
        return self

    def private_copy(self) -> Any:
        """The declared object, for code that may change it. Built-ins cannot be changed."""
        return self

    def at_size(self, n: int) -> Self:
        """The item for a sample of n rows. Only a `by_n` changes with n."""
        return self

    def parameters(self) -> dict[str, Any]:
        """What `vary` may change."""
        return _parameters(self.declared)

    def with_parameters(self, changes: Mapping[str, Any]) -> Self:
        return _rebuilt(self, changes)

    def with_nested(self, part: str, changes: Mapping[str, Any]) -> Self:
        """A copy with those of the changes that are spelled `<part>__<parameter>`."""
        prefix = f"{part}__"
        own = {key.removeprefix(prefix): changes[key] for key in changes if key.startswith(prefix)}
        return self.with_parameters(own) if own else self

    def describe(self) -> str:
        """One line, the same in every process."""
        return _described(self.declared)

    @property
    def title(self) -> str:
        """What figures and tables call it, unless the study gives it a label."""
        return spaced(default_label(self))

    def words(self, varied: Collection[str]) -> Words | None:
        """What a report's methods say of it. `base.words` has a default."""
        return None


class Adapter(Item):
    """A user's object behind the interface of the built-ins."""

    def __init__(self, declared: Any) -> None:
        self._declared = declared

    @property
    def declared(self) -> Any:
        return self._declared

    def private_copy(self) -> Any:
        return isolated(self.declared)

    def with_parameters(self, changes: Mapping[str, Any]) -> Self:
        return type(self)(_rebuilt(self.declared, changes))

    def _offered(self, name: str) -> Any:
        """An optional attribute that the manual lists, or None."""
        if _is_from_package(self.declared, name):
            return self._inherited(name)
        return getattr(self.declared, name, None)

    def _inherited(self, name: str) -> Any:
        """An attribute from a built-in class; None if a subclass makes it another object."""
        defining = (method for method in _DEFINING_METHODS if hasattr(self.declared, method))
        if all(_is_from_package(self.declared, each) for each in (name, *defining)):
            return getattr(self.declared, name)
        return None


def nested_parameters(parts: Mapping[str, Item]) -> dict[str, Any]:
    """The parameters of an item's parts, spelled `<part>__<parameter>` as in scikit-learn."""
    return {
        f"{part}__{name}": value
        for part, item in parts.items()
        for name, value in item.parameters().items()
    }


def is_built_in(candidate: object, kind: type[Item]) -> bool:
    """Whether an object is of that kind and needs no adapter. A user's subclass needs one."""
    return isinstance(candidate, kind) and type(candidate).__module__.startswith("karmic_sim.")


def implements(candidate: object, *methods: str) -> bool:
    """Whether an object has these methods, other than as a protocol's empty ones."""
    return all(
        callable(getattr(candidate, name, None))
        and Protocol not in _owner(candidate, name).__bases__
        for name in methods
    )


def isolated(item: T) -> T:
    """A copy, so that what an object does to itself affects no other result."""
    # A deep copy fails for an object that holds a lock, a module or the like.
    for copier in (copy.deepcopy, copy.copy):
        with suppress(Exception):
            return copier(item)
    return item


def default_label(item: Any) -> str:
    """The item's `name`, or else that of its function or class in snake case."""
    item = item.declared if isinstance(item, Adapter) else item
    name = getattr(item, "name", None)
    if isinstance(name, str) and name:
        return name
    return snake_case(getattr(item, "__name__", type(item).__name__).strip("<>_"))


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
        return value.describe() if is_built_in(value, Item) else _described(value)
    return default_label(value)


def _owner(item: object, name: str) -> type:
    """The class that defines an attribute or declares it as a field; else `object`."""
    for kind in type(item).__mro__:
        if name in vars(kind) or name in vars(kind).get("__dataclass_fields__", ()):
            return kind
    return object


def _is_from_package(item: object, name: str) -> bool:
    return _owner(item, name).__module__.startswith("karmic_sim.")


def _parameters(item: Any) -> dict[str, Any]:
    """A dataclass's fields, or else the public attributes that hold data."""
    if dataclasses.is_dataclass(item):
        return {f.name: getattr(item, f.name) for f in dataclasses.fields(item) if f.init}
    held = {**vars(type(item)), **getattr(item, "__dict__", {})}
    return {
        name: value
        for name, value in held.items()
        if not (name.startswith("_") or inspect.isroutine(value) or hasattr(value, "__get__"))
    }


def _rebuilt(item: Any, changes: Mapping[str, Any]) -> Any:
    """A copy with other parameters, made by its constructor where that takes them."""
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        return dataclasses.replace(item, **changes)
    kind, values = type(item), _parameters(item) | dict(changes)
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


def _described(item: Any) -> str:
    if inspect.isroutine(item):
        return default_label(item)
    if hasattr(item, "get_params"):
        return " ".join(repr(item).split())
    shown = ", ".join(f"{name}={as_text(value, repr)}" for name, value in _parameters(item).items())
    return f"{type(item).__name__}({shown})"
