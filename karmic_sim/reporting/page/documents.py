"""The report as text. Each format is a template, and all read the same contents."""

import base64
import hashlib
import json
import re
from functools import cache
from typing import Any

import jinja2

from karmic_sim._version import __version__
from karmic_sim.base.names import file_name
from karmic_sim.base.text import capitalized, literal
from karmic_sim.reporting.charts.model import Chart
from karmic_sim.reporting.drawing.formats import compact_svg
from karmic_sim.reporting.drawing.style import ONE_COLUMN
from karmic_sim.reporting.markup import to_html, to_latex, to_markdown, to_plain
from karmic_sim.reporting.page.claims import CAVEAT
from karmic_sim.reporting.page.contents import Contents
from karmic_sim.reporting.subject import Subject
from karmic_sim.reporting.tables import Table

_LONGEST_TEXT = 70
_SCRIPT = (
    "const openAll = () => document.querySelectorAll('details').forEach(it => it.open = true);"
    "document.getElementById('open-all').onclick = window.onbeforeprint = openAll;"
)


def documents(
    contents: Contents, svgs: dict[str, bytes], sizes: dict[str, Any], is_listed: bool
) -> dict[str, str]:
    """The text of each file, by its path. `sizes` has each figure's width and height in inches."""
    subject = contents.subject
    given = {
        "contents": contents,
        "subject": subject,
        "opening": contents.opening,
        "caveat": "" if all(it.text.is_own for it in contents.lemmas) else CAVEAT,
        "images": {name: base64.b64encode(compact_svg(it)).decode() for name, it in svgs.items()},
        "sizes": sizes,
        "is_wide": {name: width > ONE_COLUMN for name, (width, _) in sizes.items()},
        # For \label, so that one paper can take from several reports.
        "key": file_name(subject.name),
        "fence": max(["``", *re.findall("`+", subject.command)], key=len) + "`",
        "environments": _environments(subject),
        "root_seeds": [part.results.data.attrs.get("root_seed") for part in subject.parts],
        "version": __version__,
        "is_listed": is_listed,
        "script": _SCRIPT,
        "script_hash": base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode(),
    }
    paths = ("index.html", "summary.md", "verdicts.md", "tables/methods.tex", "tables/article.tex")
    texts = {path: rendered(path.removeprefix("tables/"), **given) for path in paths}
    for name, table in contents.tables.items():
        texts[f"tables/{name}.tex"] = rendered("table.tex", table=table, **given)
    return texts


def rendered(name: str, /, **given: Any) -> str:
    return _environment(name.endswith(".tex")).get_template(name).render(given).rstrip() + "\n"


@cache
def _environment(is_latex: bool) -> jinja2.Environment:
    """LaTeX has other uses for braces, so there an expression stands between << and >>."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("karmic_sim.reporting.page"),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        variable_start_string="<<" if is_latex else "{{",
        variable_end_string=">>" if is_latex else "}}",
    )
    environment.filters |= {"typeset": to_html, "latex": to_latex, "markdown": to_markdown}
    environment.filters |= {"plain": to_plain, "literal": literal}
    environment.filters |= {"handle": _handle, "entry": _latex_entry}
    environment.tests["chart"] = lambda item: isinstance(item, Chart)
    return environment


def _handle(item: Chart | Table) -> str:
    """What a fold says: a figure's axes, or the first sentence of a caption."""
    if isinstance(item, Chart) and item.y_label:
        return capitalized(f"{item.y_label} against {item.x_label}")
    return item.caption.partition(". ")[0].removesuffix(".")


def _latex_entry(text: str, kind: str = "text") -> str:
    if len(text) > _LONGEST_TEXT and "$" not in text and kind != "prose":
        text = f"{text[: _LONGEST_TEXT // 2]}…{text[-_LONGEST_TEXT // 2 :]}"
    # A bracket after a rule would be read as booktabs' trimming.
    return re.sub(r"^\(", "{(}", to_latex(text))


def _environments(subject: Subject) -> dict[str, list[str]]:
    """The times of the runs, by the versions, platform and commit that they had."""
    times: dict[str, list[str]] = {}
    for part in subject.parts:
        for run in json.loads(part.results.data.attrs.get("provenance", "[]")):
            ours = [f"{name} {version}" for name, version in run["versions"].items()]
            text = f"{', '.join(ours)}; {run['platform']}"
            if commit := run.get("git_commit"):
                text += f"; commit {commit[:10]}{' with changes' if run['git_dirty'] else ''}"
            for versions in run.get("worker_versions", []):
                theirs = (f"{name} {version}" for name, version in versions.items())
                if other := ", ".join(it for it in theirs if it not in ours):
                    text += f"; some workers had {other}"
            times.setdefault(text, []).append(run["time"])
    return times
