"""The report as text: the page, the verdicts in Markdown, and the LaTeX article."""

import base64
import hashlib
import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import jinja2

from karmic_sim._version import __version__
from karmic_sim.base.names import file_name
from karmic_sim.base.text import capitalized, counted, literal
from karmic_sim.reporting.charts.model import Chart
from karmic_sim.reporting.drawing.formats import compact_svg
from karmic_sim.reporting.drawing.style import ONE_COLUMN
from karmic_sim.reporting.markup import to_html, to_latex, to_markdown, to_plain
from karmic_sim.reporting.page.claims import CAVEAT, tally
from karmic_sim.reporting.page.contents import Contents
from karmic_sim.reporting.subject import Subject
from karmic_sim.reporting.tables import Table, float_count

_MOST_WAITING_FLOATS = 40
"""LaTeX stops with an error at 52."""

_WIDE_FLOATS = r"""
% From here every float spans both columns: a narrow one among wide ones leaves its page half empty.
\renewenvironment{figure}[1][tp]{\begin{figure*}[#1]}{\end{figure*}}
\renewenvironment{table}[1][tp]{\begin{table*}[#1]}{\end{table*}}"""

_SCRIPT = (
    "const openAll = () => document.querySelectorAll('details').forEach(it => it.open = true);"
    "document.getElementById('open-all').onclick = window.onbeforeprint = openAll;"
)

Sizes = dict[str, tuple[float, float]]
"""Each figure's width and height in inches."""


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("karmic_sim.reporting.page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "typeset": to_html,
        "plain": to_plain,
        "handle": _handle,
    }
    environment.tests["chart"] = lambda item: isinstance(item, Chart)
    return environment.get_template(name)


def _handle(item: Chart | Table) -> str:
    """What its fold says: a figure's axes, or the first sentence of a caption."""
    if isinstance(item, Chart) and item.y_label:
        return capitalized(f"{item.y_label} against {item.x_label}")
    return item.caption.partition(". ")[0].removesuffix(".")


def page(contents: Contents, svgs: dict[str, bytes], sizes: Sizes, is_listed: bool) -> str:
    subject = contents.subject
    runs = [
        run
        for part in subject.parts
        for run in json.loads(part.results.data.attrs.get("provenance", "[]"))
    ]
    return template("report.html").render(
        subject=subject,
        contents=contents,
        opening=contents.opening,
        summary=summary(contents),
        caveat=_caveat(contents),
        image=lambda chart: base64.b64encode(compact_svg(svgs[chart.name])).decode(),
        sizes=sizes,
        number=_numbering(contents),
        environments=_environments(runs),
        root_seeds=list(
            dict.fromkeys(p.results.data.attrs.get("root_seed") for p in subject.parts)
        ),
        version=__version__,
        is_listed=is_listed,
        script=_SCRIPT,
        script_hash=base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode(),
    )


def _numbering(contents: Contents) -> Callable[[Chart | Table], int]:
    """Figures and tables are each counted in the page's order, as LaTeX counts them too."""
    numbers: dict[int, int] = {}
    for kind in (Chart, Table):
        own = (it for it in contents.floats() if isinstance(it, kind))
        numbers |= {id(it): at for at, it in enumerate(own, 1)}
    return lambda item: numbers[id(item)]


def summary(contents: Contents) -> str:
    """The counts of fits and of checks."""
    subject = contents.subject
    results = counted(sum(study.fits.total for study in contents.studies), "fit")
    if subject.is_suite:
        results += f" in {counted(len(subject.parts), 'study', 'studies')}"
    if separated := sum(study.fits.separated for study in contents.studies):
        results += f", of which {separated:,} had separated classes (kept)"
    findings = [found for study in contents.studies for found in study.findings]
    if not findings:
        return f"{results}."
    text = f"{results}. {counted(len(findings), 'check')}: {tally(findings)}."
    if broken := [found for found in findings if found.decision.verdict == "violated"]:
        inside = sum(not found.unmet for found in broken)
        text += f" Violations inside the assumptions: {inside or 'none'}."
    return text


def _caveat(contents: Contents) -> str:
    return CAVEAT if any(not claim.text.is_own for claim, _ in contents.claims) else ""


def _environments(runs: list[dict[str, Any]]) -> dict[str, list[str]]:
    """The times of the runs, by the versions, platform and commit that they had."""
    times: dict[str, list[str]] = {}
    for run in runs:
        text = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
        text += f"; {run['platform']}"
        if run.get("git_commit"):
            text += (
                f"; commit {run['git_commit'][:10]}{' with changes' if run['git_dirty'] else ''}"
            )
        for theirs in run.get("worker_versions", []):
            other = [f"{name} {v}" for name, v in theirs.items() if run["versions"].get(name) != v]
            text += f"; some workers had {', '.join(other)}" if other else ""
        times.setdefault(text, []).append(run["time"])
    return times


def markdown_summary(contents: Contents) -> str:
    """The conclusion and the verdict on each claim, short enough for a repository's front page."""
    subject, opening = contents.subject, contents.opening
    blocks = [f"# {to_markdown(opening.title)}", to_markdown(opening.conclusion)]
    blocks += [f"**{to_markdown(it.lead)}** {to_markdown(it.text)}" for it in opening.alerts]
    if table := contents.overview or opening.table:
        blocks += [_markdown_table(table), to_markdown(table.caption)]
    blocks += [
        to_markdown(literal(subject.description)),
        f"{summary(contents)} {_caveat(contents)}",
    ]
    if subject.command:
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", subject.command)))
        blocks.append(f"The whole report is written by:\n\n{fence}sh\n{subject.command}\n{fence}")
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"


def markdown(contents: Contents) -> str:
    """The summary, and then every check."""
    blocks = [markdown_summary(contents).strip()]
    for claim, section in contents.claims:
        blocks += [f"## {to_markdown(claim.heading)}", to_markdown(f"{claim.text.statement}.")]
        lines = (f"- **{to_markdown(s.lead)}** {to_markdown(s.text)}" for s in section.sentences)
        blocks += ["\n".join(lines), to_markdown(claim.text.remark)]
        for table in section.floats:
            if isinstance(table, Table):
                blocks += [to_markdown(table.caption), _markdown_table(table)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_table(table: Table) -> str:
    header, *rows = ([*map(to_markdown, row)] for row in (table.header, *table.rows))
    rule = ["--:" if at in table.numeric else "---" for at in range(len(header))]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *rows))


def latex_key(subject: Subject, name: str) -> str:
    """For \\label, with the study's name so that one paper can take from several reports."""
    return f"{file_name(subject.name)}:{name}"


def latex_methods(contents: Contents) -> str:
    paragraphs = []
    for section in contents.design:
        lines = [f"\\emph{{{s.lead}}} {to_latex(s.text)}" for s in section.sentences]
        heading = to_latex(section.heading or "Simulation design")
        paragraphs.append("\n".join([f"\\paragraph{{{heading}.}}", *lines]))
    return "\n\n".join([*paragraphs, to_latex(_caveat(contents))]).strip() + "\n"


def latex_article(contents: Contents, sizes: Sizes) -> str:
    """The page's tables and figures in two columns, to compile as it is or to copy from."""
    opening = contents.opening
    notation = [*opening.terms, *contents.notation]
    lines = [
        "% Compile in this folder: pdflatex article",
        r"\documentclass[twocolumn]{article}",
        r"\usepackage[textwidth=6.75in, textheight=9in, columnsep=0.25in]{geometry}",
        r"\usepackage{amssymb, booktabs, graphicx}",
        r"\renewcommand{\dbltopfraction}{0.95}\renewcommand{\textfraction}{0.05}",
        r"\sloppy",
        f"\\title{{{to_latex(opening.title)}}}\\author{{}}\\date{{}}",
        r"\begin{document}",
        r"\maketitle",
        f"\\begin{{abstract}}\n{to_latex(opening.conclusion)}\n\\end{{abstract}}",
        *(f"\\paragraph{{{to_latex(it.lead)}}} {to_latex(it.text)}" for it in opening.alerts),
        r"\paragraph{Notation.}",
        *(f"{to_latex(it.lead)} {to_latex(it.text)}" for it in notation),
        "",
    ]
    floats = [
        (_latex_figure(it, contents.subject, sizes), 1)
        if isinstance(it, Chart)
        else (f"\\input{{{it.name}.tex}}", float_count(it))
        for it in contents.floats()
    ]
    # The first figure and table go ahead of the methods, to stand near the abstract.
    floats.insert(2, (r"\input{methods}" + _WIDE_FLOATS, 0))
    waiting = 0
    for text, count in floats:
        if waiting + count > _MOST_WAITING_FLOATS:
            lines.append(r"\clearpage")
            waiting = 0
        lines.append(text)
        waiting += count
    return "\n".join([*lines, r"\end{document}", ""])


def _latex_figure(chart: Chart, subject: Subject, sizes: Sizes) -> str:
    kind = "figure*" if sizes[chart.name][0] > ONE_COLUMN else "figure"
    lines = [
        f"\\begin{{{kind}}}[tp]",
        f"\\centering\\includegraphics{{../figures/{chart.name}.pdf}}",
        f"\\caption{{{to_latex(chart.caption)}}}",
        f"\\label{{fig:{latex_key(subject, chart.name)}}}",
        f"\\end{{{kind}}}",
    ]
    return "\n".join(lines)
