"""Datasets to and from netCDF, with their labels whole."""

from __future__ import annotations

import io
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

_SLASH = "\N{DIVISION SLASH}"
"""Stands for "/" in a name such as `I(age/10)`, which netCDF would take for a path."""


def to_bytes(data: xr.Dataset | dict[str, xr.Dataset]) -> memoryview:
    """A netCDF file; of a dict, with a group for each Dataset."""
    import xarray as xr

    # In memory, because HDF5 does not recover from a full disk.
    buffer = io.BytesIO()
    whole = (
        xr.DataTree.from_dict({name: _respelled(part, "/", _SLASH) for name, part in data.items()})
        if isinstance(data, dict)
        else _respelled(data, "/", _SLASH)
    )
    with _without_cluster():
        whole.to_netcdf(buffer, engine="h5netcdf")
    return buffer.getbuffer()


def from_bytes(content: bytes) -> xr.Dataset:
    import xarray as xr

    with _without_cluster():
        dataset = xr.load_dataset(io.BytesIO(content), engine="h5netcdf", decode_timedelta=False)
    return _plain(dataset)


def groups_from_bytes(content: bytes) -> list[xr.Dataset]:
    """The Datasets of a file that `to_bytes` made from a dict; none for any other."""
    import xarray as xr

    with (
        _without_cluster(),
        xr.open_datatree(io.BytesIO(content), engine="h5netcdf", decode_timedelta=False) as tree,
    ):
        return [_plain(group.to_dataset().load()) for group in tree.children.values()]


def _respelled(dataset: xr.Dataset, old: str, new: str) -> xr.Dataset:
    names = {name: str(name).replace(old, new) for name in dataset.variables if old in str(name)}
    # An encoding kept from an earlier file would cut longer labels short.
    return (dataset.rename(names) if names else dataset).drop_encoding()


def _plain(dataset: xr.Dataset) -> xr.Dataset:
    dataset = _respelled(dataset, _SLASH, "/")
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
