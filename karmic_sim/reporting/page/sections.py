"""The pieces of a page."""

from collections.abc import Sequence
from typing import NamedTuple

from karmic_sim.reporting.charts.model import Chart
from karmic_sim.reporting.tables import Table


class Sentence(NamedTuple):
    """A bold lead and what follows it, both markup."""

    lead: str
    text: str
    anchor: str = ""
    tone: str = ""


class Section(NamedTuple):
    heading: str
    sentences: Sequence[Sentence] = ()
    floats: Sequence[Chart | Table] = ()
    """Its figures and tables."""
