"""`precision`: each cell stops at the first round that is enough, however the run goes."""

import signal
import time

import numpy as np
import pytest

import karmic_sim as km
from karmic_sim.cli import study_files
from karmic_sim.store.loading import store_status

ROUNDS = [70, 90, 120, 150, 190, 240, 300]


def test_each_cell_stops_at_the_first_round_that_is_enough(declare):
    full = declare(seeds=300, threshold_rules=["bisection", 0.9], measures=["l1"])
    every, results = full.run(), full.replace(precision=0.08).run()
    table = km.summarize(results)
    for row in table.itertuples():
        values = every["excess"].sel(n=row.n, threshold_rule=row.threshold_rule).values.ravel()
        enough = (k for k in ROUNDS if values[:k].std(ddof=1) < 0.08 * k**0.5 * values[:k].mean())
        assert row.n_used == next(enough) and row.mean == pytest.approx(values[: row.n_used].mean())
    assert table["n_used"].nunique() > 1 and not table["n_failed"].any()
    assert ((results["status"] == 8) == results["excess"].isnull()).all()
    assert km.failures(results).empty and not table["at_cap"].any()
    by_size = table.groupby("n")["n_used"]
    assert km.summarize(results, "l1")["n_used"].tolist() == by_size.max().tolist()
    paired = km.compare(results, "threshold_rule", "bisection")
    assert paired["n_used"].tolist() == by_size.min().tolist() and not paired["n_failed"].any()
    fixed = km.summarize(results.sel(threshold_rule="fixed_0.9"), "l1")
    assert fixed["n_used"].tolist() == [70, 70] and not fixed["n_failed"].any()


def test_a_cell_at_the_cap_is_named_with_the_seeds_that_would_do(declare):
    study = declare(n=512, seeds=80, threshold_rules=["bisection", 0.9], precision=0.05)
    (row,) = km.summarize(study.run(), precision=0.05).query("at_cap").itertuples()
    assert row.threshold_rule == "bisection" and row.se > 0.05 * row.mean
    more = km.summarize(study.replace(seeds=int(row.seeds_needed), precision=None).run()).iloc[0]
    assert more["se"] / more["mean"] == pytest.approx(0.05, rel=0.25)


def test_a_few_seeds_that_meet_the_precision_have_not_missed_it(declare):
    results = declare(seeds=25, precision=0.5).run()
    table = km.summarize(results)
    assert (table["se"] < 0.5 * table["mean"]).all() and not table["at_cap"].any()


def test_the_outcomes_and_the_measures_of_claims_are_watched(declare):
    def used(**changes):
        results = declare(n=256, seeds=90, precision=0.02, **changes).run()
        return km.summarize(results)["n_used"].item()

    assert used(outcomes=["utility"]) == 70
    assert used(outcomes=["utility"], claims=[km.RateClaim("l1", -0.5)]) == 90


def test_seeds_that_one_rule_did_not_need_are_no_failures_in_a_verdict(declare):
    study = declare(n=[256, 512, 1024], seeds=200, claims=["threshold_rate"], precision=0.1)
    results = study.replace(variance_reduction=True, precision=0.03).run()
    assert (results["status"] == 8).sum("seed").std("threshold_rule").any()
    assert study.judge(results)["n_failed"].tolist() == [0]


def test_a_store_gives_the_same_results_whatever_more_it_holds(declare, tmp_path):
    study = declare(seeds=150, precision=0.04, variance_reduction=True)
    alone = study.run()
    assert (alone["status"] == 8).any()
    study.replace(precision=0.2).run(store=tmp_path)
    assert study.run(store=tmp_path).equals(alone)
    status = store_status(tmp_path)
    assert (status.missing, status.failed) == (0, 0)
    study.replace(precision=None).run(store=tmp_path)
    assert study.run(store=tmp_path).equals(alone) and km.load(tmp_path).equals(alone)
    assert km.load(tmp_path, everything=True)["excess"].notnull().all()


def test_the_progress_ends_at_what_was_computed(declare, capsys):
    results = declare(seeds=10_000, precision=0.1).run(progress=True)
    first, *_, last = capsys.readouterr().err.splitlines()
    count = results["excess"].count().item()
    assert "at most 20,000 results" in first and f" {count}/{count} " in last


@pytest.mark.parametrize("precision", [0, 2, "2%", True, np.nan])
def test_a_precision_is_a_share(declare, precision):
    with pytest.raises(km.KarmicError, match="precision must be"):
        declare(precision=precision)


STUDY = """
import os, time
import karmic_sim as km

def paced(replication):
    time.sleep(0.02 * os.path.exists({slow!r}))
    return 1.0

study = km.Study(
    name="rounds", distributions=[km.Gaussian(prior=0.3, dim=2)],
    estimators=[km.GLM(engine="newton")], threshold_rules=["bisection", "oracle"],
    metrics=["f1"], measures=[paced], n=[24, 256, 1024], seeds=500,
    variance_reduction=True, precision=0.02,
)
"""


def test_workers_and_kills_change_no_bit(tmp_path, processes, until, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    file, slow, out = tmp_path / "rounds.py", tmp_path / "slow", tmp_path / "out"
    file.write_text(STUDY.format(slow=str(slow)))
    study = study_files.load(file)
    undisturbed = study.run(workers=0)
    assert {-1, 0, 8} <= set(np.unique(undisturbed["status"]))
    assert study.run(workers=2).equals(undisturbed)

    slow.touch()
    program = ("-c", "from karmic_sim.cli import main; main()")
    driver = processes.python(*program, "run", file, "--out", out, "--workers", "0")
    until(lambda: list(out.glob("store/shards/*.npz")))
    time.sleep(3)
    driver.kill()
    assert driver.wait() == -signal.SIGKILL and store_status(out).missing
    slow.unlink()
    assert study.run(workers=2, store=out / "store").equals(undisturbed)
