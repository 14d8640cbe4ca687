"""The folder that keeps results between runs. docs/store.md describes its format."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xarray as xr

from karmic_sim.base.errors import StoreError
from karmic_sim.base.files import UNFINISHED, NumberedFiles, discard, write_whole
from karmic_sim.results import netcdf
from karmic_sim.results.records import Records
from karmic_sim.store import lock
from karmic_sim.store.shards import Shard

FORMAT = 1
MARKER = "karmic-store.json"
SHARD_BYTES = 16 * 2**20
"""Compaction stops here, which bounds both its memory and what one damaged file can cost."""
_LOOSE_SHARDS = 8


class Store:
    """A view for reading, which writes nothing and needs no lock."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.shards = NumberedFiles(self.path / "shards", ".npz")
        self.declarations = NumberedFiles(self.path / "declarations", ".nc")
        self.editions = NumberedFiles(self.path / "editions", ".json")
        self.progress = self.path / "progress.json"
        self.studies: dict[str, str] | None = self._read_marker().get("studies")
        """For a suite, the subfolder of each study."""

    def _read_marker(self) -> dict[str, Any]:
        file = self.path / MARKER
        try:
            marker = json.loads(file.read_bytes())
            newer = marker["format"] > FORMAT
        except (FileNotFoundError, NotADirectoryError):
            raise StoreError(f"there are no stored results in {self.path}.") from None
        except OSError as error:
            raise StoreError(f"cannot read {file}: {error.strerror}.") from error
        except (ValueError, LookupError, TypeError):
            raise StoreError(
                f'{file} is damaged. This version writes it as {{"format": {FORMAT}}}.'
            ) from None
        if newer:
            raise StoreError(
                f"the store {self.path} has format {marker['format']}, and this version of "
                f"karmic-sim reads format {FORMAT}. Upgrade it. The store was left untouched."
            )
        return marker

    def read(self, keys: Sequence[str], seeds: int) -> tuple[Records, list[str]]:
        """What is stored of these cells, and the provenance of the runs that computed it."""
        records = Records.not_run(len(keys), seeds)
        rows = {key: row for row, key in enumerate(keys)}
        runs, disputed = [], 0
        for shard in self.each_shard():
            its_runs, its_disputes = shard.copy_into(records, rows)
            runs += its_runs
            disputed += its_disputes
        if disputed:
            warnings.warn(
                f"{self.path} holds different values for the same result, in {disputed:,} cases. "
                "Stores were merged whose code, data or libraries differed, and the results may "
                "mix them. Running the study again checks your own code.",
                stacklevel=2,
            )
        return records, list(dict.fromkeys(runs))

    def each_shard(self) -> Iterator[Shard]:
        met: set[Path] = set()
        # A run may be compacting: what vanishes from one listing is in a file of the next.
        while paths := [path for path in self.shards.paths() if path not in met]:
            met.update(paths)
            for path in paths:
                with suppress(FileNotFoundError):
                    if (content := NumberedFiles.read(path)) is None:
                        self._damaged(path)
                    else:
                        yield Shard.from_bytes(content)

    def layouts(self, *, is_last_needed: bool = True) -> Iterator[xr.Dataset]:
        """The declarations that were run here, the latest first."""
        for age, path in enumerate(reversed(self.declarations.paths())):
            with suppress(FileNotFoundError):
                if (content := NumberedFiles.read(path)) is not None:
                    yield netcdf.from_bytes(content)
                elif age or not is_last_needed:
                    self._damaged(path)
                else:
                    raise StoreError(
                        f"{path} is damaged. Run the study again, which restores it and keeps "
                        "the results."
                    )

    def in_use(self) -> bool:
        return lock.is_held(self.path)

    def _damaged(self, path: Path) -> None:
        warnings.warn(
            f"{path} is damaged and was left out. Running the study again replaces it.",
            stacklevel=2,
        )


class StoreWriter(Store):
    """The view of the one run that holds the lock."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self.held = lock.acquire(self.path)
        self._declared: list[Path] = []

    def declare(self, layout: xr.Dataset) -> None:
        """Make a layout the last declaration, in place of any that this run has made before."""
        lock.require_kept(self.held, self.path)
        if self.studies is not None:
            _write_marker(self.path)
        content = netcdf.to_bytes(layout)
        earlier = self.declarations.paths()
        if earlier and NumberedFiles.read(earlier[-1]) == content:
            file = earlier.pop()
        else:
            file = self.declarations.append(content)
        copies = [path for path in earlier if path.name.endswith(file.name.partition("-")[2])]
        discard({*copies, *self._declared} - {file})
        self._declared = [file]

    def read_editions(self) -> dict[str, int]:
        """The edition in which each item was last run; see `identity.editions`."""
        editions: dict[str, int] = {}
        for path in self.editions.paths():
            try:
                editions.update(json.loads(path.read_bytes()))
            except (ValueError, TypeError):
                raise StoreError(f"{path} is damaged. Delete it.") from None
        return editions

    def change_editions(self, changes: Mapping[str, int]) -> None:
        """Record changes in a new file, so that copying another store over this one loses none."""
        lock.require_kept(self.held, self.path)
        self.editions.append(json.dumps(changes).encode())

    def append(self, shards: Sequence[Shard]) -> None:
        lock.require_kept(self.held, self.path)
        self.shards.append(Shard.merge(shards).to_bytes())
        self.compact(at_end=False)

    def compact(self, *, at_end: bool) -> None:
        """Merge the latest shards. Only a tail is ever merged, so later records stay later."""
        lock.require_kept(self.held, self.path)
        tail: list[Path] = []
        total = 0
        for path in reversed(self.shards.paths()):
            size = path.stat().st_size
            # During a run a large shard waits until the rest match it, which keeps rewriting rare.
            if size > SHARD_BYTES / 2 or total + size > SHARD_BYTES:
                break
            if not at_end and tail and size > 2 * total:
                break
            tail.insert(0, path)
            total += size
        if len(tail) < (2 if at_end else _LOOSE_SHARDS):
            return
        # Compaction is an economy: on a full disk or a damaged file, the shards stay as they are.
        with suppress(StoreError, OSError):
            contents = [
                content for path in tail if (content := NumberedFiles.read(path)) is not None
            ]
            if len(contents) == len(tail):
                self.shards.append(
                    Shard.merge(map(Shard.from_bytes, contents)).counted().to_bytes()
                )
                discard(tail)

    def note_time_left(self, seconds: float | None) -> None:
        with suppress(StoreError):
            write_whole(self.progress, json.dumps({"seconds_left": seconds}).encode())

    def _damaged(self, path: Path) -> None:
        aside = self.path / "damaged"
        with suppress(OSError):
            aside.mkdir(exist_ok=True)
            path.replace(aside / path.name)
        warnings.warn(
            f"{path} is damaged. It is moved to {aside}, and what this study needs of it is "
            "computed again.",
            stacklevel=2,
        )


@contextmanager
def open_for_run(path: str | Path) -> Iterator[StoreWriter]:
    """Create the store if need be, and hold its lock."""
    folder = Path(path).expanduser()
    _create(folder)
    store = StoreWriter(folder)
    try:
        for place in (store.path, store.shards.folder, store.declarations.folder):
            discard(place.glob(f"{UNFINISHED}*"))
        store.note_time_left(None)
        yield store
    finally:
        discard([store.progress])
        store.held.release()


def write_suite_index(path: str | Path, studies: Mapping[str, str | Path]) -> None:
    """Make `path` the store of a suite, whose studies have their own stores in subfolders."""
    with open_for_run(path) as store:
        _write_marker(store.path, studies={name: str(part) for name, part in studies.items()})


def _create(folder: Path) -> None:
    try:
        # A listing, not a test for the marker first: another run may be creating it right now.
        names = {entry.name for entry in folder.iterdir()} if folder.exists() else set()
    except OSError as error:
        raise StoreError(f"cannot keep a store in {folder}: {error.strerror}.") from error
    if MARKER in names:
        return
    if any(not name.startswith(".") for name in names):
        inner = folder / "store"
        hint = f"Did you mean {inner}?" if (inner / MARKER).exists() else "Choose a new folder."
        raise StoreError(f"{folder} is not empty and is not a store. {hint}")
    _write_marker(folder)


def _write_marker(folder: Path, **extra: object) -> None:
    file, content = folder / MARKER, json.dumps({"format": FORMAT, **extra}).encode() + b"\n"
    # Windows cannot replace a file that a reader has open.
    if not file.exists() or file.read_bytes() != content:
        write_whole(file, content)
