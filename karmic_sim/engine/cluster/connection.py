"""Starting a Dask cluster, here or in a queue, or connecting to someone else's."""

from __future__ import annotations

import json
import logging
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from karmic_sim.base.errors import RunError, SpecificationError
from karmic_sim.engine.cluster import web
from karmic_sim.engine.cluster.jobqueue import queue_cluster, submit_jobs
from karmic_sim.engine.options import RunOptions

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 30.0
# Dask's watch over itself takes a tenth of a core, and only the dashboard shows what it finds.
_UNWATCHED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.scheduler.active-memory-manager.start": False,
}


def usable_cores() -> int:
    """The cores that this process may use, given its affinity and any container's quota."""
    from dask.system import cpu_count

    return max(1, cpu_count())


def _active_client() -> Client | None:
    """The current Dask client. There is none unless somebody has imported distributed."""
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].Client.current()
    return None


@contextmanager
def cluster_client(options: RunOptions) -> Iterator[Client | None]:
    """The client to run on, if any. One that is made here ends here, as does its cluster."""
    seconds, address = min(options.wait, CONNECT_SECONDS), options.scheduler
    if options.scheduler_file is not None:
        address = _address_in(Path(options.scheduler_file).expanduser(), seconds)
    if address is None and not options.workers and not options.cluster:
        yield options.client or (_active_client() if options.workers is None else None)
        return
    if options.dashboard and address is None and find_spec("bokeh") is None:
        raise SpecificationError("the dashboard needs bokeh: install it, or the extra `dashboard`.")
    with ExitStack() as stack:
        if address is not None:
            client = _connect(stack, address, seconds)
        else:
            client = _start(stack, options)
        if options.dashboard:
            print(f"Dask dashboard: {client.dashboard_link}", file=sys.stderr, flush=True)
        yield client


def _start(stack: ExitStack, options: RunOptions) -> Client:
    from distributed import Client

    if options.cluster:
        cluster = queue_cluster(stack, options.cluster, options.dashboard)
        # Closing cancels each job, for which a busy queue may need a while.
        stack.callback(_close, cluster, seconds=120)
        submit_jobs(cluster, options.jobs or 1)
    else:
        cluster = _local_cluster(stack, options.workers or 1, options.dashboard)
        stack.callback(_close, cluster)
    client = Client(cluster, set_as_default=False)
    stack.callback(_close, client)
    return client


def _local_cluster(stack: ExitStack, workers: int, dashboard: bool) -> Any:
    import dask.config
    from distributed import LocalCluster

    stack.enter_context(_script_hidden())
    # The nannies set variables here for their workers to inherit, and do not put them back.
    stack.callback(_restore_environment, dict(os.environ))
    # Workers import from their folder, and Dask's default lies in one that all users share.
    scratch = stack.enter_context(
        tempfile.TemporaryDirectory(prefix="karmic-sim-", ignore_cleanup_errors=True)
    )
    try:
        with warnings.catch_warnings(), dask.config.set({} if dashboard else _UNWATCHED):
            warnings.filterwarnings("ignore", "Port 8787 is already in use")
            return LocalCluster(
                n_workers=int(workers),
                threads_per_worker=1,
                processes=True,
                host=web.LOOPBACK,
                # TLS, with new credentials that only this run's processes are given.
                security=True,
                local_directory=scratch,
                scheduler_kwargs=web.scheduler_options(dashboard),
                # The memory is used by the workers' children, which Dask does not watch.
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                preload=[web.__name__, "karmic_sim.engine.cluster.worker"],
            )
    except (RuntimeError, OSError) as error:
        raise RunError(f"the workers did not start ({error}).") from error


def _connect(stack: ExitStack, address: str, seconds: float) -> Client:
    from distributed import Client

    # In two steps, to close one that fails to start. Left alone, it hangs when Python exits.
    client = Client.__new__(Client)
    stack.callback(_close, client)
    try:
        Client.__init__(client, address, timeout=seconds, set_as_default=False)
    except OSError as error:
        cause = str(error.__cause__ or "").split(">: ")[-1]
        raise RunError(
            f"no scheduler answered at {address} within {seconds:g} s. {cause}".rstrip()
        ) from error
    except Exception as error:
        raise RunError(
            f"cannot connect to {address!r}: {error}. An address looks like tcp://host:8786; "
            "one with tls:// needs the settings in docs/cluster.md."
        ) from error
    return client


def _address_in(file: Path, seconds: float) -> str:
    """Read here, since the client would wait for the file without end."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return str(json.loads(file.read_bytes())["address"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            if time.monotonic() > deadline:
                state = "does not name a scheduler" if file.exists() else "has not appeared"
                raise RunError(f"the scheduler file {file} {state} after {seconds:g} s.") from error
        time.sleep(0.1)


def _close(resource: Any, seconds: float = 5) -> None:
    # The results are safe by now, and a dead scheduler must not hide the error that it caused.
    logger = logging.getLogger("distributed.client")
    disabled, logger.disabled = logger.disabled, True
    try:
        with suppress(Exception):
            resource.close(timeout=seconds)
    finally:
        logger.disabled = disabled


def _restore_environment(saved: dict[str, str]) -> None:
    import dask.config

    names = dask.config.get("distributed.nanny.pre-spawn-environ", {})
    for name in [*names, "PYTHONHASHSEED", "DASK_PARENT", "__DASK_PARENT_PID"]:
        if name in saved:
            os.environ[name] = saved[name]
        else:
            os.environ.pop(name, None)


@contextmanager
def _script_hidden() -> Iterator[None]:
    """Keep new workers from running the user's script again. The study brings all its code.

    `multiprocessing` imports the script in each process, unless it is a package's `__main__`.
    """
    main = vars(sys.modules["__main__"])
    name = f"{package}.__main__" if (package := main.get("__package__")) else "__main__"
    spec, main["__spec__"] = main.get("__spec__"), ModuleSpec(name, None)
    try:
        yield
    finally:
        main["__spec__"] = spec
