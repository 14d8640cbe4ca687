"""Datasets to and from netCDF, with their labels whole."""

from __future__ import annotations

import io
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from karmic_sim.engine.files import write_whole

if TYPE_CHECKING:
    import xarray as xr


def save_netcdf(dataset: xr.Dataset, path: str | Path) -> None:
    """Write a netCDF file. If that fails or is interrupted, any earlier file stays as it was."""
    write_whole(Path(path), to_bytes(dataset))


def to_bytes(dataset: xr.Dataset) -> memoryview:
    # In memory, because HDF5 does not recover from a full disk. An encoding kept from an earlier
    # file would cut longer labels short.
    buffer = io.BytesIO()
    with _without_cluster():
        dataset.drop_encoding().to_netcdf(buffer, engine="h5netcdf")
    return buffer.getbuffer()


def from_bytes(content: bytes) -> xr.Dataset:
    import xarray as xr

    with _without_cluster():
        dataset = xr.load_dataset(io.BytesIO(content), engine="h5netcdf", decode_timedelta=False)
    dataset = dataset.drop_encoding()
    owners: list[Any] = [dataset, *dataset.variables.values()]
    for owner in owners:
        owner.attrs = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in owner.attrs.items()
        }
    return dataset


def _without_cluster() -> AbstractContextManager[Any]:
    """Given an active client, xarray would take its lock on the scheduler, which may be dead."""
    import dask.config

    return dask.config.set(scheduler="synchronous")
