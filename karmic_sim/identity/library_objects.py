"""What identifies the objects of Python and of installed libraries, for a fingerprint."""

from __future__ import annotations

import itertools
import random
import sys
import threading
from collections.abc import MappingView
from functools import cached_property, partial
from types import CellType, MethodType
from typing import Any

import numpy as np

from karmic_sim.identity.user_code import is_user_module

_SCRATCH = {
    "statsmodels": {"_cache", "_tmp_like_exog"},
    "pandas": {"_cache"},
    "sklearn": {"_sklearn_version", "cv_results_", "refit_time_"},
}
"""Caches, scratch space and timings that libraries keep on their objects."""
_LOCKS = (type(threading.Lock()), type(threading.RLock()))


def defining_parts(value: Any) -> tuple[Any, ...] | None:
    """What defines one of the wrappers and singletons that pickle cannot see into."""
    if isinstance(value, CellType):
        return () if value == CellType() else (value.cell_contents,)
    if isinstance(value, MethodType):
        return (value.__func__, value.__self__)
    if isinstance(value, partial):
        return (value.func, value.args, sorted(value.keywords.items()))
    if isinstance(value, property):
        return (value.fget, value.fset)
    if isinstance(value, cached_property):
        return (value.func,)
    if isinstance(value, MappingView):
        return tuple(value)  # type: ignore[arg-type]
    if type(value).__name__ in ("KDTree", "BallTree") and hasattr(value, "get_n_calls"):
        # The whole numbers in its state count the queries made so far.
        return tuple(part for part in value.__getstate__() if not isinstance(part, int))
    if isinstance(value, np.vectorize):
        return (value.pyfunc, value.otypes, value.signature, value.excluded)
    if isinstance(value, staticmethod | classmethod) or (
        # A cache, a compiler or the like from a library, around a function.
        callable(value)
        and "__wrapped__" in getattr(value, "__dict__", ())
        and not is_user_module(type(value).__module__)
    ):
        return (value.__wrapped__,)
    # SciPy's distributions hold NumPy's global generator, which each replication seeds anew.
    shared = (np.random.mtrand._rand, random.random.__self__, sys.stdout, sys.stderr)  # type: ignore[attr-defined]
    if isinstance(value, _LOCKS) or any(value is one for one in shared):
        return ()
    return None


def is_scratch(owner: Any, name: str) -> bool:
    """Whether an attribute is a by-product of using the object, and no part of what it is."""
    kind = type(owner)
    libraries = (str(base.__module__).partition(".")[0] for base in kind.__mro__)
    return any(name in _SCRATCH.get(library, ()) for library in libraries)


def is_single_dispatch(value: Any) -> bool:
    code = getattr(value, "__code__", None)
    return code is not None and code.co_qualname == "singledispatch.<locals>.wrapper"


def is_importable(value: Any) -> bool:
    found: Any = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return getattr(found, "__func__", found) is value


def is_unfitted_estimator(value: Any) -> bool:
    """A fitted one, such as a law's η, counts by its whole state."""
    if not str(type(value).__module__).startswith("sklearn.") or not hasattr(value, "get_params"):
        return False
    return set(vars(value)) <= set(value.get_params(deep=False))


def public_name(value: Any, name: str | None = None) -> str:
    """Without the private modules, between which libraries move their code."""
    path = str(getattr(value, "__module__", None)).split(".")
    inner = itertools.takewhile(lambda part: not part.startswith("_"), path[1:])
    package = [path[0]] if path[0] == "karmic_sim" else [path[0], *inner]
    return ".".join([*package, name or value.__qualname__])
