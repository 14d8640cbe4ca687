"""From data to an estimate of P(Y=1 | x)."""
