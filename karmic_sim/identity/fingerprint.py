"""A hash of all that an object's behaviour depends on, alike in every process.

Built-ins count by name, revision and parameters; installed libraries by name and state; the
user's own code by what it says and all that it reads. When in doubt, two things differ: that costs
a recomputation, where the opposite would reuse a wrong value.
"""

from __future__ import annotations

import copyreg
import dataclasses
import hashlib
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from karmic_sim.base.errors import SpecificationError
from karmic_sim.base.items import Adapter
from karmic_sim.identity.library_objects import (
    defining_parts,
    is_importable,
    is_scratch,
    is_single_dispatch,
    is_unfitted_estimator,
    public_name,
)
from karmic_sim.identity.user_code import (
    imported_user_modules,
    is_user_module,
    is_user_namespace,
    meaning,
    reads,
)

_SUM_OF_COLUMNS = re.compile(r"[\w\s.~+]*")
_IMMUTABLE_TYPE = 1 << 8
_CLASS_BOOKKEEPING = ("_abc_impl", "_is_protocol", "_value2member_map_")
# The same call of these has meant two things, so code that names one has a key for each.
_CHANGED_DEFAULTS = {"TwoStep", "TwoStepClassifier"}


class Identity(NamedTuple):
    key: str
    """32 hexadecimal digits. A dict's order counts, and 1 is not 1.0, as in `max_features`."""
    is_own_code: bool
    """Whether it runs code from outside this package, which may read what the key cannot see."""
    is_user_written: bool
    """Whether some of that code is no library's, so that it may change within one process."""


def identify(*objects: object) -> Identity:
    walk = _Walk()
    try:
        walk.add(objects)
    except RecursionError:
        raise walk.refusal("an object nested hundreds of levels deep") from None
    return Identity(walk.digest.hexdigest()[:32], walk.met_own_code, walk.met_written_code)


def fingerprint(*objects: object) -> str:
    return identify(*objects).key


class _Walk:
    def __init__(self, outer: _Walk | None = None) -> None:
        self.digest = hashlib.sha256()
        # Each object is held, so that its id cannot pass to another.
        self.seen: dict[int, tuple[int, object]] = dict(outer.seen) if outer else {}
        self.trail: list[str] = list(outer.trail) if outer else []
        self.visits: int = outer.visits if outer else 0
        self.back_references = 0
        self.met_own_code = self.met_written_code = False

    def refusal(self, what: str) -> SpecificationError:
        where = f" (reached through {' → '.join(self.trail[-6:])})" if self.trail else ""
        return SpecificationError(
            f"a study cannot depend on {what}{where}: there is no telling whether it has changed "
            "between runs. Keep plain data there, or create the object inside the function."
        )

    def say(self, *words: object) -> None:
        self.digest.update(ascii(words).encode())

    def apart(self, value: object) -> bytes:
        walk = _Walk(self)
        walk.add(value)
        return walk.digest.digest()

    def named(self, items: Iterable[tuple[str, object]]) -> None:
        for name, value in sorted(items, key=lambda item: item[0]):
            self.say("name", name)
            self.trail.append(name)
            self.add(value)
            self.trail.pop()
        self.say("end")

    def add(self, value: Any) -> None:
        if isinstance(value, Adapter):
            value = value.declared
        if isinstance(value, np.longdouble):
            value = float(value) if float(value) == value else repr(value)
        if isinstance(value, np.number | np.bool_ | np.str_) and value.dtype.kind != "m":
            value = str(value) if isinstance(value, np.str_) else value.item()
        kind = type(value)
        if kind in (int, float, complex, bool, str, bytes) or value is None or value is ...:
            self.say(value)
        elif id(value) in self.seen:
            self.back_references += not isinstance(value, type | FunctionType)
            self.say("again", self.seen[id(value)][0])
        else:
            before = self.back_references
            self.visits += 1
            self.seen[id(value)] = (self.visits, value)
            self.compound(value)
            # Data that is merely shared counts as a copy of it would; code and cycles count once.
            if before == self.back_references and not isinstance(value, type | FunctionType):
                del self.seen[id(value)]

    def compound(self, value: Any) -> None:
        kind = type(value)
        if kind in (tuple, list):
            self.say("sequence", len(value))
            for item in value:
                self.add(item)
        elif kind in (dict, MappingProxyType):
            self.say("mapping")
            self.add(list(value.items()))
        elif kind in (set, frozenset):
            self.say("set", sorted(map(self.apart, value)))
        elif kind in (np.ndarray, np.memmap, np.recarray):
            self.array(np.asarray(value))
        elif isinstance(value, pd.DataFrame | pd.Series | pd.Index):
            self.table(value)
        elif isinstance(value, FunctionType):
            self.function(value)
        elif isinstance(value, type):
            self.definition(value)
        elif isinstance(value, ModuleType):
            self.say("module")
            user = is_user_namespace(vars(value))
            self.named(_members(value) if user else [(value.__name__, None)])
        elif (parts := defining_parts(value)) is not None:
            self.say(kind.__name__)
            self.add(parts)
        else:
            self.instance(value)

    def array(self, array: np.ndarray) -> None:
        self.say("array", array.shape)
        if array.dtype.names:
            self.named((name, array[name]) for name in array.dtype.names)
        elif array.dtype.kind in "OUT":
            self.add(array.ravel().tolist())
        else:
            self.say(array.dtype.str)
            self.digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def table(self, table: Any) -> None:
        if isinstance(table, pd.DataFrame):
            self.add(("frame", table.index, [column for _, column in table.items()]))
            return
        if isinstance(table.dtype, pd.CategoricalDtype):
            values = (table.array.codes, table.dtype.categories, table.dtype.ordered)
        else:
            values = table.to_numpy()
        self.add((table.name, getattr(table, "index", None), values))

    def function(self, function: FunctionType) -> None:
        code, namespace = function.__code__, function.__globals__
        self.met_own_code = True
        user = is_user_namespace(namespace)
        if not user and is_importable(function) and not is_user_module(function.__module__):
            self.say("function", public_name(function))
            return
        if is_single_dispatch(function):
            self.add(vars(function)["registry"])
            return
        self.met_written_code = True
        self.say("code", meaning(code))
        self.trail.append(f"{function.__name__}()")
        self.add(function.__defaults__)
        self.named((function.__kwdefaults__ or {}).items())
        self.named(zip(code.co_freevars, function.__closure__ or (), strict=True))
        self.named(_members(function))
        if user:
            found = (_follow(namespace, chain) for chain in reads(code).globals)
            self.named(dict(item for item in found if item).items())
            self.named(imported_user_modules(function).items())
            if revised := _revised_built_ins(function):
                self.say("revisions", revised)
            if changed := sorted(reads(code).names & _CHANGED_DEFAULTS):
                self.say("defaults", changed)
        self.trail.pop()

    def definition(self, kind: type) -> None:
        if _is_built_in(kind):
            self.say("built-in", kind.__name__, getattr(kind, "revision", None))
            return
        self.met_own_code = True
        if kind.__flags__ & _IMMUTABLE_TYPE or (
            not is_user_module(kind.__module__) and is_importable(kind)
        ):
            self.say("class", public_name(kind))
        else:
            self.met_written_code = True
            self.say("class", kind.__name__)
            self.add(kind.__bases__)
            self.named(_members(kind))
            if dataclasses.is_dataclass(kind):
                self.add([(field.name, _default(field)) for field in dataclasses.fields(kind)])

    def instance(self, value: Any) -> None:
        kind = type(value)
        self.add(kind)
        if hasattr(kind, "_as_keyed"):
            # A class whose defaults have changed spells itself as its stored keys do.
            value = value._as_keyed()
        if _is_built_in(kind) and dataclasses.is_dataclass(value):
            # A formula is a user's code too, and a release may correct how one is read.
            if not _SUM_OF_COLUMNS.fullmatch(str(getattr(value, "formula", ""))):
                self.met_own_code = True
            self.named(
                (field.name, getattr(value, field.name))
                for field in dataclasses.fields(value)
                if field.compare and not self.is_default(getattr(value, field.name), field)
            )
        elif is_unfitted_estimator(value):
            self.named(value.get_params(deep=False).items())
        else:
            self.state(value)

    def is_default(self, value: object, field: dataclasses.Field[Any]) -> bool:
        default = _default(field)
        if not default or default[0] is None:
            return bool(default) and value is None
        return self.apart(value) == self.apart(default[0])

    def is_cached(self, owner: Any, name: str) -> bool:
        """Whether an attribute holds what its `cached_property` gives, not a value set by hand."""
        computed = getattr(type(owner), name, None)
        if not isinstance(computed, cached_property):
            return False
        if not is_user_module(computed.func.__module__):
            return True
        with suppress(Exception):
            return self.apart(computed.func(owner)) == self.apart(getattr(owner, name))
        return False

    def state(self, value: Any) -> None:
        """Add an object by what pickle would keep of it."""
        kind = type(value)
        try:
            reducer: Any = copyreg.dispatch_table.get(kind)
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception as error:
            raise self.refusal(f"an object of type {kind.__name__}") from error
        if isinstance(reduced, str):
            self.say("global", public_name(value, reduced))
            return
        build, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        self.add((build, arguments, list(items or ()), list(pairs or ())))
        if isinstance(state, dict) and all(isinstance(name, str) for name in state):
            self.named(
                (name, item)
                for name, item in state.items()
                if not (is_scratch(value, name) or self.is_cached(value, name))
            )
        elif state is None:
            self.named([])
        else:
            self.add(state)


def _members(owner: Any) -> list[tuple[str, Any]]:
    """What the user wrote in a class or module, or set on a function."""

    def written(name: str, value: Any) -> bool:
        if name in _CLASS_BOOKKEEPING or type(value).__name__ in (
            "member_descriptor",
            "_tuplegetter",
        ):
            return False
        if not (name.startswith("__") and name.endswith("__")):
            return True
        value = getattr(value, "__wrapped__", value)
        return (
            isinstance(value, FunctionType)
            and is_user_namespace(value.__globals__)
            and not value.__code__.co_qualname.startswith("__create_fn__")
            and not name.startswith("__annotate")
        )

    return [(name, value) for name, value in vars(owner).items() if written(name, value)]


def _follow(namespace: Mapping[str, Any], chain: tuple[str, ...]) -> tuple[str, Any] | None:
    """The global that is read; of a user's module, only the member that is read."""
    if chain[0] not in namespace or chain[0] in ("__file__", "__name__"):
        return None
    value, used = namespace[chain[0]], 1
    for name in chain[1:]:
        if not (
            isinstance(value, ModuleType) and is_user_namespace(vars(value)) and name in vars(value)
        ):
            break
        value, used = vars(value)[name], used + 1
    return ".".join(chain[:used]), value


def _revised_built_ins(function: FunctionType) -> list[tuple[str, int]]:
    """The public built-ins that a function names, as in `km.GLM`, once their revision is past 1."""
    package = sys.modules["karmic_sim"]
    named = sorted(reads(function.__code__).names.intersection(package.__all__))
    classes = [getattr(package, name) for name in named if name[0].isupper()]
    return [(kind.__name__, kind.revision) for kind in classes if getattr(kind, "revision", 1) > 1]


def _default(field: dataclasses.Field[Any]) -> tuple[Any, ...]:
    if field.default_factory is not dataclasses.MISSING:
        return (field.default_factory(),)
    return () if field.default is dataclasses.MISSING else (field.default,)


def _is_built_in(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] == "karmic_sim"
