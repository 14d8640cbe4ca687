"""Markup, as `base.text` defines it, for each output. All outside the dollar signs is escaped."""

import html
import re
import unicodedata
from collections.abc import Callable
from functools import cache

from markupsafe import Markup

from karmic_sim.base.text import DOLLAR, LEVEL, RAISED

_LATEX = (
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # After a row's end these would be its options.
    | {
        sign: f"\\{name}{{}}"
        for sign, name in {
            "\\": "textbackslash",
            "^": "textasciicircum",
            "<": "textless",
            ">": "textgreater",
            "|": "textbar",
            "`": "textasciigrave",
        }.items()
    }
    | {
        sign: f"\\ensuremath{{{name}}}"
        for sign, name in {
            "−": "-",
            "~": r"\sim",
            "×": r"\times",
            "·": r"\cdot",
            "≤": r"\le",
            "≥": r"\ge",
            "≈": r"\approx",
            "→": r"\to",
            "↑": r"\uparrow",
            "↓": r"\downarrow",
            "†": r"\dagger",
            "∞": r"\infty",
            "′": "'",
            "ε": r"\varepsilon",
            "λ": r"\lambda",
            "Λ": r"\Lambda",
            "ο": "o",
        }.items()
    }
    | {sign: sign for sign in "ßæÆøØœŒłŁ–—‘’“”…°±µ§£€"}
    | {'"': r"\texttt{\char34}", "\u00a0": "~"}
)
_ACCENTS = set("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327")
_GREEK = "αβγδζηθικμνξπρστυφχψωΓΔΘΞΠΣΥΦΨΩ"


def to_html(text: str) -> Markup:
    """With MathML, which browsers typeset without a script or a download."""
    return Markup(_convert(text, html.escape, _mathml))


def to_latex(text: str) -> str:
    """For pdflatex with no package but amssymb. A character that it lacks shows as its code."""
    return _convert(text, _escape_latex, "${}$".format)


def to_markdown(text: str) -> str:
    def escape(words: str) -> str:
        escaped = re.sub(r"[\\`*|$~]|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", words)
        return html.escape(escaped, quote=False)

    def mathematics(tex: str) -> str:
        return "$" + tex.replace(r"\|", r"\Vert ").replace("|", r"\vert ") + "$"

    line = " ".join(_convert(text, escape, mathematics).split())
    # At the start of a line these would make a heading, a list, a rule or a link's definition.
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[#+=\[-]))", r"\1\\", line)


def to_figure(text: str) -> str:
    def raised(power: re.Match[str]) -> str:
        return f"$^{{{power[0].translate(str.maketrans(RAISED, LEVEL)).replace('−', '-')}}}$"

    # The figures' font has no raised minus.
    return re.sub(f"(?<=10)[{RAISED}]+", raised, text).replace(DOLLAR, r"\$")


def to_plain(text: str) -> str:
    """For where nothing is typeset, such as an image's description."""
    return _convert(text, str, lambda tex: re.sub(r"[\\{}]", "", tex))


def _convert(text: str, words: Callable[[str], str], mathematics: Callable[[str], str]) -> str:
    return "".join(
        mathematics(piece) if at % 2 else words(piece.replace(DOLLAR, "$"))
        for at, piece in enumerate(text.split("$"))
    )


@cache
def _mathml(tex: str) -> str:
    from latex2mathml.converter import convert

    # A prime and a star are already raised in the font, and a browser does not space a function.
    tex = tex.replace("'", "′").replace("^*", r"^\ast ").replace(r"\log ", r"\log\,")
    # Nor does it know a bar's side, so it would space and stretch it as a relation.
    bar = r'<mo stretchy="false" lspace="0" rspace="0">\1</mo>'
    mathml = re.sub(r"<mo[^>]*>(&#x0007C;|&#x02016;|&#x0002F;)</mo>", bar, convert(tex))
    return mathml.replace(' xmlns="http://www.w3.org/1998/Math/MathML"', "")


def _escape_latex(words: str) -> str:
    def escape(match: re.Match[str]) -> str:
        if match[0][0] in RAISED:
            lowered = match[0].translate(str.maketrans(RAISED, LEVEL))
            return f"\\textsuperscript{{{_escape_latex(lowered)}}}"
        return _latex_character(match[0])

    escaped = re.sub(f"[{RAISED}]+|.", escape, unicodedata.normalize("NFC", words), flags=re.S)
    return re.sub("-(?=-)", "-{}", escaped)


@cache
def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    if character.isascii():
        return character if character.isprintable() else " "
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1]
        return f"\\ensuremath{{\\{name.lower() if character.islower() else name.title()}}}"
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS and ord(character) < 0x180:
        return character
    return f"{{[}}U+{ord(character):04X}{{]}}"
