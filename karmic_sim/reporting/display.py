"""The names by which a report calls labels, variables and varied parameters."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import xarray as xr

from karmic_sim.base.errors import SpecificationError, unknown
from karmic_sim.base.validation import one_line
from karmic_sim.reporting.markup import literal
from karmic_sim.results.contenders import contenders, mixes_methods_and_rules
from karmic_sim.results.selection import simulated_names
from karmic_sim.results.variables import LABELLED, OWN


class Name(NamedTuple):
    """What a user calls something, and what the methods paragraph says of it."""

    words: str
    sentence: str = ""


Names = Mapping[str, Name]

_BUILT_IN = {
    "distribution": {
        "gaussian": "Gaussian",
        "gaussian_margin": "tilted Gaussian",
        "holder_margin": "Hölder",
        "formula_law": "regression model",
    },
    "estimator": {"glm": "GLM", "nadaraya_watson": "Nadaraya–Watson"},
    "threshold_rule": {"empirical": "empirical cut", "smooth": "smoothed cut", OWN: "own rule"},
    "metric": {
        "jaccard": "Jaccard index",
        "cohen_kappa": "Cohen's kappa",
        "mcc": "MCC",
        "g_mean": "G-mean",
        "h_mean": "H-mean",
        "q_mean": "Q-mean",
    },
}
REGRESSIONS = {"logit": "logistic regression", "probit": "probit regression"}

_in_use: ContextVar[Mapping[tuple[str, str], str]] = ContextVar("names")


def read_names(given: Any, labels: Iterable[str]) -> dict[str, Name]:
    """A study's `names`, which may name any of these labels."""
    if not isinstance(given, Mapping):
        raise SpecificationError(f"names must be a dict of label → name, not {given!r}.")
    known, names = list(dict.fromkeys(labels)), {}
    for label, value in given.items():
        if label not in known:
            raise unknown("label in names:", label, known)
        parts = value if isinstance(value, tuple | list) and len(value) == 2 else [value]
        names[label] = Name(*(one_line(f"names[{label!r}]", part) for part in parts))
    return names


@contextmanager
def using_names(studies: Iterable[tuple[xr.Dataset, Names]]) -> Iterator[None]:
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


def shown(kind: str, label: str) -> str:
    """As `markup`. `kind` is a dimension, or any other word for a label that is on none."""
    names = _in_use.get({})
    return literal(names.get((kind, label)) or names.get(("", label)) or spaced(label))


def spaced(label: str) -> str:
    """A name from code as words. Any other text is someone's own wording, and stays."""
    return " ".join(re.split(r"_+|\.", label)) if _is_code(label) else label


def _is_code(label: str) -> bool:
    return re.fullmatch(r"[^\W\d_]\w*(\.[^\W\d_]\w*)*", label) is not None


def _names_of(results: xr.Dataset, names: Names) -> dict[tuple[str, str], str]:
    items = json.loads(results.attrs.get("items", "{}"))
    found = {("", label): name.words for label, name in names.items()}
    for variable in simulated_names(results):
        long_name = str(results[variable].attrs.get("long_name", variable)).partition(": the")[0]
        found["variable", variable] = found.get(("", variable)) or spaced(long_name)
    for dim in LABELLED:
        words = {
            label: names[label].words
            if label in names
            else _default(dim, label, items.get(dim, {}).get(label, {}).get("parameters", {}))
            for label in results[dim].values.tolist()
        }
        # Two labels must never look alike.
        uses = Counter(words.values())
        found |= {(dim, label): it if uses[it] == 1 else label for label, it in words.items()}
    if mixes_methods_and_rules(results):
        for name, (estimator, rule) in contenders(results).items():
            pair = f"{found['estimator', estimator]} + {found['threshold_rule', rule]}"
            found.setdefault(("estimator", name), pair + "′" * name.count("′"))
    return found


def _default(dim: str, label: str, parameters: Mapping[str, Any]) -> str:
    if differing := re.fullmatch(r"(\w+)\((\w+=.*)\)", label):
        settings = re.sub(r"(\w+)=None\b", r"no \1", differing[2])
        settings = re.sub(r"(?<=[^\W_])_+(?=[^\W_])", " ", settings).replace("=", " = ")
        return f"{_default(dim, differing[1], {})} ({settings})"
    if dim == "estimator" and label == "glm":
        return REGRESSIONS.get(parameters.get("link", ""), "GLM")
    if dim == "metric" and re.fullmatch(r"f[\d.]+", label):
        return label.upper()
    if dim == "threshold_rule" and re.fullmatch(r"fixed_[\d.e-]+", label):
        return label.replace("fixed_", "cut at ")
    return _BUILT_IN[dim].get(label) or spaced(label)
