"""Run `nox -l` for the sessions. Environments are made by uv, once."""

import shutil
import tempfile
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["lint", "typecheck", "tests"]

ROOT = Path(__file__).parent.resolve()
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
OLDEST_PYTHON = PROJECT["project"]["requires-python"].removeprefix(">=")
IN_PARALLEL = ["--numprocesses=2", "--dist=worksteal"]
BENCHMARKS = ("outcomes", "throughput", "kernels", "growth", "scaling")


def install(session: nox.Session, *groups: str, extras: str = "sklearn") -> None:
    # Without bytecode, every new worker would compile SciPy again where Python may not cache it.
    session.install(
        "--editable",
        f".[{extras}]",
        *nox.project.dependency_groups(PROJECT, *groups),
        env={"UV_COMPILE_BYTECODE": "1"},
    )


def install_oldest(session: nox.Session, *extras: str) -> None:
    # With --upgrade, a reused environment follows a bound that is lowered.
    lowest = ["--resolution=lowest-direct", "--upgrade", "--requirements", "pyproject.toml"]
    session.install(*lowest, *extras, env={"UV_COMPILE_BYTECODE": "1"})
    session.install("--no-deps", "--editable", ".")


@nox.session
def study(session: nox.Session) -> None:
    """Run a study: nox -s study -- gaussian_margin --quick."""
    install(session)
    session.chdir(session.invoked_from)
    session.run("karmic-sim", "run", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments go to pytest."""
    install(session, "tests", extras="sklearn,jobqueue,dashboard")
    if session.posargs:
        session.chdir(session.invoked_from)
    session.run("pytest", *(session.posargs or IN_PARALLEL))


@nox.session(python=OLDEST_PYTHON, venv_backend="uv")
def oldest(session: nox.Session) -> None:
    """Run the tests on the lowest versions that are declared. Arguments go to pytest."""
    install_oldest(session, "--all-extras")
    session.install(*nox.project.dependency_groups(PROJECT, "tests"))
    session.run("pytest", *(session.posargs or IN_PARALLEL))


@nox.session(python=OLDEST_PYTHON, venv_backend="uv")
def oldest_study(session: nox.Session) -> None:
    """Run the quick study, with its store and report, on the lowest versions that are declared."""
    install_oldest(session)
    with tempfile.TemporaryDirectory() as folder:
        session.run("karmic-sim", "run", "gaussian_margin", "--quick", "--out", folder)


@nox.session
def lint(session: nox.Session) -> None:
    """Check the style of all code."""
    session.install(*nox.project.dependency_groups(PROJECT, "lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def typecheck(session: nox.Session) -> None:
    """Check the types of the package."""
    install(session, "typecheck")
    session.run("mypy")


@nox.session
def bench(session: nox.Session) -> None:
    """Time the package beside its peers: nox -s bench, or nox -s bench -- NAME [ARGUMENTS]."""
    install(session, "bench", extras="sklearn,jobqueue")
    for name, *arguments in [session.posargs] if session.posargs else [[n] for n in BENCHMARKS]:
        session.run("python", f"benchmarks/{name}.py", *arguments)


@nox.session
def docs(session: nox.Session) -> None:
    """Renew the manual's output and pictures. Arguments name its pages."""
    install(session)
    session.run("python", "docs/pages.py", *session.posargs)


@nox.session
def audit(session: nox.Session) -> None:
    """Run the audit of the paper, and put its verdicts in reports/README.md."""
    install(session)
    session.run("karmic-sim", "run", "paper_audit", *session.posargs)
    shutil.copyfile("reports/paper_audit/summary.md", "reports/README.md")


@nox.session(reuse_venv=False)
@nox.parametrize("source", ["wheel", "git"])
def installed(session: nox.Session, source: str) -> None:
    """Run a study and type-check a script outside the checkout, from a wheel and from git."""
    with tempfile.TemporaryDirectory() as folder:
        if source == "wheel":
            session.install("pip")
            session.run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ".")
            package = str(next(Path(folder).glob("*.whl")))
        else:
            package = f"git+{ROOT.as_uri()}"
        checker = nox.project.dependency_groups(PROJECT, "typecheck")
        session.install(package, *checker, env={"UV_COMPILE_BYTECODE": "1"})
        with session.chdir(folder):
            session.run("karmic-sim", "run", "gaussian_margin", "--quick")
            # An ignore that is not needed is an error here, so mypy must reject those lines.
            shutil.copy(ROOT / "tests" / "typed_script.py", ".")
            session.run("mypy", "--warn-unused-ignores", "typed_script.py")
