"""Results and their state, read from a store with no study file and no lock."""

from __future__ import annotations

import json
import warnings
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import xarray as xr

from karmic_sim.base.errors import SpecificationError, StoreError
from karmic_sim.base.memory import require_memory
from karmic_sim.base.validation import whole_number
from karmic_sim.results import netcdf
from karmic_sim.results.layout import assemble, cell_keys
from karmic_sim.results.records import WIDTH, Records, Status
from karmic_sim.results.rounds import rounds_of
from karmic_sim.results.shapes import Shape, recorded_shapes
from karmic_sim.store.folder import MARKER, Store
from karmic_sim.store.history import join_layouts
from karmic_sim.store.provenance import with_provenance


@dataclass(frozen=True)
class StoreStatus:
    """Counts of results, a result being one cell at one seed."""

    done: int
    """The results that have a value, with or without a warning."""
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
        Read the declaration that was run so many before the last. Each study of a suite goes back
        so far, or to its first.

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
    folder = _folder(path)
    if not _is_store(folder) and (folder / "results.nc").exists():
        if everything or earlier:
            raise StoreError(f"the report {folder} has no store, and so no earlier declarations.")
        return _reported(folder / "results.nc")
    whole = Store(folder)
    stores = _parts(whole, everything)
    depth = None if everything else earlier + 1
    histories = {name: _layouts(store, depth) for name, store in stores.items()}
    if earlier > (most := max((len(layouts) - 1 for layouts in histories.values()), default=0)):
        raise StoreError(f"in {whole.path}, earlier can be at most {most}.")
    found = {}
    for name, layouts in histories.items():
        layout = join_layouts(layouts) if everything else layouts[-1]
        records, runs = _read(stores[name], layout)
        found[name] = with_provenance(assemble(layout, records), runs)
    return found[""] if whole.studies is None else found


def stored_shapes(path: str | Path) -> list[tuple[str, Shape]]:
    """The key and the shape of each measure that gave several numbers there, the latest last."""
    found: list[tuple[str, Shape]] = []
    # The run that follows says what is wrong with the store, or mends it.
    with suppress(StoreError), warnings.catch_warnings(action="ignore"):
        for layout in Store(path).layouts(is_last_needed=False):
            found[:0] = [(key, shape) for _, key, shape in recorded_shapes(layout.attrs)]
    return found


def require_room_for_results(cells: int, seeds: int) -> None:
    # The records, and the Dataset made from them, are in memory together.
    needed = 2 * cells * seeds * (8 * WIDTH + 5)
    require_memory(needed, f"the grid is too large: {cells:,} cells of {seeds:,} seeds need")


def store_status(store: str | Path) -> StoreStatus:
    """How far the last declaration has got, or a suite's begun studies."""
    done = missing = failed = 0
    running, seconds_left = False, None
    for part in _parts(Store(_folder(store))).values():
        [layout] = _layouts(part, 1)
        records, _ = _read(part, layout)
        records.forget_outdated()
        if rounds := rounds_of(layout):
            rounds.drop_unneeded(records)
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
    parts = _parts(Store(_folder(store))).values()
    return {_layouts(part, 1)[0].attrs.get("source", "") for part in parts}


def _folder(path: str | Path) -> Path:
    """The store of the report at this path, if there is one; else the path itself."""
    folder = Path(path).expanduser()
    if _is_store(folder):
        return folder
    if folder.is_file():
        raise StoreError(
            f"{folder} is a file. Give the folder of a store or a report, or open a results.nc "
            "with xarray."
        )
    return folder / "store" if _is_store(folder / "store") else folder


def _is_store(folder: Path) -> bool:
    try:
        return (folder / MARKER).exists()
    except OSError as error:
        raise StoreError(f"cannot read {folder}: {error.strerror}.") from error


def _reported(file: Path) -> xr.Dataset | dict[str, xr.Dataset]:
    try:
        content = file.read_bytes()
        studies = netcdf.groups_from_bytes(content)
        return {part.attrs["name"]: part for part in studies} or netcdf.from_bytes(content)
    except (OSError, ValueError, KeyError) as error:
        raise StoreError(f"cannot read {file} as a report's results: {error}") from error


def _parts(store: Store, everything: bool = False) -> dict[str, Store]:
    """A study's store, or those of a suite's begun studies. `everything` adds its former ones."""
    if store.studies is None:
        return {"": store}
    names = {store.path / folder: name for name, folder in store.studies.items()}
    folders = dict.fromkeys([*names, *(sorted(store.path.glob("studies/*")) if everything else ())])
    return {
        names.get(folder) or _layouts(part, 1)[0].attrs["name"]: part
        for folder in folders
        if _is_store(folder) and (part := Store(folder)).declarations.paths()
    }


def _layouts(store: Store, most: int | None) -> list[xr.Dataset]:
    if not (layouts := list(islice(store.layouts(), most))):
        raise StoreError(f"no study has been run in {store.path} yet.")
    return layouts


def _read(store: Store, layout: xr.Dataset) -> tuple[Records, list[str]]:
    keys, seeds = cell_keys(layout), layout.sizes["seed"]
    require_room_for_results(max(len(keys), layout["excess"].size), seeds)
    return store.read(keys, seeds)
