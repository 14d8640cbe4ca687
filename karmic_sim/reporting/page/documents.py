"""The report as text: the page, the verdicts in Markdown, and the LaTeX article."""

import base64
import json
import re
from collections.abc import Iterable
from functools import cache
from typing import Any

import jinja2

from karmic_sim._version import __version__
from karmic_sim.names import file_name
from karmic_sim.reporting.drawing.formats import compact_svg
from karmic_sim.reporting.drawing.style import ONE_COLUMN
from karmic_sim.reporting.markup import literal, to_html, to_latex, to_markdown, to_plain
from karmic_sim.reporting.page.contents import Contents
from karmic_sim.reporting.page.verdicts import CAVEAT, tally
from karmic_sim.reporting.subject import Subject
from karmic_sim.reporting.tables import float_count
from karmic_sim.reporting.wording import counted, listed
from karmic_sim.results.selection import in_design

_MOST_WAITING_FLOATS = 40
"""LaTeX stops with an error at 52."""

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
    environment.filters |= {"typeset": to_html, "plain": to_plain, "listed": listed}
    return environment.get_template(name)


def page(contents: Contents, svgs: dict[str, bytes], sizes: Sizes) -> str:
    subject = contents.subject
    runs = [
        run
        for part in subject.parts
        for run in json.loads(part.results.attrs.get("provenance", "[]"))
    ]
    return template("report.html").render(
        subject=subject,
        contents=contents,
        summary=summary(subject),
        caveat=_caveat(contents),
        images={name: base64.b64encode(compact_svg(svg)).decode() for name, svg in svgs.items()},
        sizes=sizes,
        numbers={name: at for at, name in enumerate(contents.figures, 1)},
        environments=_environments(runs),
        root_seeds=list(dict.fromkeys(p.results.attrs.get("root_seed") for p in subject.parts)),
        version=__version__,
    )


def summary(subject: Subject) -> str:
    results = counted(sum(int(in_design(part.results).sum()) for part in subject.parts), "result")
    if subject.is_suite:
        results += f" of {counted(len(subject.parts), 'study', 'studies')}"
    findings = [found for part in subject.parts for found in part.findings]
    if not findings:
        return f"{results}, and no verdicts."
    text = f"{results}. {counted(len(findings), 'verdict')}: {tally(findings)}."
    if broken := [found for found in findings if found.decision.verdict == "violated"]:
        inside = sum(not found.unmet for found in broken)
        text += f" Violations inside the assumptions: {inside or 'none'}."
    return text


def _caveat(contents: Contents) -> str:
    return CAVEAT if any(not claim.text.plain for claim, _ in contents.claims) else ""


def _environments(runs: list[dict[str, Any]]) -> dict[str, list[str]]:
    """The times of the runs, by the versions, platform and commit that they had."""
    times: dict[str, list[str]] = {}
    for run in runs:
        text = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
        text += f"; {run['platform']}"
        if run.get("git_commit"):
            text += f"; commit {run['git_commit'][:10]}" + " with changes" * bool(run["git_dirty"])
        for theirs in run.get("worker_versions", []):
            other = [f"{name} {v}" for name, v in theirs.items() if run["versions"].get(name) != v]
            text += f"; some workers had {', '.join(other)}" if other else ""
        times.setdefault(text, []).append(run["time"])
    return times


def markdown(contents: Contents) -> str:
    subject = contents.subject
    blocks = [f"# {to_markdown(literal(subject.name))}", to_markdown(literal(subject.description))]
    if subject.command:
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", subject.command)))
        blocks.append(f"Written by:\n\n{fence}sh\n{subject.command}\n{fence}")
    blocks += [summary(subject), _caveat(contents)]
    if contents.overview:
        blocks.append(_markdown_table(contents.overview.header, contents.overview.rows))
    for claim, section in contents.claims:
        blocks += [f"## {to_markdown(literal(claim.id))}", to_markdown(f"{claim.text.statement}.")]
        lines = (f"- **{s.lead}** {to_markdown(s.text)}" for s in section.sentences)
        blocks += ["\n".join(lines), to_markdown(claim.text.remark)]
        for table in section.tables:
            blocks += [to_markdown(table.caption), _markdown_table(table.header, table.rows)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = (map(to_markdown, row) for row in (header, ["---"] * len(header), *rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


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
    """Every table and figure in two columns, to compile as it is or to copy from."""
    lines = [
        "% Compile in this folder: pdflatex article",
        r"\documentclass[twocolumn]{article}",
        r"\usepackage[textwidth=6.75in, textheight=9in, columnsep=0.25in]{geometry}",
        r"\usepackage{amssymb, booktabs, graphicx}",
        r"\renewcommand{\dbltopfraction}{0.95}\renewcommand{\textfraction}{0.05}",
        r"\sloppy",
        r"\begin{document}",
        f"\\section*{{{to_latex(literal(contents.subject.name))}}}",
        r"\input{methods}",
    ]
    floats = []
    for name, chart in contents.figures.items():
        kind = "figure*" if sizes[name][0] > ONE_COLUMN else "figure"
        figure = [
            f"\\begin{{{kind}}}[tp]",
            f"\\centering\\includegraphics{{../figures/{name}.pdf}}",
            f"\\caption{{{to_latex(chart.caption)}}}",
            f"\\label{{fig:{latex_key(contents.subject, name)}}}",
            f"\\end{{{kind}}}",
        ]
        floats.append(("\n".join(figure), 1))
    floats += [(f"\\input{{{name}.tex}}", float_count(it)) for name, it in contents.tables.items()]
    waiting = 0
    for text, count in floats:
        if waiting + count > _MOST_WAITING_FLOATS:
            lines.append(r"\clearpage")
            waiting = 0
        lines.append(text)
        waiting += count
    return "\n".join([*lines, r"\end{document}", ""])
