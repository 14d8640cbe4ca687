"""The folder that keeps results between runs."""
