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


def information_and_rise(index: np.ndarray, link: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's Fisher weight μ′² / (μ(1 − μ)), and the slope of its logarithm."""
    ones = np.ones_like(index)
    _, up, up_curvature = LOG_LIKELIHOODS[link](index, ones)
    _, down, down_curvature = LOG_LIKELIHOODS[link](index, -ones)
    information = -up * down
    with np.errstate(all="ignore"):
        rise = np.where(information > 0, -up_curvature / up - down_curvature / down, 0.0)
    return information, rise
