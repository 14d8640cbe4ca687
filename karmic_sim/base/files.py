"""Files that appear whole or not at all, and series of them that carry their own checksums."""

from __future__ import annotations

import hashlib
import os
import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from karmic_sim.base.errors import StoreError

UNFINISHED = ".unfinished-"
_NUMBERED = re.compile(r"(\d+)-([0-9a-f]{32})\.\w+")


def checksum(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """Write under another name, force it to the disk, then rename."""
    draft = path.with_name(UNFINISHED + uuid.uuid4().hex)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise StoreError(
            f"cannot write {path}: {error.strerror or error}. What was stored before is intact; "
            "mend that and run again."
        ) from error
    finally:
        discard([draft])
    # The new name must reach the disk before compaction deletes what it replaces.
    # Some systems cannot open or sync a folder.
    with suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def discard(paths: Iterable[Path]) -> None:
    """Delete files that do no harm if they stay, as one does on Windows while it is being read."""
    for path in paths:
        with suppress(OSError):
            path.unlink()


class NumberedFiles:
    """A folder of immutable files, each named `<position>-<checksum><suffix>`."""

    def __init__(self, folder: Path, suffix: str) -> None:
        self.folder, self.suffix = folder, suffix

    def paths(self) -> list[Path]:
        """Oldest first."""
        found = self.folder.glob(f"*{self.suffix}")
        numbered = (path for path in found if _NUMBERED.fullmatch(path.name))
        return sorted(numbered, key=lambda path: (_position(path), path.name))

    def append(self, content: bytes | memoryview) -> Path:
        position = max(map(_position, self.paths()), default=0) + 1
        path = self.folder / f"{position:08d}-{checksum(content)}{self.suffix}"
        write_whole(path, content)
        return path

    @staticmethod
    def read(path: Path) -> bytes | None:
        """The content, or None if it is damaged."""
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            raise
        except OSError as error:
            raise StoreError(f"cannot read {path}: {error.strerror or error}.") from error
        return content if path.stem.endswith(checksum(content)) else None


def _position(path: Path) -> int:
    return int(path.name.partition("-")[0])
