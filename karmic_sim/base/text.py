"""Numbers and lists in words.

The words of a report are *markup*: plain text, with TeX between dollar signs. Users' words enter it
through `literal`, which hides their dollar signs, so that nothing of theirs is read as mathematics.
"""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

DOLLAR = "\ue000"
"""Stands for a dollar sign that is just that."""
RAISED, LEVEL = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789−"
ABSENT = "–"


class Words(NamedTuple):
    """A noun phrase, and any sentences that follow the one in which it stands. Both are markup."""

    phrase: str
    sentences: str = ""


def literal(text: object) -> str:
    """Text in which no character has a meaning."""
    return str(text).replace("$", DOLLAR)


def spaced(label: str) -> str:
    """A name from code as words. Any other text is someone's own wording, and stays."""
    is_code = re.fullmatch(r"[^\W\d_]\w*(\.[^\W\d_]\w*)*", label)
    return " ".join(re.split(r"_+|\.", label)) if is_code else label


def superscript(exponent: int) -> str:
    return str(exponent).replace("-", "−").translate(str.maketrans(LEVEL, RAISED))


def times_ten_to(exponent: int) -> str:
    return f"×10{superscript(exponent)}" if exponent else ""


def number(value: float, digits: int = 3) -> str:
    if math.isnan(value):
        return ABSENT
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    if exponent and 0 < int(exponent) < 6:
        mantissa, exponent = f"{float(f'{mantissa}e{exponent}'):,.0f}", ""
    return mantissa.replace("-", "−") + times_ten_to(int(exponent or 0))


def percent(share: float, digits: int = 3) -> str:
    return f"{number(100 * share, digits)}%"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[str], word: str = "and") -> str:
    *first, last = list(items) or [""]
    return f"{', '.join(first)} {word} {last}" if first else last


def in_brackets(text: str) -> str:
    """A remark to follow a word; nothing if there is none."""
    return f" ({text})" if text else ""


def capitalized(text: str) -> str:
    """To start a sentence. A Greek letter stays the symbol that it is."""
    return text[:1].upper() + text[1:] if text[:1].isascii() else text
