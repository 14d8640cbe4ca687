"""Integrals over a law: its own, and those that compare an estimate with it."""
