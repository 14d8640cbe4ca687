import ast
import subprocess
import sys
from pathlib import Path

import pytest

import karmic_sim as km

PARTS = [
    *("metrics", "distributions", "estimators", "thresholds"),
    *("simulation", "engine", "claims", "reporting"),
]


def test_the_public_names():
    assert set(km.__all__) == {
        *("Study", "Suite", "load", "failures", "KarmicError"),
        *("Gaussian", "GaussianMargin", "HolderMargin", "EmpiricalLaw"),
        *("GLM", "NadarayaWatson", "LocalPolynomial", "TwoStep"),
        *("metric", "check_metric", "claim", "RateClaim"),
        *("summarize", "compare", "plot", "plot_threshold"),
        *("Law", "Family", "Estimator", "ThresholdRule", "Measure"),
    }
    assert all(getattr(km, name).__doc__ for name in km.__all__)


@pytest.mark.parametrize("part", PARTS)
def test_imports_point_only_up_the_list_of_parts(part):
    imported = {
        (node.module or "").split(".")[1]
        for path in Path(km.__file__).with_name(part).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("karmic_sim.")
    }
    assert imported and not imported & {*PARTS[PARTS.index(part) + 1 :], "study", "suite", "cli"}


def modules_after(script, folder):
    path = folder / "script.py"
    path.write_text(f"import sys\nimport karmic_sim as km\n{script}\nprint(*sys.modules)")
    ran = subprocess.run([sys.executable, path], capture_output=True, text=True, check=True)
    return set(ran.stdout.split())


def test_importing_and_help_load_no_heavy_library(tmp_path):
    script = "from karmic_sim.cli import main\nmain(['--help'], standalone_mode=False)"
    loaded = modules_after(script, tmp_path)
    assert "karmic_sim.cli" in loaded
    assert not loaded & {"statsmodels", "seaborn", "distributed", "matplotlib", "scipy", "pandas"}


def test_a_script_without_a_main_guard_runs_and_loads_no_plotting(tmp_path):
    script = (
        "study = km.Study('s', distributions=[km.Gaussian()], estimators=[km.GLM()], "
        "metrics=['f1'], n=[256], seeds=2, claims=['ks_bound'])\n"
        "assert study.run()['ks'].notnull().all()"
    )
    loaded = modules_after(script, tmp_path)
    assert "statsmodels" in loaded
    assert not loaded & {"seaborn", "matplotlib", "sklearn"}


def test_workers_load_no_plotting(declare):
    def plotting(run):
        import sys

        return len({"seaborn", "matplotlib"} & set(sys.modules))

    results = declare(estimators=[km.GLM()], measures=[plotting, "ks"]).run(workers=1)
    assert (results["plotting"] == 0).all()
