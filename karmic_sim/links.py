"""Link functions, and probabilities that are linear in the features under one of them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special


class Link(NamedTuple):
    """An increasing map from probabilities to the real line, and back."""

    to_index: Callable[[Any], Any]
    to_probability: Callable[[Any], Any]


def _cloglog(probability: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.log(-np.log1p(-probability))


def _inverse_cloglog(index: Any) -> Any:
    return -np.expm1(-np.exp(np.minimum(index, 40.0)))


LINKS = {
    "logit": Link(special.logit, special.expit),
    "probit": Link(special.ndtri, special.ndtr),
    "cloglog": Link(_cloglog, _inverse_cloglog),
}


class LinearIndex(NamedTuple):
    """P(Y=1 | x) = link⁻¹(intercept + Σ slopes[column] · x[column]); absent columns count 0."""

    intercept: float
    slopes: Mapping[str, float]
    link: str = "logit"
