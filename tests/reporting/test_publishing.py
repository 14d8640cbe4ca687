import errno
import json
from pathlib import Path

import pytest

from karmic_sim.base.errors import StoreError
from karmic_sim.reporting.publishing import MANIFEST, publish

OLD = {"index.html": b"old", "figures/a.pdf": b"old", "tables/gone.tex": b"old"}
NEW = {"index.html": b"new", "figures/a.pdf": b"new", "figures/b.pdf": b"new"}
USERS = {"notes.txt": b"mine", "figures/mine.pdf": b"mine", "store/shard": b"mine"}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "report"
    publish(folder, OLD, {})
    for name, content in USERS.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def held(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def fail_once(monkeypatch, method, call, error):
    real, calls = getattr(Path, method), []

    def failing(*args):
        calls.append(args)
        if len(calls) == call:
            raise error
        return real(*args)

    monkeypatch.setattr(Path, method, failing)


def test_a_rebuild_removes_its_stale_files_and_leaves_the_users(folder):
    publish(folder, NEW, {})
    assert held(folder) == NEW | USERS


def test_a_stale_file_that_the_user_has_edited_is_kept(folder):
    (folder / "tables/gone.tex").write_bytes(b"edited")
    publish(folder, NEW, {})
    assert held(folder)["tables/gone.tex"] == b"edited"


def test_a_users_file_with_a_name_that_the_report_needs_is_not_replaced(folder):
    with pytest.raises(StoreError, match=r"mine\.pdf is not from an earlier report"):
        publish(folder, NEW | {"figures/mine.pdf": b"new"}, {})
    assert held(folder) == OLD | USERS


@pytest.mark.parametrize("call", [1, 2, 3, 4])
def test_a_full_disk_leaves_the_old_report_whole(folder, monkeypatch, call):
    fail_once(monkeypatch, "write_bytes", call, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(StoreError, match="No space left"):
        publish(folder, NEW, {})
    assert held(folder) == OLD | USERS


@pytest.mark.parametrize("call", [1, 2, 3, 4])
def test_an_interruption_among_the_renames_does_not_mix_two_reports(folder, monkeypatch, call):
    fail_once(monkeypatch, "replace", call, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        publish(folder, NEW, {})
    assert held(folder) == OLD | NEW | USERS
    publish(folder, NEW, {})
    assert held(folder) == NEW | USERS


@pytest.mark.parametrize("name", ["figures/a.pdf", "index.html"])
def test_a_file_that_is_open_elsewhere_is_named_and_the_old_report_stays(folder, monkeypatch, name):
    real, manifest = Path.replace, (folder / MANIFEST).read_bytes()

    def as_on_windows(source, target):
        if target == folder / name:
            raise PermissionError(errno.EACCES, "Access is denied")
        return real(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(StoreError, match=f"{name}: Access is denied. If it is open"):
        publish(folder, NEW, {})
    assert held(folder) == OLD | USERS
    assert (folder / MANIFEST).read_bytes() == manifest


def test_a_manifest_cannot_remove_what_lies_outside_the_report(folder):
    (folder.parent / "outside.txt").write_bytes(b"old")
    manifest = json.loads((folder / MANIFEST).read_text())
    manifest["files"]["../outside.txt"] = manifest["files"]["index.html"]
    (folder / MANIFEST).write_text(json.dumps(manifest))
    publish(folder, NEW, {})
    assert (folder.parent / "outside.txt").exists()
