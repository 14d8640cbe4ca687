"""Results and their state, read from a store with no study file and no lock."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from karmic_sim.base.errors import SpecificationError, StoreError
from karmic_sim.base.memory import require_memory
from karmic_sim.base.validation import whole_number
from karmic_sim.results import netcdf
from karmic_sim.results.layout import assemble, cell_keys, drop_unneeded
from karmic_sim.results.records import WIDTH, Records, Status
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


def load(
    path: str | Path, *, everything: bool = False, earlier: int = 0
) -> xr.Dataset | dict[str, xr.Dataset]:
    """Read stored results, without the study's file. A run may be writing to the store meanwhile.

    Parameters
    ----------
    path
        A store, or the folder of a report.
    everything
        Cover every declaration that was run there, not only the last. A label that once stood for
        something else then appears also as "label (earlier 1)", and a split, root seed or `vary`
        that differed becomes a dimension.
    earlier
        Read the declaration that was run so many before the last.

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
    earlier = whole_number("earlier", earlier, least=0, most=10**6)
    if everything and earlier:
        raise SpecificationError("give only one of everything and earlier.")
    folder = Path(path).expanduser()
    if (folder / "results.nc").exists() and not _store_in(folder):
        if everything or earlier:
            raise StoreError(f"the report {folder} has no store, and so no earlier declarations.")
        return _reported(folder / "results.nc")

    def results(store: Store) -> xr.Dataset:
        layout = _layout(store, everything, earlier)
        records, runs = _read(store, layout)
        return with_provenance(assemble(layout, records), runs)

    store = _find(folder)
    if store.studies is None:
        return results(store)
    return {name: results(part) for name, part in _begun(store).items()}


def require_room_for_results(cells: int, seeds: int) -> None:
    # The records, and the Dataset made from them, are in memory together.
    needed = 2 * cells * seeds * (8 * WIDTH + 5)
    require_memory(needed, f"the grid is too large: {cells:,} cells of {seeds:,} seeds need")


def store_status(store: str | Path) -> StoreStatus:
    """How far the last declaration has got, or a suite's begun studies."""
    done = missing = failed = 0
    running, seconds_left = False, None
    for part in _parts(store):
        layout = _layout(part)
        records, _ = _read(part, layout)
        records.forget_outdated()
        drop_unneeded(layout, records)
        status = records.status[records.status != Status.NOT_IN_DESIGN]
        done += int((status < Status.NOT_RUN).sum())
        missing += int((status == Status.NOT_RUN).sum())
        failed += int((status > Status.NOT_RUN).sum())
        if part.progress.exists() and part.in_use():
            running = True
            with suppress(OSError, ValueError):
                seconds_left = json.loads(part.progress.read_bytes())["seconds_left"]
    return StoreStatus(done, missing, failed, running, seconds_left)


def last_sources(store: str | Path) -> set[str]:
    """The text that declared the last run, or each of a suite's."""
    return {_layout(part).attrs.get("source", "") for part in _parts(store)}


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
    return Store(_store_in(folder) or folder)


def _store_in(folder: Path) -> Path | None:
    return next((place for place in (folder, folder / "store") if (place / MARKER).exists()), None)


def _reported(file: Path) -> xr.Dataset | dict[str, xr.Dataset]:
    try:
        content = file.read_bytes()
        studies = netcdf.groups_from_bytes(content)
        return {part.attrs["name"]: part for part in studies} or netcdf.from_bytes(content)
    except (OSError, ValueError, KeyError) as error:
        raise StoreError(f"cannot read {file} as a report's results: {error}") from error


def _begun(suite: Store) -> dict[str, Store]:
    folders = {name: suite.path / folder for name, folder in (suite.studies or {}).items()}
    stores = {name: Store(path) for name, path in folders.items() if (path / MARKER).exists()}
    return {name: store for name, store in stores.items() if store.declarations.paths()}


def _layout(store: Store, everything: bool = False, earlier: int = 0) -> xr.Dataset:
    layouts = list(islice(store.layouts(), None if everything else earlier + 1))
    if not layouts:
        raise StoreError(f"no study has been run in {store.path} yet.")
    if earlier >= len(layouts):
        raise StoreError(f"in {store.path}, earlier can be at most {len(layouts) - 1}.")
    return join_layouts(layouts) if everything else layouts[earlier]


def _read(store: Store, layout: xr.Dataset) -> tuple[Records, list[str]]:
    keys, seeds = cell_keys(layout), layout.sizes["seed"]
    require_room_for_results(max(len(keys), layout["excess"].size), seeds)
    return store.read(keys, seeds)
