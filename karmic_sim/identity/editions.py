"""Keys for code that reads the same, but has been seen to behave differently.

Each behaviour of an item is an *edition*, numbered from 0, whose cells have keys of their own.
"""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from karmic_sim.base.files import checksum


class Source(NamedTuple):
    """Code that can change unseen: an item of a study that is a user's own, or NumPy."""

    dim: str
    label: str
    key: str


def in_edition(key: str, sources: Iterable[Source], editions: Mapping[str, int]) -> str:
    """The key of a cell or an item, given each source's edition. Edition 0 leaves it as it is."""
    edited = [(source.dim, editions[source.key]) for source in sources if editions.get(source.key)]
    return checksum(json.dumps([key, edited]).encode()) if edited else key
