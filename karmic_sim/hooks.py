"""The optional methods and facts of laws and estimators, and private copies of users' objects."""

import copy
from typing import Any, TypeVar

T = TypeVar("T")

# What an object is, as opposed to what it says of itself.
_DEFINING = ("sample", "eta", "fit", "predict")


def is_built_in(item: object) -> bool:
    return type(item).__module__.startswith("karmic_sim.")


def offered(item: Any, name: str) -> Any:
    """An optional attribute, or None.

    What a built-in class offers is void in a subclass that changes what the object is.
    """
    if _in_package(_owner(item, name)) and not is_built_in(item):
        owners = (_owner(item, method) for method in _DEFINING)
        if any(owner and not _in_package(owner) for owner in owners):
            return None
    return getattr(item, name, None)


def offered_by_package(item: Any, name: str) -> Any:
    """The same for a hook that is not public, whose name users may have given to anything."""
    return offered(item, name) if _in_package(_owner(item, name)) else None


def isolated(item: T) -> T:
    """A user's object as a copy, so that what it does to itself affects no other replication."""
    if is_built_in(item):
        return item
    try:
        return copy.deepcopy(item)
    except TypeError:  # It holds a lock, a module or the like.
        return copy.copy(item)


def _owner(item: Any, name: str) -> type | None:
    """The class that defines an attribute, or declares it as a field."""
    for kind in type(item).__mro__:
        if name in vars(kind) or name in vars(kind).get("__dataclass_fields__", ()):
            return kind
    return None


def _in_package(kind: type | None) -> bool:
    """Whether it is a built-in class, and not one of the protocols, whose methods are empty."""
    protocol = getattr(kind, "_is_protocol", False)
    return kind is not None and kind.__module__.startswith("karmic_sim.") and not protocol


def implements(item: Any, *methods: str) -> bool:
    """Whether it has these methods, other than as a protocol's empty ones."""
    return all(
        callable(getattr(item, name, None))
        and not getattr(_owner(item, name), "_is_protocol", False)
        for name in methods
    )
