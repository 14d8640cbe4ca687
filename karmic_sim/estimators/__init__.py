"""From a formula and data to an estimate of P(Y=1 | x)."""
