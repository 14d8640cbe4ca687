"""The one style. Series differ in marker as well as in colour, so they also read in grey."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib.style
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from karmic_sim.reporting.markup import to_figure

ONE_COLUMN, TWO_COLUMNS = 3.25, 6.75
"""Widths in inches, those of ICML's page."""
FONT_SIZE, TICK_SIZE = 9.0, 8.0
LINE_HEIGHT = 1.25 * FONT_SIZE / 72

FONTS = ["STIXGeneral", "DejaVu Sans"]
"""The first matches a paper's Times, and is four times quicker to embed. The second fills gaps."""

INK = (0.13, 0.13, 0.13)
COLOURS = [sns.color_palette("colorblind")[at] for at in (0, 1, 2, 4, 3, 9)]
MARKERS = "os^vD<"
DASHES = {
    "predicted": (0, (4, 2)),
    "constant": (0, (1, 1.3)),
    "bound": (0, (6, 1.5, 1, 1.5)),
    "spread": "-",
}

_SETTINGS: dict[Any, Any] = {
    **sns.axes_style("ticks"),
    **sns.plotting_context("paper"),
    **dict.fromkeys(
        ("font.size", "axes.labelsize", "axes.titlesize", "legend.fontsize"), FONT_SIZE
    ),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), TICK_SIZE),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size", "xtick.major.pad"), 2.5),
    **dict.fromkeys(("xtick.major.width", "ytick.major.width", "axes.linewidth"), 0.6),
    "ytick.major.pad": 2,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.family": FONTS,
    "text.hinting": "no_hinting",  # So that a text is as wide in each format.
    "mathtext.fontset": "stix",
    "lines.linewidth": 1.0,
    "lines.markersize": 3.4,
    "lines.markeredgewidth": 0.7,
    "pdf.fonttype": 42,  # Many venues refuse Type 3 fonts, which are matplotlib's default.
    "savefig.dpi": 200,
    "svg.hashsalt": "karmic_sim",
}
del _SETTINGS["image.cmap"]


@contextmanager
def styled() -> Iterator[None]:
    """The style in place of the user's settings, which come back afterwards."""
    with matplotlib.style.context(["default", _SETTINGS]):
        yield


class PaperFigure(Figure):
    """A figure that keeps its style when it is saved, and that a notebook shows without pyplot."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        # fontTools warns of the dates in the fonts that matplotlib ships, which is of no use here.
        logger = logging.getLogger("fontTools.ttLib.tables._h_e_a_d")
        was, logger.disabled = logger.disabled, True
        try:
            with styled():
                super().savefig(*args, **kwargs)
        finally:
            logger.disabled = was

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=120)
        return buffer.getvalue()


text_size = cache(text_to_path.get_text_width_height_descent)
"""A text's width, height and descent in points, from its font and whether it is mathematics."""


@cache
def text_width(text: str, size: float = FONT_SIZE) -> float:
    """Of one line, in inches."""
    font, shown = FontProperties(family=FONTS, size=size, math_fontfamily="stix"), to_figure(text)
    mathematics = "$" in shown.replace(r"\$", "")
    shown = shown if mathematics else shown.replace(r"\$", "$")
    return text_size(shown, font, mathematics)[0] * 1.03 / 72


def fitted(text: str, width: float, lines: int = 1, size: float = FONT_SIZE) -> str:
    """The text broken into lines of that width. What is still too long loses its middle."""
    if text_width(text, size) <= width:
        return text
    words = [""]
    for piece in text.split(" "):  # A formula is one word.
        if words[-1].count("$") % 2:
            words[-1] += " " + piece
        else:
            words.append(piece)
    rows = words[1:2]
    for word in words[2:]:
        if len(rows) < lines and text_width(f"{rows[-1]} {word}", size) > width:
            rows.append(word)
        else:
            rows[-1] += " " + word
    return "\n".join(_elided(row, width, size) for row in rows)


def _elided(text: str, width: float, size: float) -> str:
    shown, keep = text, min(len(text) // 2, 100)
    while "$" not in text and keep > 1 and text_width(shown, size) > width:
        keep -= 1
        shown = f"{text[:keep]}…{text[-keep:]}"
    return shown
