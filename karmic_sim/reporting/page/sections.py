"""The pieces of a page."""

from dataclasses import dataclass, field
from typing import NamedTuple

from karmic_sim.reporting.charts.model import Chart
from karmic_sim.reporting.tables import Table

_LONG_TABLE = 24


class Sentence(NamedTuple):
    """A bold lead and what follows it, both markup."""

    lead: str
    text: str
    anchor: str = ""
    tone: str = ""


@dataclass
class Section:
    heading: str
    sentences: list[Sentence] = field(default_factory=list)
    floats: list[Chart | Table] = field(default_factory=list)
    """Its figures and tables."""

    def is_open(self, item: Chart | Table) -> bool:
        """The first figure shows, and the first table if it is short. The others are folded."""
        first = next(other for other in self.floats if type(other) is type(item))
        return item is first and (isinstance(item, Chart) or len(item.rows) <= _LONG_TABLE)
