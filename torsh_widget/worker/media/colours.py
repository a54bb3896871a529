"""How a picture's values become bytes. One name keeps one reading, or is told that it did not."""

import colorsys
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..values.media import Context, Refusal
from .snapshots import Array

ValueRange = tuple[float, float]

_OVERSHOOT = 0.1  # of a range's upper end
_MOST_LABELS = 32  # as bytes, such values would be all but black
_IGNORED_LABELS = (-1, -100)  # as losses take them
_VALUES_AT_ONCE = 1 << 20
_NOT_FINITE = (255, 0, 255, 255)
_REMEDY = "State the range, as in tw.Image(x, value_range=(-1, 1))"
_GOLDEN = (math.sqrt(5) - 1) / 2  # hues that are this far apart never come close again soon
_PALETTE = np.array(
    [
        (0, 0, 0),
        (255, 255, 255),
        *(
            [round(255 * part) for part in colorsys.hsv_to_rgb(label * _GOLDEN % 1, 0.7, 1 - label % 2 * 0.3)]
            for label in range(2, _MOST_LABELS)
        ),
        (96, 96, 96),  # for an ignored one
    ],
    np.uint8,
)


class _Values(NamedTuple):
    """What decides the reading of some batches. The ends are those of the finite values."""

    low: float
    high: float
    are_labels: bool
    not_finite: int  # pixels


class _Reading(NamedTuple):
    words: str
    ends: ValueRange | None = None

    def fits(self, values: _Values) -> bool:
        if self.ends is None:
            return self != _LABELS or values.are_labels
        low, high = self.ends
        # Small values on both sides of 0 are no overshoot, and would come out black.
        least = low * (1 + _OVERSHOOT) if low else -_OVERSHOOT * max(values.high, 0)
        return least <= values.low and values.high <= high * (1 + _OVERSHOOT)


_UNIT, _SIGNED = _Reading("0 to 1", (0, 1)), _Reading("-1 to 1", (-1, 1))
_BYTES, _WORDS = _Reading("0 to 255", (0, 255)), _Reading("0 to 65,535", (0, 65535))
_LABELS, _STRETCHED = _Reading("the labels of a mask"), _Reading("from its lowest value to its highest")


def checked_range(stated: object) -> ValueRange:
    try:
        low, high = map(float, stated)  # type: ignore[call-overload]
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise Refusal(f"value_range={stated!r:.60} is not a lower and a higher number, as (-1, 1) is")
    return low, high


def as_bytes(
    batches: Sequence[Array], stated: ValueRange | None, context: Context
) -> tuple[list[Array], list[str]]:
    """Each of N × H × W × C as bytes, and the remarks on that. Those of one type share their reading."""
    done, remarks = list(batches), list[str]()
    groups: dict[str, list[int]] = {}
    for index, batch in enumerate(batches):
        groups.setdefault("float" if batch.dtype.kind == "f" else batch.dtype.name, []).append(index)
    for dtype, indices in groups.items():
        values = _measured([batches[index] for index in indices])
        if stated is not None:
            reading = _Reading(f"{stated[0]:g} to {stated[1]:g}", stated)
        elif dtype == "bool":
            reading = _UNIT
        elif dtype == "uint8":
            reading = _BYTES
            _check_for_mask(values, context)
        else:
            reading = _chosen(values, dtype, context)
        remarks += _remarks(values, reading, dtype)
        for index in indices:
            done[index] = _mapped(batches[index], reading, values)
    return done, list(dict.fromkeys(remarks))


def _measured(batches: Sequence[Array]) -> _Values:
    low, high, are_labels, not_finite = math.inf, -math.inf, True, 0
    for batch in batches:
        values = batch
        if batch.dtype.kind == "f" and not (is_finite := np.isfinite(batch)).all():
            values, not_finite = batch[is_finite], not_finite + int((~is_finite.all(axis=-1)).sum())
        if values.size:
            low, high = min(low, float(values.min())), max(high, float(values.max()))
            are_labels = are_labels and batch.shape[-1] == 1 and high < _MOST_LABELS and _are_labels(values)
    return _Values(low, high, are_labels, not_finite) if low <= high else _Values(0, 0, False, not_finite)


def _are_labels(values: Array) -> bool:
    return values.dtype.kind != "f" and bool(np.isin(values[values < 0], _IGNORED_LABELS).all())


def _check_for_mask(values: _Values, context: Context) -> None:
    """Bytes have one meaning. A dark picture among bright ones is no mask."""
    if values.are_labels and values.low < values.high and not context.memory.get("has bright bytes"):
        context.warn(
            "range",
            f"has bytes from {values.low:g} to {values.high:g}, which are all but black. If it is a mask, "
            f"pass it as int64 for colours, or state value_range=(0, {values.high:g})",
        )
    context.memory["has bright bytes"] = context.memory.get("has bright bytes") or not values.are_labels


def _own_reading(values: _Values, dtype: str) -> tuple[_Reading, bool]:
    """The likeliest reading of these values by themselves, and whether it is in doubt."""
    if _UNIT.fits(values):
        return _LABELS if values.are_labels else _UNIT, False
    if dtype == "float" and _SIGNED.fits(values):
        return _SIGNED, values.low > -0.5 and values.high > 0.5  # or 0 to 1, and far overshot
    if values.are_labels:
        return _LABELS, False
    if dtype == "uint16":
        return (_WORDS, False) if values.high > 255 else (_BYTES, True)
    if dtype == "float" and _BYTES.fits(values) and values.high >= _MOST_LABELS:
        return _BYTES, False
    if dtype != "float" and 0 <= values.low <= values.high <= 255:
        return _BYTES, False
    return _STRETCHED, True


def _chosen(values: _Values, dtype: str, context: Context) -> _Reading:
    earlier: _Reading | None = context.memory.get(dtype)
    if values.low == values.high == 0:  # every reading fits, so it settles nothing
        return earlier if earlier is not None and earlier.ends else _UNIT if dtype == "float" else _BYTES
    own, is_in_doubt = _own_reading(values, dtype)
    has = f"has values from {values.low:.4g} to {values.high:.4g}"
    if earlier is None and is_in_doubt:
        hint = ", or undo its normalisation" if own == _STRETCHED else ""
        context.warn("range", f"{has}, which fit no one range, and is drawn as {own.words}. {_REMEDY}{hint}")
    if earlier is None or earlier == own:
        chosen = own
    elif earlier.fits(values) and not (earlier in (_BYTES, _WORDS) and own in (_UNIT, _LABELS)):
        chosen = earlier
        doubt = f"{has}, which look like {own.words}, and is drawn as {earlier.words} like those before it"
        context.warn("range", f"{doubt}. {_REMEDY}")
    else:
        chosen = own
        context.warn(
            "another range",
            f"{has}, so it is now drawn as {own.words}. Its earlier pictures were drawn as {earlier.words}, "
            f"and do not compare with it. {_REMEDY}",
        )
    context.memory[dtype] = chosen
    return chosen


def _remarks(values: _Values, reading: _Reading, dtype: str) -> list[str]:
    has, remarks = f"Values from {values.low:.4g} to {values.high:.4g}", []
    is_plain = reading == (_UNIT if dtype in ("float", "bool") else _BYTES)
    if reading == _LABELS:
        remarks.append(f"{has} are drawn as labels: 0 is black, 1 white, and each other has its own colour.")
    elif reading.ends is None:
        remarks.append(f"{has} are stretched from black to white.")
    elif values.low < reading.ends[0] or values.high > reading.ends[1]:
        remarks.append(f"{has} are clipped to {reading.words}, which is drawn from black to white.")
    elif not is_plain or (reading == _BYTES and values.are_labels and values.low < values.high):
        remarks.append(f"{has} are drawn on a scale of {reading.words}, from black to white.")
    if values.not_finite:
        remarks.append(f"Pixels that are NaN or infinite are magenta: {values.not_finite:,}.")
    return remarks


def _mapped(batch: Array, reading: _Reading, values: _Values) -> Array:
    if batch.dtype == np.uint8 and reading == _BYTES:
        return batch
    if reading == _LABELS:
        return np.asarray(_PALETTE[np.maximum(batch[..., 0].astype(np.int8), -1)])
    pixels = _scaled(batch, *(reading.ends or (values.low, values.high)))
    if values.not_finite:
        is_bad = ~np.isfinite(batch).all(axis=-1)
        pixels = pixels.repeat(3, axis=-1) if pixels.shape[-1] == 1 else pixels
        pixels[is_bad] = _NOT_FINITE[: pixels.shape[-1]]
    return pixels


def _scaled(batch: Array, low: float, high: float) -> Array:
    pixels = np.full(batch.shape, 128, np.uint8)
    if low == high:
        return pixels
    rows = max(_VALUES_AT_ONCE // batch[:, 0].size, 1)
    # Some rows at a time, to hold little memory. In halves, so that the widest range does not overflow.
    for start in range(0, batch.shape[1], rows):
        shares = (
            np.nan_to_num(batch[:, start : start + rows].astype(np.float64), copy=False).clip(low, high) / 2
        )
        shares -= low / 2
        shares /= high / 2 - low / 2
        shares *= 255
        pixels[:, start : start + rows] = np.rint(shares, out=shares)
    return pixels
