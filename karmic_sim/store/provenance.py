"""What computed a result: versions, commit and time."""

from __future__ import annotations

import hashlib
import json
import platform
import subprocess
import uuid
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from karmic_sim._version import __version__

if TYPE_CHECKING:
    import xarray as xr

_LIBRARIES = ("numpy", "scipy", "pandas", "statsmodels", "formulaic", "scikit-learn")


@cache
def versions() -> dict[str, str]:
    """The versions of all that bears on the numbers."""
    found = {"karmic_sim": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def source_digest() -> str:
    """Tells apart two checkouts of the package that have the same version number."""
    root = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for file in sorted(root.rglob("*.py"), key=Path.as_posix):
        if file.relative_to(root).parts[0] not in ("_studies", "reporting", "cli"):
            digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:8]


def installation() -> dict[str, Any]:
    return {"source": source_digest(), "versions": versions()}


def this_run() -> dict[str, Any]:
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "id": uuid.uuid4().hex[:8],
        "versions": versions(),
        "platform": f"{platform.system()} {platform.machine()}",
        **_git_state(),
    }


def other_numpy(run: str) -> str:
    """The versions of NumPy, other than this process's, that computed for a run; "" if none."""
    recorded = json.loads(run)
    used = [recorded["versions"], *recorded.get("worker_versions", ())]
    return " and ".join(sorted({each["numpy"] for each in used} - {versions()["numpy"]}))


def is_of_another_release(run: str) -> bool:
    return bool(json.loads(run)["versions"]["karmic_sim"] != __version__)


def with_provenance(results: xr.Dataset, runs: Iterable[str]) -> xr.Dataset:
    whole: dict[str, dict[str, Any]] = {}
    for run in map(json.loads, dict.fromkeys(runs)):
        # A run's list of versions grows as workers join, so its longest is the whole.
        entry = whole.setdefault(json.dumps(run | {"worker_versions": None}), run)
        if len(run.get("worker_versions", ())) > len(entry.get("worker_versions", ())):
            entry.update(run)
    parts = sorted(whole.values(), key=lambda run: run["time"])
    return results.assign_attrs(provenance=json.dumps(parts))


def _git_state() -> dict[str, Any]:
    """The commit of the repository that holds the working directory."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        output = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=5)
        lines = output.stdout.decode(errors="replace").splitlines()
    except (OSError, subprocess.TimeoutExpired):
        lines = []
    commits = [line.split()[-1] for line in lines if line.startswith("# branch.oid")]
    if not commits or commits == ["(initial)"]:
        return {"git_commit": None, "git_dirty": None}
    return {"git_commit": commits[0], "git_dirty": any(line[0] != "#" for line in lines)}
