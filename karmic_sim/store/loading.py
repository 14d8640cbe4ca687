"""Results and their state, read from a store with no study file and no lock."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from karmic_sim.errors import StoreError
from karmic_sim.results.layout import assemble, cell_keys
from karmic_sim.results.outcomes import Status
from karmic_sim.store.folder import MARKER, Store
from karmic_sim.store.history import join_layouts
from karmic_sim.store.provenance import with_provenance

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class StoreStatus:
    """Counts of results, a result being one cell at one seed."""

    done: int
    """With a value, whether or not it came with a warning."""
    missing: int
    failed: int
    running: bool
    seconds_left: float | None
    """The estimate of the run in progress, if there is one and it has made one."""


def load(path: str | Path, *, everything: bool = False) -> xr.Dataset | dict[str, xr.Dataset]:
    """Read stored results, without the study's file. A run may be writing to the store meanwhile.

    Parameters
    ----------
    path
        A store, or the folder that `karmic-sim run` wrote.
    everything
        Cover every declaration that was run there, not only the last. A label that once stood for
        something else then appears also as "label (earlier 1)", and a split, root seed or `vary`
        that differed becomes a dimension.

    Returns
    -------
    xarray.Dataset
        For a suite, a dict of them by study. What has not been computed has status 2.

    Examples
    --------
    >>> import karmic_sim as km
    >>> import tempfile
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10,
    ... )
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     results = study.run(store=folder)
    ...     km.load(folder).equals(results)
    True
    """
    store = _find(path)
    if store.studies is None:
        return _results(store, _layout(store, everything))
    return {name: _results(part, _layout(part, everything)) for name, part in _begun(store).items()}


def store_status(store: str | Path) -> StoreStatus:
    """How far the last declaration has got, or a suite's begun studies."""
    counts = np.zeros(len(Status), dtype=int)
    running, seconds_left = False, None
    for part in _parts(store):
        wanted = _layout(part, everything=False)
        status = part.read(cell_keys(wanted), wanted.sizes["seed"])[0].status
        counts += [np.count_nonzero(status == code) for code in Status]
        if part.progress.exists() and part.in_use():
            running = True
            with suppress(OSError, ValueError):
                seconds_left = json.loads(part.progress.read_bytes())["seconds_left"]
    return StoreStatus(
        done=int(counts[: Status.NOT_RUN].sum()),
        missing=int(counts[Status.NOT_RUN]),
        failed=int(counts[Status.NOT_RUN + 1 :].sum()),
        running=running,
        seconds_left=seconds_left,
    )


def last_sources(store: str | Path) -> set[str]:
    """The text that declared the last run, or each of a suite's."""
    return {_layout(part, everything=False).attrs.get("source", "") for part in _parts(store)}


def _parts(path: str | Path) -> list[Store]:
    found = _find(path)
    return list(_begun(found).values()) if found.studies else [found]


def _find(path: str | Path) -> Store:
    folder = Path(path).expanduser()
    if folder.is_file():
        raise StoreError(
            f"{folder} is a file. Give the folder of a store or a report, or open a results.nc "
            "with xarray."
        )
    in_report = not (folder / MARKER).exists() and (folder / "store" / MARKER).exists()
    return Store(folder / "store" if in_report else folder)


def _begun(suite: Store) -> dict[str, Store]:
    folders = {name: suite.path / folder for name, folder in (suite.studies or {}).items()}
    stores = {name: Store(path) for name, path in folders.items() if (path / MARKER).exists()}
    return {name: store for name, store in stores.items() if store.declarations.paths()}


def _layout(store: Store, everything: bool) -> xr.Dataset:
    layouts = store.layouts()
    if (latest := next(layouts, None)) is None:
        raise StoreError(f"no study has been run in {store.path} yet.")
    return join_layouts([latest, *layouts]) if everything else latest


def _results(store: Store, layout: xr.Dataset) -> xr.Dataset:
    outcomes, runs = store.read(cell_keys(layout), layout.sizes["seed"])
    return with_provenance(assemble(layout, outcomes), runs)
