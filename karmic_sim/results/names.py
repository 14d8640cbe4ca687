"""The names, as markup, by which a report calls labels, cells and outcomes."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.text import listed, literal, number, percent, spaced
from karmic_sim.base.validation import one_line
from karmic_sim.results.outcome import SHARE, Outcome
from karmic_sim.results.variables import CONTENDER, FACTS, LABELLED, NO_METRIC, OWN, Variable
from karmic_sim.results.view import Labels, Results


class Name(NamedTuple):
    """What a user calls something, and what the methods paragraph says of it."""

    words: str
    sentence: str = ""


Names = Mapping[str, Name]

N_LABEL = "sample size $n$"
_DIMENSIONS = {"alpha": "α", "threshold_rule": "rule", "distribution": "law", "n": "$n$"}
_SELF_EVIDENT = ("study", "case", "outcome", *LABELLED)
"""The dimensions whose labels need no name in front."""
_MOST_LISTED = 4

_in_use: ContextVar[Mapping[tuple[str, str], str]] = ContextVar("names")


def read_names(given: Any, labels: Iterable[str]) -> dict[str, Name]:
    """A study's `names`, which may name any of these labels."""
    if not isinstance(given, Mapping):
        raise SpecificationError(f"names must be a dict of label → name, not {given!r}.")
    known, names = list(dict.fromkeys(labels)), {}
    for key, value in given.items():
        if key not in known:
            raise unknown("label in names:", key, known)
        parts = value if isinstance(value, tuple | list) and len(value) == 2 else [value]
        names[key] = Name(*(one_line(f"names[{key!r}]", part) for part in parts))
    return names


@contextmanager
def using_names(studies: Iterable[tuple[Results, Names]]) -> Iterator[None]:
    """Within it `shown` knows these studies' names. A label that they name differently stays."""
    found: dict[tuple[str, str], str] = {}
    for results, names in studies:
        for key, words in _names_of(results, names).items():
            found[key] = words if found.get(key, words) == words else spaced(key[1])
    token = _in_use.set(found)
    try:
        yield
    finally:
        _in_use.reset(token)


def _names_of(results: Results, names: Names) -> dict[tuple[str, str], str]:
    own = {key: name.words for key, name in names.items()}
    found = {("", key): words for key, words in own.items()}
    usual = FACTS | {name: variable.words for name, variable in results.variables.items()}
    found |= {("variable", name): own.get(name, words) for name, words in usual.items()}
    for dim in LABELLED:
        items = results.items.get(dim, {})
        titles = {
            key: own.get(key) or items.get(key, {}).get("title") or spaced(key)
            for key in results.labels(dim)
        }
        uses = Counter(titles.values())  # Two labels must never look alike.
        found |= {(dim, key): title if uses[title] == 1 else key for key, title in titles.items()}
    return found


def shown(kind: str, key: str) -> str:
    """`kind` is a dimension, or any other word for a label that is on none."""
    names = _in_use.get({})
    return literal(names.get((kind, key)) or names.get(("", key)) or spaced(key))


def dimension_name(dim: str) -> str:
    return _DIMENSIONS.get(dim) or shown("dimension", dim)


def label(value: Any, dim: str = "") -> str:
    if isinstance(value, str):
        return value if dim in ("case", "outcome") else shown(dim, value)
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.12g}".replace("-", "−")
    if value is None:
        return ""
    return f"{value:,}" if type(value) is int else literal(value)


def setting(dim: str, *values: Any) -> str:
    """Such as "F1", or "α = 0.5 or 1"."""
    labels = listed((label(value, dim) for value in values), "or")
    return labels if dim in _SELF_EVIDENT else f"{dimension_name(dim)}\u00a0=\u00a0{labels}"


def cell_name(labels: Labels, dims: Iterable[str] | None = None) -> str:
    """Its labels on these dimensions. An estimator and its rule are joined by a plus."""
    said = {d: setting(d, labels[d]) for d in (labels if dims is None else dims) if d in labels}
    if all(dim in said for dim in CONTENDER):
        said["estimator"] += f" + {said.pop('threshold_rule')}"
    return ", ".join(said.values())


def telling(results: Results, labels: Labels) -> Labels:
    """Without the labels that stand for nothing: no metric, no family of laws, a method's rule."""
    unsaid: list[tuple[str, Any]] = [("metric", NO_METRIC), ("threshold_rule", OWN)]
    if results.labels("alpha") == [1]:
        unsaid.append(("alpha", 1))
    return {dim: value for dim, value in labels.items() if (dim, value) not in unsaid}


def levels(cells: Iterable[Labels]) -> dict[str, list[Any]]:
    """The labels of each dimension, in the order in which they first appear."""
    found: dict[str, dict[Any, None]] = {}
    for cell in cells:
        for dim, value in cell.items():
            found.setdefault(dim, {})[value] = None
    return {dim: list(values) for dim, values in found.items()}


def varying(cells: Sequence[Labels]) -> list[str]:
    """The dimensions on which the cells differ.

    One that lacks a rule differs from one with a rule.
    """
    found = levels(cells)
    has_methods = any("estimator" in cell and "threshold_rule" not in cell for cell in cells)
    return [d for d in found if len(found[d]) > 1 or (d == "threshold_rule" and has_methods)]


def throughout(cells: Sequence[Labels]) -> str:
    """The sentence of a caption that names every label which its cells share."""
    differing = varying(cells)
    shared = [
        f"the {dimension_name(dim)} is “{label(at[0], dim)}”"
        if dim in _SELF_EVIDENT
        else setting(dim, *at)
        for dim, at in levels(cells).items()
        if dim not in (*differing, "case")
    ]
    return f" Throughout, {listed(shared)}." if shared else ""


def where(chosen: Sequence[Labels], every: Sequence[Labels]) -> str:
    """The labels that pick out some cells.

    Empty unless they are all the cells with those labels.
    """

    def picks_out(conditions: dict[str, list[Any]]) -> bool:
        met = [cell for cell in every if all(cell.get(d) in at for d, at in conditions.items())]
        return met == [*chosen]

    conditions = {dim: at for dim, at in levels(chosen).items() if len(at) <= _MOST_LISTED}
    for dim in list(conditions):
        if picks_out(fewer := {d: at for d, at in conditions.items() if d != dim}):
            conditions = fewer
    if not picks_out(conditions):
        return ""
    return "; ".join(setting(dim, *at) for dim, at in conditions.items())


def outcome_name(outcome: Outcome, about: Variable) -> str:
    """Such as "mean AUC". `about` is the variable as the outcome sees it."""
    what = shown("variable", outcome.variable)
    if outcome.truth is not None:
        if about.summary == "mean":
            return f"bias of the {what}"
        what = f"error of the {what}"
    if about.allowed:
        return "share of replications that miss the constraint"
    if about.summary == SHARE:
        return f"share of replications with {what} {_range(outcome)}"
    if isinstance(about.summary, str):
        return f"{about.summary} {what}"
    return f"{percent(about.summary, 6)} quantile of the {what}"


def _range(outcome: Outcome) -> str:
    low, high = (None if end is None else number(end, 6) for end in outcome.within or ())
    if low is None or high is None:
        return f"at most {high}" if low is None else f"at least {low}"
    return f"from {low} to {high}"
