"""The description of a fit, as text and as HTML."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """A title, facts, a table of numbers and notes on how to read them."""

    title: str
    facts: dict[str, str]
    table: pd.DataFrame
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        from textwrap import fill

        width = max(map(len, self.facts))
        facts = "\n".join(f"{name:<{width}}  {value}" for name, value in self.facts.items())
        table = self.table.to_string(float_format=_digits)
        return "\n\n".join([self.title, facts, table, *(fill(note, 88) for note in self.notes)])

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        facts = "".join(
            f"<tr>{cell('th', escape(name))}{cell('td', escape(value))}</tr>"
            for name, value in self.facts.items()
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # The classes keep a notebook from typesetting a label with dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escape(self.title)}</strong></p><table>{facts}</table>"
            f"{self.table.to_html(float_format=_digits, border=0)}{notes}</div>"
        )


def _digits(value: float) -> str:
    return f"{value:.4g}"
