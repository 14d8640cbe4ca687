"""Batches on Dask, and the store."""
