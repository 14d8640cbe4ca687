"""Link functions, and probabilities that are linear in the features under one of them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special


class Link(NamedTuple):
    """An increasing map from probabilities to the real line, and back."""

    to_index: Callable[[Any], Any]
    to_probability: Callable[[Any], Any]
    to_log_odds: Callable[[Any], Any]
    """From the index, so that it stays finite where the probability rounds to 0 or 1."""
    regression: str
    """What a model with this link is called."""


def expit(index: Any) -> Any:
    """The logistic function. NumPy's vectorised exp makes it several times faster than SciPy's."""
    return 1 / (1 + np.exp(np.minimum(-index, 709.0)))


def _cloglog(probability: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.log(-np.log1p(-probability))


def _inverse_cloglog(index: Any) -> Any:
    return -np.expm1(-np.exp(np.minimum(index, 40.0)))


def _probit_log_odds(index: Any) -> Any:
    return special.log_ndtr(index) - special.log_ndtr(-index)


def _cloglog_log_odds(index: Any) -> Any:
    hazard = np.exp(np.minimum(index, 300.0))  # Its square must not overflow.
    return index + hazard + np.log(special.exprel(-hazard))


LINKS = {
    "logit": Link(special.logit, special.expit, np.asarray, "logistic regression"),
    "probit": Link(special.ndtri, special.ndtr, _probit_log_odds, "probit regression"),
    "cloglog": Link(_cloglog, _inverse_cloglog, _cloglog_log_odds, "cloglog regression"),
}


class LinearIndex(NamedTuple):
    """P(Y=1 | x) = link⁻¹(intercept + Σ slopes[column] · x[column]); absent columns count 0."""

    intercept: float
    slopes: Mapping[str, float]
    link: str = "logit"
