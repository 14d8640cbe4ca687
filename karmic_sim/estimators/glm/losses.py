"""Each row's log-likelihood and its derivatives, accurate far into the tails."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

Derivatives = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The log-likelihood, its slope in the linear predictor, and minus its second derivative."""


def _logit(index: np.ndarray, signs: np.ndarray) -> Derivatives:
    margin = signs * index
    odds = np.exp(-np.abs(margin))
    larger = 1 / (1 + odds)
    smaller = odds * larger
    slope = signs * np.where(margin > 0, smaller, larger)
    return np.minimum(margin, 0) - np.log1p(odds), slope, smaller * larger


def _probit(index: np.ndarray, signs: np.ndarray) -> Derivatives:
    margin = signs * index
    hazard = math.sqrt(2 / math.pi) / special.erfcx(-margin / math.sqrt(2))
    return special.log_ndtr(margin), signs * hazard, np.clip(hazard * (hazard + margin), 0, 1)


def _cloglog(index: np.ndarray, signs: np.ndarray) -> Derivatives:
    rate = np.exp(np.clip(index, -600, 600))
    probability = -np.expm1(-rate)
    slope = rate * np.exp(-rate) / probability
    positive = signs > 0
    return (
        np.where(positive, np.log(probability) + np.minimum(index + 600, 0), -rate),
        np.where(positive, slope, -rate),
        np.where(positive, slope * np.maximum(slope + rate - 1, 0), rate),
    )


LOG_LIKELIHOODS: dict[str, Callable[[np.ndarray, np.ndarray], Derivatives]] = {
    "logit": _logit,
    "probit": _probit,
    "cloglog": _cloglog,
}


def expected_information(index: np.ndarray, link: str) -> np.ndarray:
    """Each row's Fisher weight, μ′² / (μ(1 − μ)): the product of the two classes' slopes."""
    ones = np.ones_like(index)
    return -LOG_LIKELIHOODS[link](index, ones)[1] * LOG_LIKELIHOODS[link](index, -ones)[1]
