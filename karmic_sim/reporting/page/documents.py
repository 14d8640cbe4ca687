"""The report as text: the page, the verdicts in Markdown, and the LaTeX article."""

import base64
import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import jinja2

from karmic_sim._version import __version__
from karmic_sim.base.names import file_name
from karmic_sim.reporting.charts.model import Chart
from karmic_sim.reporting.drawing.formats import compact_svg
from karmic_sim.reporting.drawing.style import ONE_COLUMN
from karmic_sim.reporting.markup import literal, to_html, to_latex, to_markdown, to_plain
from karmic_sim.reporting.page.contents import Contents, Exhibit
from karmic_sim.reporting.page.verdicts import CAVEAT, tally
from karmic_sim.reporting.subject import Subject
from karmic_sim.reporting.tables import Table, float_count
from karmic_sim.reporting.wording import capitalized, counted, listed

_MOST_WAITING_FLOATS = 40
"""LaTeX stops with an error at 52."""

_WIDE_FLOATS = r"""
% From here every float spans both columns: a narrow one among wide ones leaves its page half empty.
\renewenvironment{figure}[1][tp]{\begin{figure*}[#1]}{\end{figure*}}
\renewenvironment{table}[1][tp]{\begin{table*}[#1]}{\end{table*}}"""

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
        "listed": listed,
        "handle": _handle,
    }
    environment.tests["chart"] = lambda exhibit: isinstance(exhibit, Chart)
    return environment.get_template(name)


def _handle(exhibit: Exhibit) -> str:
    """What its fold says: a figure's axes or a caption's start, and any study that it is from."""
    text = re.split(r"(?<=\.) (?=[A-Z])|, with 95%", exhibit.caption)[0].removesuffix(".")
    if isinstance(exhibit, Chart) and exhibit.y_label:
        text = capitalized(f"{exhibit.y_label} against {exhibit.x_label}")
    return ". ".join([text, *re.findall(r"From the study “.*”(?=\.$)", exhibit.caption)])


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
        opening=contents.opening,
        summary=summary(contents),
        caveat=_caveat(contents),
        image=lambda chart: base64.b64encode(compact_svg(svgs[chart.name])).decode(),
        sizes=sizes,
        number=_numbering(contents),
        environments=_environments(runs),
        root_seeds=list(dict.fromkeys(p.results.attrs.get("root_seed") for p in subject.parts)),
        version=__version__,
    )


def _numbering(contents: Contents) -> Callable[[Exhibit], int]:
    """Figures and tables are each counted in the page's order, as LaTeX counts them too."""
    numbers: dict[int, int] = {}
    for kind in (Chart, Table):
        own = (it for it in contents.exhibits() if isinstance(it, kind))
        numbers |= {id(it): at for at, it in enumerate(own, 1)}
    return lambda exhibit: numbers[id(exhibit)]


def summary(contents: Contents) -> str:
    """The counts of fits and of checks."""
    subject = contents.subject
    results = counted(sum(fits.total for fits in contents.fits.values()), "fit")
    if subject.is_suite:
        results += f" in {counted(len(subject.parts), 'study', 'studies')}"
    if separated := sum(fits.separated for fits in contents.fits.values()):
        results += f", of which {separated:,} had separated classes (kept)"
    findings = [found for part in subject.parts for found in part.findings]
    if not findings:
        return f"{results}."
    text = f"{results}. {counted(len(findings), 'check')}: {tally(findings)}."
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
        blocks += [f"## {to_markdown(claim.name)}", to_markdown(f"{claim.text.statement}.")]
        lines = (f"- **{s.lead}** {to_markdown(s.text)}" for s in section.sentences)
        blocks += ["\n".join(lines), to_markdown(claim.text.remark)]
        for table in section.folded:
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
        for it in contents.exhibits()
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
