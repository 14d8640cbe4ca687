"""The text that declared a study, which its report shows."""

import inspect
import linecache
import textwrap


def declaring_source() -> str:
    """The file, notebook cell or function from which the package was called; empty if unknown."""
    frame = inspect.currentframe()
    # A dataclass's generated methods have no file, and `replace` lives in that module.
    while frame and (
        frame.f_globals.get("__name__", "").partition(".")[0] in ("karmic_sim", "dataclasses")
    ):
        frame = frame.f_back
    if frame is None:
        return ""
    code = frame.f_code
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename)
    if code.co_name.startswith("<") or not lines:
        return "".join(lines)
    return textwrap.dedent("".join(inspect.getblock(lines[code.co_firstlineno - 1 :])))
