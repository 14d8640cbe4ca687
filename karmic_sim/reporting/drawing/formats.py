"""A figure as files."""

import io
import re
from typing import Any

from matplotlib.figure import Figure

# Without dates, the same results give the same bytes.
_OPTIONS: dict[str, dict[str, Any]] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": dict.fromkeys(("Date", "Creator", "Format", "Type"))},
    "png": {"pil_kwargs": {"compress_level": 3}},
}


def figure_files(figure: Figure) -> dict[str, bytes]:
    """The content by extension."""
    files = {}
    for extension, options in _OPTIONS.items():
        buffer = io.BytesIO()
        figure.savefig(buffer, format=extension, **options)
        files[extension] = buffer.getvalue()
    return files


def compact_svg(svg: bytes) -> bytes:
    """Smaller, for the page: no comments, group names or digits below a hundredth of a point."""
    text = svg.decode()
    text = re.sub(r'<!--.*?-->| id="(?:text|line2d|[xy]tick|patch)_\d+"', "", text, flags=re.S)
    text = re.sub(r"\s+", " ", text[text.index("<svg") :]).replace("> <", "><")
    return re.sub(r"(\d\d\.\d\d)\d+", r"\1", text).encode()
