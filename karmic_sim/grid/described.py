"""What the results say of each item: its name, its words and its plain parameters."""

import re
from numbers import Real
from typing import Any

from karmic_sim.base.items import Item, default_label
from karmic_sim.base.text import Words, literal, spaced
from karmic_sim.base.validation import rounded
from karmic_sim.base.words import words_of
from karmic_sim.classifiers.methods import MethodBase
from karmic_sim.grid.design import Design
from karmic_sim.grid.sized import Sized
from karmic_sim.metrics.constraints import Constrained


def described(design: Design) -> dict[str, dict[str, Any]]:
    """The description of each item, by dimension and label."""
    return {
        dim: {label: _description(label, item, design, dim) for label, item in items.items()}
        for dim, items in design.items.items()
    }


def _description(label: str, item: Item, design: Design, dim: str) -> dict[str, Any]:
    sizes = dict.fromkeys([design.n[0], design.n[-1]] if isinstance(item, Sized) else design.n[:1])
    made: list[Any] = [item.at_size(n) for n in sizes]
    about: dict[str, Any] = {"title": _title(label, made[0])}
    if isinstance(made[0], MethodBase):
        metric = next(iter(design.metrics.values()))
        is_per_metric = made[0].for_metric(metric) is not made[0] and len(design.metrics) > 1
        made = [method.for_metric(metric) for method in made]
        about["procedure"] = made[0].procedure()
        if is_per_metric:
            about["procedure"] = (
                f"is made for each metric. For {literal(metric.title)} it {about['procedure']}"
            )
    varied = {each.parameter for each in design.varied(dim)}
    if isinstance(item, Constrained) and "bound" in varied:
        about["title"] = about["title"].replace(f" {item.bound:.12g}", " the bound")
    short = {name.rpartition("__")[2] for name in varied}
    about["words"] = _over_sizes(
        {n: words_of(it, short) for n, it in zip(sizes, made, strict=True)}
    )
    first, last = made[0].parameters(), made[-1].parameters()
    plain = {
        name: rounded(value)
        for name, value in first.items()
        if name not in varied and isinstance(value, str | Real) and value == last.get(name)
    }
    return about | {"parameters": plain}


def _title(label: str, item: Item) -> str:
    """A default label has the item's own name, and in brackets what tells it from its namesakes."""
    name = default_label(item)
    if label == name:
        return item.title
    if differing := re.fullmatch(rf"{re.escape(name)}\((\w+=.*)\)", label):
        settings = re.sub(r"(\w+)=None\b", r"no \1", differing[1])
        settings = re.sub(r"(?<=[^\W_])_+(?=[^\W_])", " ", settings).replace("=", " = ")
        return f"{item.title} ({settings})"
    return spaced(label)


def _over_sizes(by_size: dict[int, Words]) -> Words:
    """The words for a `by_n`, from those at the smallest size and at the largest."""
    (least, first), (most, last) = min(by_size.items()), max(by_size.items())
    if first == last:
        return first
    if first.phrase != last.phrase:
        phrase = f"{first.phrase} at $n$ = {least}, which becomes {last.phrase} at $n$ = {most}"
        return Words(phrase, last.sentences)
    ends = (f"At $n$ = {n}: {words.sentences}" for n, words in by_size.items())
    return Words(f"{first.phrase} that changes with $n$", " ".join(ends))
