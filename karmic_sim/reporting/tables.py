"""A table, and its forms as CSV and booktabs LaTeX."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from karmic_sim.reporting.markup import to_latex
from karmic_sim.results.names import dimension_name, label, throughout, varying
from karmic_sim.results.view import Labels

MAX_ROWS = 400
"""In the page and in LaTeX. The CSV has them all."""

_ROWS_A_FLOAT = 45
_LONGEST_TEXT = 70
_LETTERS = 55
"""About as many as fit across one column of a page."""


@dataclass(frozen=True)
class Table:
    """The caption, the header and the rows are `markup`; `data` holds every digit."""

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    data: pd.DataFrame
    numeric: range
    """The columns that are set flush right."""
    bold: set[tuple[int, int]] = field(default_factory=set)
    tones: Mapping[tuple[int, int], str] = field(default_factory=dict)
    """The colours of some entries in the page, each of which its text says too."""
    links: list[str] = field(default_factory=list)
    """For each row, the place in the page to which its first entry leads."""
    prose: tuple[int, ...] = ()
    """The columns that hold whole sentences, and are wrapped."""


def labelled_table(
    name: str,
    caption: str,
    cells: Sequence[Labels],
    columns: Mapping[str, Sequence[str]],
    data: pd.DataFrame,
    *,
    words: int = 0,
) -> Table:
    """A row a cell. Labels that all share go in the caption. The last `words` columns are text."""
    dims = varying(cells)
    caption += throughout(cells)
    if len(cells) > MAX_ROWS:
        caption += f" These are the first {MAX_ROWS} of {len(cells):,} rows; the CSV has them all."
    rows = [
        [*(label(cell.get(dim), dim) for dim in dims), *values]
        for cell, *values in zip(cells[:MAX_ROWS], *columns.values(), strict=False)
    ]
    header = [*map(dimension_name, dims), *columns]
    first = len(dims) - (dims[-1:] == ["n"])
    return Table(name, caption, header, rows, data, range(first, len(header) - words))


def to_csv(data: pd.DataFrame) -> bytes:
    """With the byte-order mark by which Excel knows UTF-8.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """

    def inert(value: object) -> object:
        risky = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
        return f"'{value}" if risky else value

    texts = {name: data[name].map(inert) for name in data if data[name].dtype.kind == "O"}
    safe = data.copy()
    for name, column in texts.items():
        safe[name] = column
    return safe.rename(columns=inert).to_csv(index=False, lineterminator="\n").encode("utf-8-sig")


def float_count(table: Table) -> int:
    return math.ceil(len(table.rows) / _ROWS_A_FLOAT)


def to_booktabs(table: Table, key: str) -> str:
    """Floats of at most a page each, since longtable cannot be set in two columns."""
    header = " & ".join(_entry(_shortened(name)) for name in table.header)
    align = "".join(
        "r" if at in table.numeric else "p{2.1in}" if at in table.prose else "l"
        for at in range(len(table.header))
    )
    lines = [
        " & ".join(
            _entry(text if at in table.prose else _shortened(text), (row, at) in table.bold)
            for at, text in enumerate(texts)
        )
        + r" \\"
        for row, texts in enumerate(table.rows)
    ]
    letters = sum(
        max(map(len, column)) + 2 for column in zip(table.header, *table.rows, strict=True)
    )
    kind = "table*" if letters > _LETTERS else "table"
    is_crowded = letters > 2 * _LETTERS and not table.prose
    floats = ["% Needs the packages amssymb, booktabs and graphicx."]
    for start in range(0, len(lines), _ROWS_A_FLOAT):
        caption = f"\\caption{{{to_latex(table.caption)}}}\\label{{tab:{key}}}"
        if start:
            caption = r"\addtocounter{table}{-1}\caption[]{Continued.}"
        floats += [
            f"\\begin{{{kind}}}[tp]",
            r"\centering\small\setlength{\tabcolsep}{3pt}" if is_crowded else r"\centering\small",
            caption,
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"\\begin{{tabular}}{{{align}}}",
            r"\toprule",
            header + r" \\",
            r"\midrule",
            *lines[start : start + _ROWS_A_FLOAT],
            r"\bottomrule",
            r"\end{tabular}}",
            f"\\end{{{kind}}}",
        ]
    return "\n".join(floats) + "\n"


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_TEXT or "$" in text:
        return text
    return f"{text[: _LONGEST_TEXT // 2]}…{text[-_LONGEST_TEXT // 2 :]}"


def _entry(text: str, bold: bool = False) -> str:
    # A bracket after a rule would be read as booktabs' trimming.
    latex = re.sub(r"^\(", "{(}", to_latex(text))
    return f"{{\\bfseries\\boldmath {latex}}}" if bold else latex
