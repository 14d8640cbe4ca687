"""`exclude`: the points of the grid that are not part of the design."""

import inspect
from collections.abc import Callable
from typing import Any

from karmic_sim.base.errors import SpecificationError, blamed, unknown


class _Cell(dict[str, Any]):
    """What a function of one unknown argument gets, to read by key or by attribute."""

    was_read = False

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise unknown("parameter of a cell:", name, sorted(self))
        self.was_read = True
        return super().__getitem__(name)

    def __getattr__(self, name: str) -> Any:
        return self[name]


class Exclusion:
    """A user's function, whose arguments name the labels and parameters that it needs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise SpecificationError(
                f"exclude must be a function, such as lambda estimator, n: ..., not {function!r}."
            )
        self._function = function
        self._wanted = list(inspect.signature(function).parameters.values())

    def removes(self, known: dict[str, Any]) -> bool:
        with blamed("exclude"):
            return bool(self._called(known))

    def _called(self, known: dict[str, Any]) -> Any:
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in self._wanted):
            return self._function(**known)
        names = [p.name for p in self._wanted if p.name in known or p.default is p.empty]
        cell = _Cell(known)
        if len(names) != 1 or names[0] in known:
            return self._function(**{name: cell[name] for name in names})
        # A misspelt argument would be compared as a whole, and would exclude nothing in silence.
        try:
            answer = self._function(cell)
        except TypeError:
            if cell.was_read:
                raise
        if not cell.was_read:
            raise unknown("parameter of a cell:", names[0], sorted(known))
        return answer


def named_parameters(by_owner: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Each parameter as `<owner>_<name>`, and by its name alone unless that is ambiguous."""
    found: dict[str, Any] = {}
    plain: dict[str, list[Any]] = {}
    for owner, parameters in by_owner.items():
        for name, value in parameters.items():
            found[f"{owner}_{name}"] = value
            plain.setdefault(name, []).append(value)
    return {name: values[0] for name, values in plain.items() if len(values) == 1} | found
