"""The driver killed at random moments and restarted, against an undisturbed run.

python benchmarks/interruptions.py [--kills 20] [--seed 0]

The scheduler and two workers are separate processes, in other folders, and outlive each driver.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from scaling import separate_cluster

import karmic_sim as km
from karmic_sim.store.loading import store_status

LONGEST_LIFE = 9.0
STUDY = """
import os, time
import karmic_sim as km

def slow_threshold(replication):
    # The pause makes the run outlast the kills on any machine.
    time.sleep(0.05 * os.path.exists({slow!r}))
    return replication.threshold

study = km.Study(
    name="interruptions",
    distributions=[km.Gaussian(separation=2.0, prior=0.3, dim=5)],
    estimators=[km.GLM("y ~ .")],
    split=0.5,
    threshold_rules=["bisection"],
    metrics=["f1"],
    measures=[slow_threshold],
    n=[32, 256, 2048],
    seeds={seeds},
)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    lives = np.random.default_rng(options.seed).uniform(0, LONGEST_LIFE, options.kills)
    with tempfile.TemporaryDirectory() as name, separate_cluster(name, 2) as (_, scheduler_file):
        folder = Path(name)
        slow = folder / "slow"
        slow.touch()
        (folder / "study.py").write_text(STUDY.format(seeds=150 * options.kills, slow=str(slow)))

        def start(out, *place):
            program = [sys.executable, "-c", "from karmic_sim.cli import main; main()"]
            command = [*program, "run", "study.py", "--out", out, *place]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            return subprocess.Popen(command, cwd=folder, **quiet)

        print("| kill | after | results stored |\n|---|---|---|")
        for kill, life in enumerate(lives, 1):
            driver = start("killed", "--scheduler-file", scheduler_file)
            time.sleep(life)
            assert driver.poll() is None, f"the driver ended by itself, with code {driver.poll()}"
            driver.kill()
            driver.wait()
            stored = 0
            with suppress(km.KarmicError):
                status = store_status(folder / "killed")
                stored = status.done + status.failed
            print(f"| {kill} | {life:.1f} s | {stored:,} |", flush=True)
        slow.unlink()
        assert start("killed", "--scheduler-file", scheduler_file).wait() == 0
        assert start("undisturbed", "--workers", "0").wait() == 0
        resumed, undisturbed = km.load(folder / "killed"), km.load(folder / "undisturbed")
    same = resumed.equals(undisturbed)
    print(f"\nBit-identical to an undisturbed run in one process: {'yes' if same else 'NO'}")
    sys.exit(not same)


if __name__ == "__main__":
    main()
