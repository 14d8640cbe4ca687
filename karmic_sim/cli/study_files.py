"""Finding, loading and starting study files."""

from __future__ import annotations

import ast
import sys
import tokenize
import traceback
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from karmic_sim.base.errors import KarmicError, SpecificationError, unknown
from karmic_sim.base.names import file_name

if TYPE_CHECKING:
    from karmic_sim.study.declared import Study
    from karmic_sim.suite import Suite

_PACKAGE = Path(__file__).parents[1]


def shipped() -> dict[str, Path]:
    """The studies that come with the package: inside it in a wheel, beside it in a checkout."""
    folder = _PACKAGE / "_studies"
    folder = folder if folder.is_dir() else _PACKAGE.parent / "studies"
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def first_sentence(path: Path) -> str:
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


def find(target: str) -> Path:
    """A file as given; else NAME.py here or in `studies/`; else a shipped study."""
    given = Path(target).expanduser()
    for path in (given, Path(f"{given}.py"), Path("studies", f"{given}.py")):
        if path.is_file():
            return path
    if target in shipped():
        return shipped()[target]
    if given.suffix == ".py" or len(given.parts) > 1:
        raise SpecificationError(f"there is no study file {target}.")
    nearby = (path.stem for folder in ("", "studies") for path in Path(folder).glob("*.py"))
    raise unknown(
        "study", target, dict.fromkeys([*shipped(), *get_close_matches(target, list(nearby))])
    )


def load(path: Path) -> Study | Suite:
    """Run the file, and take its `study`."""
    from karmic_sim.study.declared import Study
    from karmic_sim.suite import Suite

    location = path.resolve()
    module = ModuleType(f"_karmic_study_{file_name(path.stem).replace('-', '_')}")
    module.__file__ = str(location)
    sys.modules[module.__name__] = module
    # Last, so that a study file named like a library does not hide it.
    if str(location.parent) not in sys.path:
        sys.path.append(str(location.parent))
    try:
        with tokenize.open(location) as stream:
            code = compile(stream.read(), location, "exec", dont_inherit=True)
        exec(code, vars(module))
    except (Exception, SystemExit) as error:
        raise SpecificationError(_explain(error, path, location)) from error
    study = getattr(module, "study", None)
    if study is None:
        raise SpecificationError(f"{path} has no `study`. Give that name to a Study or a Suite.")
    if not isinstance(study, Study | Suite):
        raise SpecificationError(
            f"in {path}, `study` must be a Study or a Suite, not {type(study).__name__}."
        )
    return study


def start(name: str) -> Path:
    """Write a small study to NAME.py, which must not exist yet."""
    path = Path(name if name.endswith(".py") else f"{name}.py").expanduser()
    if file_name(path.stem) != path.stem:
        raise SpecificationError(f"use letters, digits, _ and - in a study's name, not {name!r}.")
    template = Path(__file__).with_name("new_study.py.txt").read_text("utf-8")
    if path.exists():
        raise SpecificationError(f"{path} exists already; it was left as it is.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(template.replace("NAME", path.stem), encoding="utf-8")
    return path


def _explain(error: BaseException, path: Path, location: Path) -> str:
    lines = [
        frame.lineno
        for raised in (error, error.__cause__)
        if raised is not None
        for frame in traceback.extract_tb(raised.__traceback__)
        if frame.filename == str(location)
    ]
    where = f"{path}, line {lines[-1]}" if lines else str(path)
    kind = "" if isinstance(error, KarmicError) else f"{type(error).__name__}: "
    return f"{where}: {kind}{error}"
