"""Values that are computed once for several cells."""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])


def shared(method: Method) -> Method:
    """Cache a method by its arguments, and give its warnings again at each call.

    With a plain cache only the first cell to ask would be marked as warned, so a status would
    depend on what else the study holds.
    """

    @wraps(method)
    def cached(self: Any, *arguments: Any) -> Any:
        known, key = vars(self).setdefault("_shared", {}), (method.__name__, arguments)
        if (found := known.get(key)) is None:
            with warnings.catch_warnings(record=True) as caught:
                found = known[key] = method(self, *arguments), caught
        value, caught = found
        for warning in caught:
            warnings.warn_explicit(warning.message, None, warning.filename, warning.lineno)
        return value

    return cached  # type: ignore[return-value]
