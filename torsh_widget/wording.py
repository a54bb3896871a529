"""Numbers and names as people read them, shared by messages, the terminal and the widget."""

import math
from collections.abc import Iterable, Sequence

_DIGITS, _MOST_DIGITS = 3, 12
_NOISE = 1e-9  # of arithmetic, relative to the value


def number(value: float, digits: int = _DIGITS) -> str:
    """So many significant digits or the whole part, whichever says more.

    What falls short of 1 or of 100 is never rounded up to it, since that would read as a perfect score.
    """
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if value and not 1e-3 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    rounded = abs(float(f"{value:.{digits}g}"))
    if rounded in (1, 100) and abs(value) < rounded * (1 - _NOISE):
        return number(value, digits + 1)
    if not rounded:
        return "0"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(rounded)), 0)}f}"


def digits_to_tell_apart(values: Iterable[float]) -> int:
    """The fewest digits with which `number` writes different values differently."""
    different = set(values)
    most = len({number(value, _MOST_DIGITS) for value in different})
    enough = (d for d in range(_DIGITS, _MOST_DIGITS) if len({number(v, d) for v in different}) >= most)
    return next(enough, _MOST_DIGITS)


def settings(values: Sequence[object]) -> list[str]:
    """As they were typed. Numbers that were drawn or computed are rounded, and still differ."""
    long = {value for value in values if isinstance(value, float) and float(f"{value:.6g}") != value}
    digits = max(digits_to_tell_apart(value for value in values if isinstance(value, float)), 4)
    return [number(v, digits) if isinstance(v, float) and v in long else str(v) for v in values]


def percent(share: float) -> str:
    """A whole percentage. Only all is 100%, and only none is 0%."""
    text = f"{share:.0%}"
    if text == "100%" and share < 1 - _NOISE:
        return ">99%"
    return "<1%" if text == "0%" and share > _NOISE else text


def duration(seconds: float) -> str:
    if not seconds < 1e9:
        return f"{number(seconds)} s"
    if 0 < seconds < 1e-4:
        return f"{number(seconds * 1e6)} µs"
    if seconds < 0.9995:
        return f"{number(seconds * 1000)} ms" if seconds < 0.01 else f"{seconds * 1000:.0f} ms"
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, secs = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days} d {hours} h"
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {secs} s" if minutes else f"{secs} s"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def size(amount: int) -> str:
    for unit, factor in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if amount >= factor:
            return f"{number(amount / factor)} {unit}"
    return count(amount, "byte")


def joined(words: Sequence[str], last: str) -> str:
    """Such as "a, b and c", where `last` is "and"."""
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else words[0]


def rank_list(ranks: Iterable[int]) -> str:
    """'rank 3', or 'ranks 0–3, 7'."""
    spans: list[list[int]] = []
    for rank in sorted(set(ranks)):
        if spans and spans[-1][1] == rank - 1:
            spans[-1][1] = rank
        else:
            spans.append([rank, rank])
    text = ", ".join(str(first) if first == last else f"{first}–{last}" for first, last in spans)
    return f"rank {text}" if text.isdigit() else f"ranks {text}"


def well_formed(text: str) -> str:
    """Text with any half of a surrogate pair spelled out. JSON can hold one, but no frame can."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot drive a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
