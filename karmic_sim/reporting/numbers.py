"""Numbers for tables and sentences. Those of one column share a format."""

import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal

import numpy as np

from karmic_sim.base.text import ABSENT, literal, number, superscript, times_ten_to

_MOST_PLACES = 5
_LEAST_DECIMAL = 1e-3


def fixed(value: float, places: int) -> str:
    return f"{round(value, places) + 0.0:,.{max(places, 0)}f}".replace("-", "−")


def places_of(error: float) -> int:
    """The decimal places that show two digits of a number."""
    return 1 - int(f"{error:.1e}".partition("e")[2])


def span(values: Iterable[float], text: Callable[[float], str] = number) -> str:
    """Such as "0.7 to 0.9"; one number if the ends read the same."""
    known = [value for value in values if not math.isnan(value)] or [math.nan]
    return " to ".join(dict.fromkeys([text(min(known)), text(max(known))]))


def share_of(count: int, total: int, noun: str) -> str:
    """Such as "2 of 6 settings", or "both settings"."""
    if total == 1:
        return f"the one {noun}" if count else f"no {noun}"
    if count == total:
        return f"both {noun}s" if total == 2 else f"all {total:,} {noun}s"
    return f"{f'{count:,}' if count else 'none'} of {total:,} {noun}s"


def with_typeset_numbers(text: str) -> str:
    """Plain text as markup, in which -5e-06 has become −5×10⁻⁶."""
    text = re.sub(r"(?<![^\s(\[])-(?=\d)", "−", literal(text))
    return re.sub(r"\b([\d.]+)e([-+]\d+)\b", lambda it: it[1] + times_ten_to(int(it[2])), text)


def format_for(values: Iterable[float], places: int | None = None) -> Callable[[float], str]:
    """Decimals with equal places, or if some value is too small or large for them, powers of ten.

    Without `places`, the smallest value keeps two digits and the largest three.
    """
    sizes = _sizes(values)
    if len(sizes) and (
        sizes.max() >= 1e6 or (sizes.max() if places else sizes.min()) < _LEAST_DECIMAL
    ):
        return _scientific
    if places is None:
        places = max(places_of(sizes.min()), places_of(sizes.max()) + 1, 0) if len(sizes) else 0
    return lambda value: fixed(value, places) if math.isfinite(value) else number(value)


def numbers(values: Iterable[float], places: int | None = None) -> list[str]:
    values = list(values)
    return list(map(format_for(values, places), values))


def with_errors(means: Iterable[float], errors: Iterable[float]) -> list[str]:
    """Each mean with its standard error in brackets, of which at least one digit shows."""
    known = (float(error) if math.isfinite(error) else math.nan for error in errors)
    pairs = list(zip(map(float, means), known, strict=True))
    noisy = [(mean, error) for mean, error in pairs if error > 1e-12 * abs(mean)]
    sizes = _sizes(max(abs(mean), error if error > 0 else 0) for mean, error in pairs)
    spreads = [error for _, error in noisy] or _sizes(sizes / 10).tolist() or [10.0]
    places = max(places_of(min(spreads)) - 1, places_of(max(spreads)), 0)
    is_small = places > _MOST_PLACES and sizes.min(initial=1) < _LEAST_DECIMAL
    is_scientific = bool(is_small or sizes.max(initial=0) >= 1e6)
    places = min(places, _MOST_PLACES + 3)  # As many digits as a power of ten would keep.
    if is_scientific:
        least = min((_over(e, _power_of(max(abs(m), e))) for m, e in noisy), default=1.0)
        places = min(max(places_of(least) - 1, 2), _MOST_PLACES)

    def text(mean: float, error: float) -> str:
        if not math.isfinite(mean):
            return number(mean)
        is_known = error >= 0
        power = _power_of(max(abs(mean), error if is_known else 0)) if is_scientific else 0
        spread = fixed(_over(error, power), places) if is_known else ABSENT
        both = f"{fixed(_over(mean, power), places)} ({spread})"
        return f"{both}×10{superscript(power)}" if is_scientific else both

    return [text(*pair) for pair in pairs]


def _sizes(values: Iterable[float]) -> np.ndarray:
    sizes = np.abs(np.array(list(values), float))
    return sizes[np.isfinite(sizes) & (sizes > 0)]


def _power_of(value: float) -> int:
    return int(f"{value:.2e}".partition("e")[2] or 0)


def _over(value: float, power: int) -> float:
    """The value over a power of ten, which itself may be too small or large for a float."""
    return float(Decimal(value).scaleb(-power))


def _scientific(value: float) -> str:
    if not value or not math.isfinite(value):
        return number(value)
    return f"{fixed(_over(value, _power_of(value)), 2)}×10{superscript(_power_of(value))}"
