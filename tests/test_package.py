import ast
import doctest
import graphlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import karmic_sim as km
from karmic_sim.sklearn import TwoStepClassifier

PARTS = [
    *("base", "metrics", "formulas", "estimators", "classifiers", "distributions", "identity"),
    *("results", "simulation", "measures", "grid", "store", "engine", "claims", "reporting"),
]
DOORS = {"study", "suite", "sklearn", "cli"}
PACKAGE = Path(km.__file__).parent


def test_the_public_names():
    assert set(km.__all__) == {
        *("Study", "Suite", "Solve", "load", "failures", "KarmicError"),
        *("Gaussian", "GaussianMargin", "HolderMargin", "EmpiricalLaw"),
        *("FormulaLaw", "Shifted", "LabelNoise", "Observed", "TwoGroups", "by_n"),
        *("GLM", "NadarayaWatson", "LocalPolynomial", "TwoStep"),
        "constrained",
        *("metric", "check_metric", "claim", "RateClaim", "BoundClaim", "BeatsClaim", "Outcome"),
        *("summarize", "compare", "performance", "plot", "plot_threshold"),
        *("Law", "Family", "Estimator", "ThresholdRule", "Measure", "Validation"),
    }


@pytest.mark.parametrize(
    "public",
    [*(getattr(km, name) for name in km.__all__), TwoStepClassifier],
    ids=lambda p: p.__name__,
)
def test_the_example_of_each_public_name_runs(public):
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(public), {}, "example", None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted and not failed


def imported_by(source):
    """The package's top-level names that some code imports, if only for types."""
    return {path.split(".")[1] if "." in path else "study" for path in paths_in(source)}


def paths_in(source):
    tree, names = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return [name for name in names if name.partition(".")[0] == "karmic_sim"]


@pytest.mark.parametrize(
    "line",
    [
        "from karmic_sim import engine",
        "import karmic_sim.engine.run",
        "def later():\n    from karmic_sim.engine.run import run",
    ],
)
def test_each_way_to_import_a_part_is_seen(line):
    assert imported_by(line) == {"engine"}


@pytest.mark.parametrize("part", PARTS)
def test_imports_point_only_up_the_list_of_parts(part):
    imported = {
        name for f in (PACKAGE / part).rglob("*.py") for name in imported_by(f.read_bytes())
    }
    assert imported and not imported & {*PARTS[PARTS.index(part) + 1 :], *DOORS, *km.__all__}


def test_every_folder_is_a_part_and_the_top_has_only_doors():
    assert {f.parent.name for f in PACKAGE.glob("*/__init__.py")} - DOORS == {*PARTS}
    assert {file.stem for file in PACKAGE.glob("[a-z]*.py")} <= DOORS


def test_a_report_reads_only_the_results_and_the_claims():
    for file in (PACKAGE / "reporting").rglob("*.py"):
        allowed = {"base", "results", "claims", "reporting", "_version"}
        if file.stem == "threshold_plot":  # It draws a classifier's tuning, and no study.
            allowed.add("classifiers")
        assert imported_by(file.read_bytes()) <= allowed, file


def test_no_modules_import_each_other_in_a_circle():
    files = {
        ".".join(f.relative_to(PACKAGE.parent).with_suffix("").parts): f
        for f in PACKAGE.rglob("*.py")
    }
    graph = {
        module: {
            path if path in files else path.rpartition(".")[0]
            for path in paths_in(file.read_bytes())
        }
        for module, file in files.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(files)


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
