"""The description of a fit, as text and as HTML."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """A title, facts, a table of numbers and notes on how to read them."""

    title: str
    facts: dict[str, str]
    table: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        facts = "\n".join(f"{name:<{width}}  {value}" for name, value in self.facts.items())
        tables = [] if self.table is None else [self.table.to_string(float_format=_digits)]
        return "\n\n".join([self.title, facts, *tables, *(fill(note, 88) for note in self.notes)])

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        facts = "".join(
            f"<tr>{cell('th', escape(name))}{cell('td', escape(value))}</tr>"
            for name, value in self.facts.items()
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        table = "" if self.table is None else self.table.to_html(float_format=_digits, border=0)
        # The classes keep a notebook from typesetting a label with dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escape(self.title)}</strong></p><table>{facts}</table>"
            f"{table}{notes}</div>"
        )


def _digits(value: float) -> str:
    return f"{value:.4g}"
