"""Kernel estimators of P(Y=1 | x)."""
