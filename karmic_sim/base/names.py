"""Names made from users' text: default labels, and parts of file names."""

import hashlib
import re
from collections.abc import Iterable

_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def file_name(text: str) -> str:
    """The text itself if it is safe on every system; else its safe part and a hash of the whole."""
    safe = re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")[:60]
    if safe == text and safe and not _DEVICES.fullmatch(safe):
        return safe
    return f"{safe or 'x'}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}"


def unused_label(label: str, taken: Iterable[str]) -> str:
    """The label, numbered if it is taken."""
    used = set(taken)
    candidates = (label, *(f"{label}_{number}" for number in range(2, len(used) + 3)))
    return next(candidate for candidate in candidates if candidate not in used)
