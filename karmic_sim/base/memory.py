"""Refusing what this machine cannot hold. Each check is made where the memory would be used."""

import psutil

from karmic_sim.base.errors import SpecificationError


def require_memory(needed: int, what: str) -> None:
    """`what` starts the message, and ends with a verb such as "needs"."""
    if needed > (memory := psutil.virtual_memory().total):
        raise SpecificationError(
            f"{what} {needed / 1e9:,.1f} GB of memory, and this machine has {memory / 1e9:,.1f} GB."
        )
