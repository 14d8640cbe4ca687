"""Batches in a child process, which may crash or hang without harm."""
