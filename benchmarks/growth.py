"""How time grows with the seeds and with n, and the memory of one replication at n = 10⁷.

python benchmarks/growth.py
"""

import multiprocessing
import resource
import sys
import timeit
from concurrent.futures import ProcessPoolExecutor

from throughput import product

STEPS = [
    ("seeds, 1,000 to 10,000", (1024, 1000), (1024, 10_000)),
    ("n, 10³ to 10⁴", (10**3, 500), (10**4, 500)),
    ("n, 10⁴ to 10⁵", (10**4, 100), (10**5, 100)),
    ("n, 10⁵ to 10⁶", (10**5, 20), (10**6, 20)),
    ("n, 10⁶ to 10⁷", (10**6, 3), (10**7, 3)),
]
ENGINES = ("statsmodels", "newton")


def seconds(*job):
    return min(timeit.repeat(lambda: product(*job), number=1, repeat=3))


def peak_gigabytes(engine):
    product(engine, 10**7, 2)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def main():
    # Memory comes first: a new process starts from the peak of its parent.
    peaks = []
    for engine in ENGINES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            peaks.append(f"{pool.submit(peak_gigabytes, engine).result():.2f} GB")
    print("| ten times the | default engine | newton |\n|---|--:|--:|")
    for name, small, large in STEPS:
        ratios = [seconds(engine, *large) / seconds(engine, *small) for engine in ENGINES]
        print("|", " | ".join([name, *(f"{ratio:.1f} times the time" for ratio in ratios)]), "|")
    print("|", " | ".join(["peak memory of the process at n = 10⁷", *peaks]), "|")


if __name__ == "__main__":
    main()
