"""A `by_n` in a study, where it stands for an item at each of the study's sizes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from karmic_sim.base.by_n import ByN
from karmic_sim.base.errors import SpecificationError, blamed
from karmic_sim.base.items import Adapter, Item, as_text, default_label
from karmic_sim.base.names import snake_case
from karmic_sim.identity.fingerprint import fingerprint


class Sized(Adapter):
    def __init__(self, declared: ByN, read: Callable[[Any], Item], sizes: Sequence[int]) -> None:
        super().__init__(declared)
        self._read, self._sizes = read, sizes
        self._made: dict[tuple[str, int], Item] = {}
        items = [self.at_size(n) for n in sizes]
        kinds = [getattr(item, "kind", None) for item in items]
        for n, kind in zip(sizes, kinds, strict=True):
            if kind != kinds[0]:
                raise SpecificationError(
                    f"by_n changes kind: it gives {kinds[0]!r} at n={sizes[0]}, and {kind!r} at "
                    f"n={n}. List the two apart, and use exclude."
                )
        labels = set(map(default_label, items))
        name = labels.pop() if len(labels) == 1 else snake_case(type(items[0].declared).__name__)
        self._declared = replace(declared, name=name)

    def at_size(self, n: int) -> Any:
        # The function is called again if what it reads has changed, as it does in a notebook.
        key = fingerprint(self.declared), n
        if key not in self._made:
            with blamed(f"by_n at n={n}"):
                self._made[key] = self._read(self.declared.function(n))
        return self._made[key]

    def parameters(self) -> dict[str, Any]:
        """The parameters that do not change with n."""
        first, *others = (self.at_size(n).parameters() for n in self._sizes)
        return {
            name: value
            for name, value in first.items()
            if all(as_text(other.get(name)) == as_text(value) for other in others)
        }


def or_by_n(read: Callable[[Any], Any], sizes: Sequence[int]) -> Callable[[Any], Any]:
    """A reader of one kind of item that takes a `by_n` of that kind too."""
    return lambda item: Sized(item, read, sizes) if isinstance(item, ByN) else read(item)
