"""A cell's parameters, and the one way to call a user's function that names some of them."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.items import Item, as_text


def spellings(parameters: Collection[str]) -> dict[str, list[str]]:
    """By each name that `vary`, `exclude` or a claim may use, the parameters that it could mean.

    Wrappers are seen through, so `law__prior` is `prior` and `law_prior` too. An item's own
    parameter hides that of one of its parts.
    """
    found: dict[str, list[str]] = {}
    for parameter in parameters:
        parts = parameter.split("__")
        for name in {joint.join(parts[at:]) for at in range(len(parts)) for joint in ("__", "_")}:
            found.setdefault(name, []).append(parameter)
    return found | {parameter: [parameter] for parameter in parameters}


class Parameters(dict[str, Any]):
    """What is known of a cell, to read by key or by attribute."""

    def __init__(
        self,
        facts: Mapping[str, Any],
        items: Mapping[str, Item],
        labels: Mapping[str, Any],
        has_one_alpha: bool = False,
    ) -> None:
        """An item's parameter hides a fact of the same name, and a label hides both."""
        meanings: dict[str, dict[str, Any]] = {}
        for owner, item in items.items():
            parameters = item.parameters()
            for name, meant in spellings(parameters).items():
                values = {f"{owner}_{parameter}": parameters[parameter] for parameter in meant}
                for spelling in (name, f"{owner}_{name}"):
                    meanings.setdefault(spelling, {}).update(values)
        stated = {dim.replace(".", "_"): value for dim, value in labels.items()}
        if has_one_alpha and "alpha" in meanings:
            # Either may be meant: an item's own alpha, or that of a study which does not vary it.
            meanings["alpha"]["margin_exponent"] = stated.pop("alpha")
        self._ambiguous = {
            name: list(values)
            for name, values in meanings.items()
            if name not in stated
            and len(values) > 1
            and len(set(map(as_text, values.values()))) > 1
        }
        of_items = {name: next(iter(values.values())) for name, values in meanings.items()}
        super().__init__({**facts, **of_items, **stated})
        for name in self._ambiguous:
            del self[name]
        self._was_read = False

    def __getitem__(self, name: str) -> Any:
        self._was_read = True
        return super().__getitem__(name)

    def __missing__(self, name: str) -> Any:
        if name in self._ambiguous:
            choices = " or ".join(self._ambiguous[name])
            raise SpecificationError(f"the parameter {name!r} is ambiguous. Write {choices}.")
        raise unknown("parameter of a cell:", name, sorted(self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def get(self, name: str, default: Any = None) -> Any:
        self._was_read = True
        return self[name] if name in self or name in self._ambiguous else default

    def keep_common(self, others: Iterable["Parameters"]) -> None:
        """Forget what differs in any of these cells."""
        for other in others:
            for name in [it for it in self if as_text(other.get(it)) != as_text(self[it])]:
                del self[name]

    def given_to(self, function: Callable[..., Any]) -> Any:
        """Call a function whose arguments name parameters. A lone one of another name gets all."""
        wanted = inspect.signature(function).parameters.values()
        if any(each.kind is each.VAR_KEYWORD for each in wanted):
            return function(**self)
        known = {*self, *self._ambiguous}
        names = [each.name for each in wanted if each.name in known or each.default is each.empty]
        if len(names) != 1 or names[0] in known:
            return function(**{name: self[name] for name in names})
        # A misspelt argument would be compared as a whole, and give a wrong answer in silence.
        self._was_read = False
        try:
            answer = function(self)
        except TypeError:
            if self._was_read:
                raise
        if not self._was_read:
            raise unknown("parameter of a cell:", names[0], sorted(self))
        return answer
