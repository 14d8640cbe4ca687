"""Scripts that start a local cluster."""

import os
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from distributed import Security
from distributed.comm import connect

from karmic_sim.engine.cluster.connection import cluster_client
from karmic_sim.engine.options import RunOptions

PREAMBLE = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
import toy
print("top", flush=True)

def main(**options):
    print(toy.is_complete(toy.run(*toy.study(hook=lambda *_: 0), **options)))
"""


def execute(folder, text, *, piped=False):
    (folder / "script.py").write_text(PREAMBLE + text)
    return subprocess.run(
        [sys.executable, "-" if piped else "script.py"],
        input=PREAMBLE + text if piped else "",
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_a_run_in_the_process_needs_no_guard_and_no_dask(tmp_path):
    done = execute(tmp_path, "main(); main(time_limit=60); print('distributed' in sys.modules)")
    assert (done.stdout.split(), done.stderr) == (["top", "True", "True", "False"], "")


@pytest.mark.parametrize(
    "text, piped",
    [
        ("if __name__ == '__main__':\n    main(workers=2)", False),
        ("main(workers=1); assert __spec__ is None", False),
        ("main(workers=1)", True),
    ],
    ids=["guarded", "unguarded", "from standard input"],
)
def test_workers_start_quietly_and_the_script_runs_once(tmp_path, text, piped):
    done = execute(tmp_path, text, piped=piped)
    assert (done.stdout.split(), done.stderr) == (["top", "True"], "")


def test_an_address_that_cannot_work_is_one_message(tmp_path):
    text = """
from karmic_sim.base.errors import RunError
for address in ("tls://127.0.0.1:1", "pigeon://127.0.0.1:1", "tcp://127.0.0.1:x"):
    try:
        main(scheduler=address, wait=1)
    except RunError as error:
        print(address in str(error))
"""
    done = execute(tmp_path, text)
    assert (done.stdout.split(), done.stderr) == (["top", "True", "True", "True"], "")


def test_a_local_cluster_admits_only_its_own_run_and_serves_no_http(listening, dask_addresses):
    async def greet(address, security):
        comm = await connect(address, timeout=2, **security.get_connection_args("client"))
        await comm.close()

    with cluster_client(RunOptions(workers=1)) as client:
        addresses = dask_addresses(client)
        assert len(addresses) == 3 and all(at.startswith("tls://127.0.0.1:") for at in addresses)
        assert {f"tls://{at}" for at in listening(*client.run(os.getpid).values())} == addresses
        # Another run's key, from a client that is willing to trust this cluster.
        other = Security.temporary()
        other.tls_ca_file = client.security.tls_ca_file
        for address in addresses:
            client.sync(greet, address, client.security)
            with pytest.raises(OSError):
                client.sync(greet, address, other)
        (scratch,) = client.run(lambda dask_worker: dask_worker.local_directory).values()
        private = Path(scratch).parents[1]
        assert private.name.startswith("karmic-sim-") and private.stat().st_mode & 0o077 == 0
    assert not private.exists()


def test_the_dashboard_is_the_one_web_page_when_it_is_asked_for(listening, dask_addresses):
    pytest.importorskip("bokeh")
    with cluster_client(RunOptions(workers=1, dashboard=True)) as client:
        opened = listening(*client.run(os.getpid).values())
        (page,) = opened - {at.removeprefix("tls://") for at in dask_addresses(client)}
        assert page.startswith("127.0.0.1:") and client.dashboard_link == f"http://{page}/status"
        with build_opener(ProxyHandler({})).open(client.dashboard_link, timeout=120) as answer:
            assert answer.status == 200
