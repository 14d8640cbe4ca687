"""Values that are computed once for several cells."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])

_caught: ContextVar[Sequence[warnings.WarningMessage]] = ContextVar("caught", default=())


@contextmanager
def catching_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """A list that gets the warnings meanwhile. `shared` reads a method's own from it."""
    with warnings.catch_warnings(record=True) as caught:
        token = _caught.set(caught)
        try:
            yield caught
        finally:
            _caught.reset(token)


def shared(method: Method) -> Method:
    """Cache a method by its arguments, and give its caught warnings again at each call.

    With a plain cache only the first cell to ask would be marked as warned, so a status would
    depend on what else the study holds.
    """

    @wraps(method)
    def cached(self: Any, *arguments: Any) -> Any:
        known, key = vars(self).setdefault("_shared", {}), (method.__name__, arguments)
        if key in known:
            value, given = known[key]
            for warning in given:
                warnings.warn_explicit(warning.message, None, warning.filename, warning.lineno)
        else:
            caught = _caught.get()
            before = len(caught)
            value = method(self, *arguments)
            known[key] = value, caught[before:]
        return value

    return cached  # type: ignore[return-value]
