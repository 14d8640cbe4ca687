"""Closing the HTTP ports that Dask opens even without a dashboard. TLS does not cover them."""

from __future__ import annotations

import shlex
from typing import Any

LOOPBACK = "127.0.0.1"


def dask_setup(server: Any) -> None:
    """Dask calls this as a scheduler or a worker starts, if this module is among its preloads."""
    server.services.pop("dashboard").stop()


def scheduler_options(dashboard: bool) -> dict[str, Any]:
    if dashboard:
        return {"dashboard": True, "dashboard_address": f"{LOOPBACK}:8787"}
    return {
        "dashboard": False,
        "dashboard_address": f"{LOOPBACK}:0",
        "preload": [*_configured_preloads("scheduler"), __name__],
    }


def worker_flags() -> list[str]:
    """The flags that close the HTTP port of a job's worker."""
    # As text, so that a worker which lacks this package still connects, and the run can say so.
    stop = "def dask_setup(server): server.services.pop('dashboard').stop()"
    preloads = (f"--preload={shlex.quote(x)}" for x in [*_configured_preloads("worker"), stop])
    return ["--no-dashboard", f"--dashboard-address={LOOPBACK}:0", *preloads]


def _configured_preloads(role: str) -> list[str]:
    """Dask drops these when it is given any other."""
    import dask.config

    return dask.config.get(f"distributed.{role}.preload")
