"""Puts a report's files in a folder that may also hold an earlier report, and users' files."""

import json
import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from karmic_sim.base.errors import StoreError
from karmic_sim.base.files import checksum, write_whole

MANIFEST = "karmic-report.json"
PAGE = "index.html"

_DRAFT = ".karmic-draft-"
_OWN_NAME = re.compile(r"((figures|tables)/)?[\w-]+\.\w+")


def read_manifest(folder: Path) -> dict[str, Any]:
    """Empty if there is none, or if it is not one of ours."""
    with suppress(OSError, ValueError):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if isinstance(manifest, dict) and isinstance(manifest.get("files"), dict):
            return manifest
    return {}


def require_free(folder: Path, names: Iterable[str]) -> None:
    """Refuse if any of these files is there and is not from an earlier report."""
    for name in set(names) - read_manifest(folder).get("files", {}).keys():
        if (folder / name).exists():
            raise StoreError(
                f"{folder / name} is not from an earlier report, and a report would replace it. "
                "Move it, or choose another folder. Nothing was changed."
            )


def publish(folder: Path, files: dict[str, bytes], about: dict[str, Any]) -> None:
    """Replace the earlier report. Nothing of it changes until every new file is on the disk."""
    listed = read_manifest(folder).get("files", {})
    earlier = {name: digest for name, digest in listed.items() if _OWN_NAME.fullmatch(name)}
    require_free(folder, files)
    digests = {name: checksum(content) for name, content in files.items()}
    stale = {name: digest for name, digest in earlier.items() if name not in files}

    def manifest(names: dict[str, str]) -> bytes:
        return json.dumps(about | {"files": names}, indent=1).encode()

    # The first manifest claims old and new files alike, in case the process dies among the renames.
    steps = [
        (MANIFEST, manifest(stale | digests)),
        *sorted(files.items(), key=lambda item: item[0] == PAGE),
    ]
    try:
        _replace_all(folder, steps)
        for name, digest in stale.items():
            try:
                if checksum((folder / name).read_bytes()) == digest:  # Else the user has edited it.
                    (folder / name).unlink()
            except FileNotFoundError:
                pass
            except PermissionError:  # It is open elsewhere, and stays listed for the next rebuild.
                digests[name] = digest
        _replace_all(folder, [(MANIFEST, manifest(digests))])
    except OSError as error:
        raise StoreError(
            f"cannot write the report in {folder}: {error.strerror or error}. Mend that and "
            "run again."
        ) from error


def _replace_all(folder: Path, contents: list[tuple[str, bytes]]) -> None:
    moves = [((folder / name).with_name(_DRAFT + uuid.uuid4().hex), name) for name, _ in contents]
    parents = {draft.parent for draft, _ in moves}
    try:
        for parent in parents:
            parent.mkdir(parents=True, exist_ok=True)
        for (draft, _), (_, content) in zip(moves, contents, strict=True):
            draft.write_bytes(content)
        try:
            _rename_or_restore(folder, moves)
        except KeyboardInterrupt:
            # The renames take a moment, and stopping among them would mix two reports.
            for draft, name in moves:
                if draft.exists():
                    draft.replace(folder / name)
            raise
    finally:
        for parent in parents:
            for draft in parent.glob(_DRAFT + "*"):
                draft.unlink(missing_ok=True)


def _rename_or_restore(folder: Path, moves: list[tuple[Path, str]]) -> None:
    """Windows refuses to replace a file that is open elsewhere. The earlier files then go back."""
    replaced: dict[Path, bytes | None] = {}
    for draft, name in moves:
        path = folder / name
        try:
            earlier = path.read_bytes() if path.exists() else None
            draft.replace(path)
        except OSError as error:
            for done, content in replaced.items():
                if content is None:
                    done.unlink()
                else:
                    write_whole(done, content)
            raise StoreError(
                f"cannot replace {path}: {error.strerror or error}. If it is open in another "
                "program, close it and run again. The earlier report is as it was."
            ) from error
        replaced[path] = earlier
