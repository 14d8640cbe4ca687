"""Which code is the user's own, what a function of theirs says, and what it reads."""

from __future__ import annotations

import ast
import dis
import importlib.util
import linecache
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

# Defaults and decorators count by their values, which the function object holds.
_INERT_FIELDS = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx"}
_HEADER_FIELDS = {"name", "decorator_list"}


def is_user_namespace(namespace: Mapping[str, Any]) -> bool:
    """Whether a module's globals belong to neither Python, an installed library nor this one."""
    package = str(namespace.get("__name__", "")).partition(".")[0]
    if package == "karmic_sim":
        return False
    if package in ("__main__", "__mp_main__") or package.startswith("_karmic_study_"):
        return True
    file = namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None)
    if isinstance(file, str):
        return _is_user_file(file)
    return package not in sys.stdlib_module_names and namespace.get("__spec__") is None


def is_user_module(name: str | None) -> bool:
    """`is_user_namespace`, by name. Code whose module is nowhere to be found is the user's."""
    module = sys.modules.get(name or "") or sys.modules.get((name or "").partition(".")[0])
    return is_user_namespace(getattr(module, "__dict__", None) or {"__name__": name})


@cache
def _is_user_file(file: str) -> bool:
    path = Path(file).resolve()
    if path.suffix in (".so", ".pyd") or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    roots = [sysconfig.get_path("stdlib"), *site.getsitepackages()]
    # On Windows the whole prefix is listed among the site packages.
    return not any(
        path.is_relative_to(Path(root).resolve()) for root in roots if root != sys.prefix
    )


class Reads(NamedTuple):
    """What a function, with the functions inside it, takes from outside."""

    globals: tuple[tuple[str, ...], ...]
    """Each global with the attributes taken from it at once: ("helpers", "scale")."""
    imports: tuple[tuple[str, int], ...]
    """The modules that it imports as it runs, each with its number of leading dots."""
    names: frozenset[str]
    """Every global, attribute and imported name in it."""


@lru_cache(maxsize=4096)
def reads(code: CodeType) -> Reads:
    chains: list[list[str]] = []
    imports: set[tuple[str, int]] = set()
    for part in _nested(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        chained = False
        for at, step in enumerate(steps):
            if chained and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                chains[-1].append(step.argval)
                continue
            chained = step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
            if chained:
                chains.append([step.argval])
            elif step.opname == "IMPORT_NAME":
                level, names = steps[at - 2].argval, steps[at - 1].argval
                imports.add((step.argval, level))
                # `from package import name` may name a module.
                imports.update((f"{step.argval}.{name}".lstrip("."), level) for name in names or ())
    named = frozenset(name for part in _nested(code) for name in part.co_names)
    return Reads(tuple(sorted(set(map(tuple, chains)))), tuple(sorted(imports)), named)


def imported_user_modules(function: FunctionType) -> dict[str, ModuleType]:
    """The user's modules that a function imports in its body. This imports them."""
    modules = {}
    for name, level in reads(function.__code__).imports:
        try:
            package = function.__globals__.get("__package__")
            name = importlib.util.resolve_name("." * level + name, package)
            top = name.partition(".")[0]
            spec = None if top in sys.modules else importlib.util.find_spec(top)
            if spec is None:
                user = top in sys.modules and is_user_module(top)
            else:
                file = spec.origin if spec.has_location else None
                folders = spec.submodule_search_locations
                user = is_user_namespace(
                    {"__name__": top, "__file__": file, "__path__": folders, "__spec__": spec}
                )
            if user:
                modules[name] = importlib.import_module(name)
                modules[top] = sys.modules[top]
        except ImportError:
            continue
    return modules


def meaning(code: CodeType) -> str:
    """A function's text without its name, layout, comments, docstring and annotations.

    It comes from the syntax tree, which is alike in all versions of Python. The bytecode stands in
    when there is no source, or when the file has been edited since it was loaded.
    """
    compiled = _bytecode(code)
    source = "".join(linecache.getlines(code.co_filename))
    return _definitions(source).get((code.co_firstlineno, compiled), compiled)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _bytecode(code: CodeType) -> str:
    def constant(value: Any) -> str:
        if isinstance(value, CodeType):
            return _bytecode(value)
        if isinstance(value, frozenset):
            return repr(sorted(map(repr, value)))
        return repr(value)

    return repr(
        (
            code.co_code,
            code.co_exceptiontable,
            [constant(value) for value in code.co_consts],
            (code.co_names, code.co_varnames, code.co_freevars),
            (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
        )
    )


@lru_cache(maxsize=64)
def _definitions(source: str) -> dict[tuple[int, str], str]:
    """The meaning of each function in a file, by its first line and its bytecode."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            module = compile(tree, "<source>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}
    starting: dict[tuple[int, str], list[Any]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            starting.setdefault((node.lineno, "<lambda>"), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            line = min(part.lineno for part in [node, *node.decorator_list])
            starting.setdefault((line, node.name), []).append(node)
    found = {}
    for code in _nested(module):
        nodes = starting.get((code.co_firstlineno, code.co_name), [])
        if len(nodes) > 1:
            nodes = [node for node in nodes if _is_body_of(node, code)]
        if len(nodes) == 1:
            found[code.co_firstlineno, _bytecode(code)] = _text(nodes[0], outermost=True)
    return found


def _is_body_of(node: ast.Lambda, code: CodeType) -> bool:
    body = node.body
    span = (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset)
    return span in set(code.co_positions())


def _text(node: Any, *, outermost: bool = False) -> str:
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, list):
        said = (
            item
            for item in node
            if not (isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant))
        )
        return f"[{','.join(map(_text, said))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = (
        f"{name}={_text(value)}"
        for name, value in sorted(ast.iter_fields(node))
        if value not in (None, [])
        and name not in _INERT_FIELDS
        and not (outermost and name in _HEADER_FIELDS)
    )
    return f"{type(node).__name__}({','.join(fields)})"
