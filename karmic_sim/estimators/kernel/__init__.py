"""Kernel estimators of P(Y=1 | x)."""

from karmic_sim.estimators.kernel.models import LocalPolynomial, NadarayaWatson

__all__ = ["LocalPolynomial", "NadarayaWatson"]
