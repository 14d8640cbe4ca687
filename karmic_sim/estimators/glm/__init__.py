"""Generalised linear models: the model, its solvers, and when there is no maximum."""
