"""Batches of replications, and where they are computed."""
