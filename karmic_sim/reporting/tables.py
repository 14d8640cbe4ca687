"""A table, and its numbers as CSV."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import pandas as pd

from karmic_sim.base.text import ABSENT
from karmic_sim.results.names import dimension_name, label, throughout, varying
from karmic_sim.results.view import Labels

MAX_ROWS = 400
"""In the page and in LaTeX. The CSV has them all."""


class Column(NamedTuple):
    """Its head and its texts are markup."""

    head: str
    texts: Sequence[str]
    kind: Literal["number", "text", "prose"] = "number"
    """Numbers are set flush right, and prose is wrapped."""
    tones: Sequence[str] = ()
    """For each row "best", which is bold, or a colour in the page that its text says too."""
    links: Sequence[str] = ()
    """For each row, the place in the page to which it leads."""

    def tone(self, row: int) -> str:
        return self.tones[row] if self.tones else ""


@dataclass(frozen=True)
class Table:
    """The caption is markup, and `data` holds every digit."""

    name: str
    caption: str
    columns: list[Column]
    data: pd.DataFrame

    @property
    def header(self) -> list[str]:
        return [column.head for column in self.columns]

    @cached_property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.texts[:MAX_ROWS] for column in self.columns), strict=True))

    @cached_property
    def letters(self) -> int:
        """About how wide it is. A column of a printed page holds 55."""
        return sum(max(map(len, [it.head, *it.texts[:MAX_ROWS]])) + 2 for it in self.columns)


def labelled_table(
    name: str, caption: str, cells: Sequence[Labels], columns: list[Column], data: pd.DataFrame
) -> Table:
    """A row a cell. Labels that all share go in the caption."""
    caption += throughout(cells)
    if len(cells) > MAX_ROWS:
        caption += f" These are the first {MAX_ROWS} of {len(cells):,} rows; the CSV has them all."
    labels = []
    for dim in varying(cells):
        texts = [label(cell.get(dim), dim) for cell in cells[:MAX_ROWS]]
        labels.append(Column(dimension_name(dim), texts, "number" if dim == "n" else "text"))
    return Table(name, caption, labels + columns, data)


def count_column(head: str, counts: Sequence[float] | pd.Series) -> Column:
    return Column(head, [ABSENT if pd.isna(count) else f"{count:,.0f}" for count in counts])


def left_out_column(counts: Sequence[int] | pd.Series) -> list[Column]:
    """Only where some row has left replications out."""
    return [count_column("left out", counts)] if any(counts) else []


def to_csv(data: pd.DataFrame) -> bytes:
    """With the byte-order mark by which Excel knows UTF-8.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """

    def inert(value: object) -> object:
        risky = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
        return f"'{value}" if risky else value

    safe = data.apply(lambda column: column.map(inert) if column.dtype.kind == "O" else column)
    return safe.rename(columns=inert).to_csv(index=False, lineterminator="\n").encode("utf-8-sig")
