"""Jobs as bytes that need none of the user's files to be loaded."""

from __future__ import annotations

import functools
import importlib
import io
import pickle
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle

from karmic_sim.base.errors import SpecificationError
from karmic_sim.engine.messages import Job
from karmic_sim.identity.library_objects import is_single_dispatch
from karmic_sim.identity.user_code import imported_user_modules, is_user_module, is_user_namespace

_LOCKS = {
    type(make()): name for name, make in (("Lock", threading.Lock), ("RLock", threading.RLock))
}
_IMPORT_STATE = ("__builtins__", "__spec__", "__loader__", "__cached__")


def pack(jobs: Mapping[int, Job]) -> bytes:
    """All in one pickle, so that a large object which many jobs share is there once."""
    # The modules that cloudpickle sends by value are a setting of the whole process.
    by_value = cloudpickle.list_registry_pickle_by_value()
    try:
        return _dump((dict(jobs), _sklearn_settings()))
    except Exception as error:
        culprit = next((job for job in jobs.values() if not _can_pickle(job)), None)
        where = f" It is needed for {culprit.describe(0)}." if culprit else ""
        raise SpecificationError(
            f"the study cannot be sent to another process: {error}.{where} Create that object "
            "inside the function that uses it, or run with workers=0 and no time limit."
        ) from error
    finally:
        for name in cloudpickle.list_registry_pickle_by_value() - by_value:
            cloudpickle.unregister_pickle_by_value(ModuleType(name))


def unpack(payload: bytes) -> dict[int, Job]:
    """The jobs. This enters the user's modules in `sys.modules`, so it needs its own process."""
    stream = io.BytesIO(payload)
    reader = pickle.Unpickler(stream)
    jobs, settings = reader.load()
    if settings:
        importlib.import_module("sklearn").set_config(**settings)
    while reader.load():
        pass
    return jobs


def _sklearn_settings() -> dict[str, Any]:
    """What `sklearn.set_config` has changed in this thread. A new thread has the defaults."""
    if "sklearn" not in sys.modules:
        return {}
    read = sys.modules["sklearn"].get_config
    with ThreadPoolExecutor(1) as pool:
        defaults = pool.submit(read).result()
    return {name: value for name, value in read().items() if value != defaults[name]}


def _dump(value: object, *, whole_modules: bool = True) -> bytes:
    stream = io.BytesIO()
    writer = _Pickler(stream, whole_modules)
    writer.dump(value)
    # Modules that are imported inside a function are not reached by following references.
    while True:
        late, writer.late = writer.late, []
        writer.dump(late)
        if not late:
            return stream.getvalue()


def _can_pickle(value: object) -> bool:
    try:
        _dump(value, whole_modules=False)
    except Exception:
        return False
    return True


class _Pickler(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO, whole_modules: bool) -> None:
        # Not protocol 5: arrays loaded from it can be read-only or unaligned.
        super().__init__(stream, protocol=4)
        self.whole_modules = whole_modules
        self.late: list[ModuleType] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType | TypeVar) and is_user_module(value.__module__):
            home = sys.modules.get(value.__module__)
            if home is not None and sys.modules.get(home.__name__) is home:
                cloudpickle.register_pickle_by_value(home)
        if isinstance(value, ModuleType) and is_user_namespace(vars(value)):
            # A member that cannot travel, such as an open file, may well never be read.
            members = {
                name: member
                for name, member in vars(value).items()
                if self.whole_modules and name not in _IMPORT_STATE and _can_pickle(member)
            }
            return _module, (value.__name__,), members
        if isinstance(value, FunctionType) and is_single_dispatch(value):
            if is_user_module(value.__module__):
                registry = dict(vars(value)["registry"])
                return (
                    functools.singledispatch,
                    (registry[object],),
                    registry,
                    None,
                    None,
                    _register,
                )
        elif isinstance(value, FunctionType) and is_user_namespace(value.__globals__):
            self.late.extend(imported_user_modules(value).values())
        elif isinstance(value, functools._lru_cache_wrapper):
            if is_user_namespace(getattr(value.__wrapped__, "__globals__", vars(functools))):
                return _cached, (value.__wrapped__, value.cache_parameters())
        elif type(value) is functools.cached_property:
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        elif type(value) in _LOCKS:
            return getattr(threading, _LOCKS[type(value)]), ()
        return super().reducer_override(value)


def _module(name: str) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    return module


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _register(function: Any, registry: dict[type, Callable[..., Any]]) -> None:
    for kind, implementation in registry.items():
        function.register(kind, implementation)
