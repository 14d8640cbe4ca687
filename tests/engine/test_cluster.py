"""Scripts that start a local cluster."""

import subprocess
import sys
from pathlib import Path

import pytest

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
    [("if __name__ == '__main__':\n    main(workers=2)", False), ("main(workers=1)", True)],
    ids=["guarded", "from standard input"],
)
def test_workers_start_quietly(tmp_path, text, piped):
    done = execute(tmp_path, text, piped=piped)
    assert (done.stdout.split()[-1], done.stderr) == ("True", "")


def test_a_missing_guard_is_one_error_and_the_script_runs_once(tmp_path):
    done = execute(tmp_path, "main(workers=2)")
    assert done.stdout.split() == ["top"]
    assert done.stderr.count("Traceback") == 1
    assert 'under `if __name__ == "__main__":`' in done.stderr.splitlines()[-1]


def test_an_if_that_guards_nothing_gets_the_same_advice(tmp_path):
    done = execute(tmp_path, "if sys.argv:\n    main(workers=1, store='store')")
    assert 'under `if __name__ == "__main__":`' in done.stderr.splitlines()[-1]


def test_an_address_that_cannot_work_is_one_message(tmp_path):
    text = """
from karmic_sim.errors import RunError
for address in ("tls://127.0.0.1:1", "pigeon://127.0.0.1:1", "tcp://127.0.0.1:x"):
    try:
        main(scheduler=address, wait=1)
    except RunError as error:
        print(address in str(error))
"""
    done = execute(tmp_path, text)
    assert (done.stdout.split(), done.stderr) == (["top", "True", "True", "True"], "")
