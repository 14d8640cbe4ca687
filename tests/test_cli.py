import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

import karmic_sim as km
from karmic_sim.cli import main, study_files

STUDY = """
import karmic_sim as km

study = km.Study(
    name="mine",
    distributions=[km.Gaussian(2, 0.3)],
    estimators=[km.GLM(engine="newton")],
    metrics=["f1"],
    split=0.5,
    threshold_rules=["bisection"],
    n=[2**k for k in range(8, 14)],
    seeds=30,
    claims=[{claim}],
)
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda line: CliRunner().invoke(main, line, catch_exceptions=False)


def test_a_run_prints_its_verdicts_and_leaves_what_the_other_commands_read(command, tmp_path):
    (tmp_path / "mine.py").write_text(STUDY.format(claim="km.claim('plug_in_rate', rules=[0.9])"))
    ran = command("run mine --quick --workers 0 --strict")
    folder = tmp_path / "reports" / "mine-quick"
    assert ran.exit_code == 0, "a violation outside the assumptions is no failure"
    assert "violated" in ran.stdout
    assert ran.stdout.splitlines()[-1] == f"Report: {folder.relative_to(tmp_path) / 'index.html'}"
    assert {"index.html", "results.nc", "verdicts.csv", "figures", "tables", "store"} <= {
        path.name for path in folder.iterdir()
    }
    results = km.load(folder)
    assert (list(results["n"]), results.sizes["seed"]) == ([256, 512, 1024, 2048, 4096], 20)
    assert "mine-quick" in (tmp_path / "reports" / "index.html").read_text()

    assert "done     200\nmissing  0" in command("status mine --quick").stdout
    assert command(["status", str(folder)]).stdout == command("status mine --quick").stdout
    (folder / "index.html").unlink()
    assert command("report mine.py --quick").stdout == ran.stdout
    assert "karmic-sim run mine.py --quick" in (folder / "index.html").read_text()

    replayed = command("replay mine --n 512 --seed 3 --threshold-rule bisection --save data.csv")
    stored = results["excess"].sel(n=512, seed=3, threshold_rule="bisection").item()
    assert f"excess     {stored!r}" in replayed.stdout
    assert pd.read_csv("data.csv").shape == (512, 2)


def test_strict_fails_on_a_violation_inside_the_assumptions(command, tmp_path):
    (tmp_path / "mine.py").write_text(STUDY.format(claim="km.RateClaim('excess', -3)"))
    assert command("run mine.py --workers 0 --out here --seeds 12 --strict").exit_code == 1
    assert "--seeds 12" in (tmp_path / "here" / "index.html").read_text()
    assert not (tmp_path / "index.html").exists()

    assert not command("status mine --out here").stderr
    (tmp_path / "mine.py").write_text(STUDY.format(claim="").replace("0.3", "0.1"))
    assert "not as it was at the last run" in command("status mine --out here").stderr


def test_a_page_of_the_users_stops_the_run_before_it_starts(command, tmp_path):
    (tmp_path / "mine.py").write_text(STUDY.format(claim=""))
    (tmp_path / "index.html").write_text("mine")
    assert command("run mine --out .").exit_code == 2
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("line", "source", "cause"),
    [
        ("run gaussian_margn", "", "Did you mean 'gaussian_margin'"),
        ("run absent.py", "", "no study file absent.py"),
        ("run mine.py", "x = 1", "has no `study`"),
        ("run mine.py", "study = 3", "must be a Study or a Suite"),
        ("run mine.py", "\n\n1 / 0", "mine.py, line 3: ZeroDivisionError"),
        ("run mine.py", "def f(:", "SyntaxError"),
        ("run mine.py", "raise SystemExit(0)", "SystemExit"),
        ("run mine.py", STUDY.format(claim="'rate'"), "line 4: claims: unknown claim 'rate'"),
        ("run mine.py --seeds 1000000000000", STUDY.format(claim=""), "too large"),
        ("run mine.py --workers 1 --scheduler 127.0.0.1:1", STUDY.format(claim=""), "only one of"),
        ("run mine.py --workers 0 --out mine.py/below", STUDY.format(claim=""), "mine.py"),
        ("run mine.py --cluster slurm", STUDY.format(claim=""), "--jobs together"),
        ("run mine.py --cluster pbs --jobs 2 --workers 1", STUDY.format(claim=""), "only one of"),
        ("report mine.py", STUDY.format(claim=""), "reports"),
        ("replay mine.py --seed 0", STUDY.format(claim=""), "say which n: 256"),
        ("new mine", "", "exists already"),
        (["new", "a'b"], "", "letters"),
    ],
)
def test_a_mistake_gets_one_message_and_exit_code_two(command, tmp_path, line, source, cause):
    (tmp_path / "mine.py").write_text(source)
    failed = command(line)
    assert failed.exit_code == 2
    assert cause in failed.stderr and len(failed.stderr.splitlines()) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]


def test_a_new_study_runs_on_the_default_cluster(command, tmp_path):
    assert command("new first").exit_code == 0
    line = [sys.executable, "-m", "karmic_sim", "run", "first", "--quick"]
    ran = subprocess.run(line, capture_output=True, text=True, check=True, timeout=600)
    assert "calibration_slope_lead" in ran.stdout
    assert (km.load("reports/first-quick")["status"] <= 0).all()


@pytest.mark.parametrize("name", study_files.shipped())
def test_every_shipped_study_is_listed_and_runs(command, name):
    declared = study_files.load(study_files.shipped()[name])
    assert declared.name == name
    assert f"\n{name} " in "\n" + command("list").stdout
    for study in getattr(declared, "studies", [declared]):
        small = study.replace(seeds=20) if study.solve else study.replace(n=[4096], seeds=1)
        results = small.run()
        assert results["status"].isin([-1, 0, 1, 8]).all()
        if study.metrics:
            assert (results["excess"].notnull() | (results["status"] == 8)).all()
        assert len(small.judge(results)) >= len(study.claims)


def test_the_audit_covers_every_claim():
    from karmic_sim.claims.registry import CLAIMS

    suite = study_files.load(study_files.shipped()["paper_audit"])
    named = {getattr(claim, "id", claim) for study in suite.studies for claim in study.claims}
    assert named == set(CLAIMS)
