"""How a picture's values become bytes. One name keeps one reading, or is told that it did not."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..values.media import Context, Refusal
from . import masks
from .snapshots import Array

ValueRange = tuple[float, float] | Literal["labels"]

_OVERSHOOT = 0.1  # of a range's upper end
_DARK = 1 / 8  # of a range, below which values are all but black
_MOSTLY = 99  # per cent
_VALUES_AT_ONCE = 1 << 20
_NOT_FINITE = (255, 0, 255, 255)
_MASK_REMEDY = 'If it is a mask, pass value_range="labels"'


class _Values(NamedTuple):
    """What decides the reading of some batches. The ends are those of the finite values."""

    low: float
    high: float
    are_labels: bool
    highest_label: int | None  # None if they cannot be labels
    not_finite: int  # pixels

    @property
    def may_be_labels(self) -> bool:
        return self.highest_label is not None


class _Reading(NamedTuple):
    words: str
    ends: tuple[float, float] | None = None

    def fits(self, values: _Values) -> bool:
        if self.ends is None:
            return self != _LABELS or values.may_be_labels
        low, high = self.ends
        # Small values on both sides of 0 are no overshoot, and would come out black.
        least = low * (1 + _OVERSHOOT) if low else -_OVERSHOOT * max(values.high, 0)
        return least <= values.low and values.high <= high * (1 + _OVERSHOOT)


_UNIT, _SIGNED = _Reading("0 to 1", (0, 1)), _Reading("-1 to 1", (-1, 1))
_BYTES, _WORDS = _Reading("0 to 255", (0, 255)), _Reading("0 to 65,535", (0, 65535))
_LABELS, _STRETCHED = _Reading("the labels of a mask"), _Reading("from its lowest value to its highest")


def checked_range(stated: object) -> ValueRange:
    if isinstance(stated, str) and stated == "labels":
        return "labels"
    try:
        low, high = map(float, stated)  # type: ignore[call-overload]
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise Refusal(
            f'value_range={stated!r:.60} is neither a lower and a higher number, as (-1, 1) is, nor "labels"'
        )
    return low, high


def as_bytes(
    batches: Sequence[Array], stated: ValueRange | None, context: Context
) -> tuple[list[Array], list[str]]:
    """Each of N × H × W × C as bytes, and the remarks on that. Those of one sort share their reading."""
    done, remarks = list(batches), list[str]()
    for sort, indices in _by_sort(batches).items():
        members, dtype = [batches[index] for index in indices], sort.split()[0]
        values = _measured(members)
        if stated == "labels":
            reading = _stated_labels(members, values)
        elif stated is not None:
            reading = _Reading(f"{stated[0]:g} to {stated[1]:g}", stated)
        elif dtype in ("bool", "uint8"):
            reading = _UNIT if dtype == "bool" else _BYTES
        else:
            is_anew = context.is_resumed and sort not in context.memory
            reading = _chosen(values, sort, context)
            if is_anew and not _is_plain(reading, dtype):
                remarks.append("The range was chosen anew after a restart, so earlier pictures may differ.")
            _check_members(members, reading, dtype, context)
        remarks += _remarks(values, reading, dtype)
        if stated is None and dtype != "bool":
            remarks += _check_darkness(members, reading, sort, context)
        for index in indices:
            done[index] = _mapped(batches[index], reading, values)
    return done, list(dict.fromkeys(remarks))


def _by_sort(batches: Sequence[Array]) -> dict[str, list[int]]:
    """A sort begins with its type. A mask or a map beside a picture has a range of its own."""
    has_colour = any(batch.shape[-1] > 1 for batch in batches)
    sorts: dict[str, list[int]] = {}
    for index, batch in enumerate(batches):
        sort = "float" if batch.dtype.kind == "f" else batch.dtype.name
        if len(batches) > 1 and batch.shape[-1] == 1:
            if sort == "float" and ((batch == 0) | (batch == 1)).all():
                sort = "bool"
            elif has_colour:
                sort += " beside colour"
        sorts.setdefault(sort, []).append(index)
    for sort, indices in list(sorts.items()):
        found = [index for index in indices if len(indices) > 1 and masks.is_mask(batches[index])]
        greys = [index for index in indices if index not in found]
        if found and greys and not sort.startswith("uint8"):
            sorts[sort], sorts[f"{sort} masks"] = greys, found
    return sorts


def _measured(batches: Sequence[Array]) -> _Values:
    low, high, not_finite = math.inf, -math.inf, 0
    for batch in batches:
        values = batch
        if batch.dtype.kind == "f" and not (is_finite := np.isfinite(batch)).all():
            values, not_finite = batch[is_finite], not_finite + int((~is_finite.all(axis=-1)).sum())
        if values.size:
            low, high = min(low, float(values.min())), max(high, float(values.max()))
    if low > high:
        return _Values(0, 0, False, None, not_finite)
    labels = [masks.highest_label(batch) if batch.shape[-1] == 1 else None for batch in batches]
    highest = None if None in labels else max(label or 0 for label in labels)
    return _Values(low, high, all(map(masks.is_mask, batches)), highest, not_finite)


def _stated_labels(batches: Sequence[Array], values: _Values) -> _Reading:
    if any(batch.shape[-1] > 1 for batch in batches):
        raise Refusal("labels have one channel, and it has several. For a batch of masks, pass layout='NHW'")
    if values.not_finite or any(batch.dtype.kind == "f" and (batch % 1).any() for batch in batches):
        raise Refusal("labels are whole numbers, and it has others. Pass the argmax of the classes")
    return _LABELS


def _remedy(reading: _Reading, values: _Values) -> str:
    if reading == _LABELS:
        return 'State value_range="labels" for a mask, or else the values of black and white'
    low, high = reading.ends or (values.low, values.high)
    remedy = f"State the range, as in tw.Image(x, value_range=({low:.4g}, {high:.5g}))"
    return f"{remedy}. {_MASK_REMEDY}" if values.may_be_labels else remedy


def _check_members(batches: Sequence[Array], reading: _Reading, dtype: str, context: Context) -> None:
    if len(batches) == 1 or reading.ends is None:
        return
    found = (_measured([batch]) for batch in batches)
    own = {_own_reading(values, dtype)[0] for values in found if values.low < values.high}
    if len(own) > 1:
        context.warn(
            "members",
            f"has pictures that look like {' and like '.join(sorted(one.words for one in own))}, and all "
            f"are drawn as {reading.words}. State value_range= if they share one, or else log them apart",
        )


def _check_darkness(batches: Sequence[Array], reading: _Reading, sort: str, context: Context) -> list[str]:
    """Black itself does not count, as a background is no fault. Nor is a dark picture among bright ones."""
    if reading.ends is None or reading.ends[0] != 0:
        return []
    white, stride = reading.ends[1], sum(batch.size for batch in batches) // _VALUES_AT_ONCE | 1
    shades = np.concatenate([batch[..., :3].flat[::stride] for batch in batches]).astype(np.float64)
    if not (shades := shades[np.isfinite(shades) & (shades > 0)]).size:
        return []
    may_be_mask = reading == _BYTES and all(batch.shape[-1] == 1 for batch in batches)
    is_mask = may_be_mask and not (shades % 1).any() and masks.has_few_labels(shades.astype(np.int64))
    most = float(shades[shades != 255].max() if is_mask else np.percentile(shades, _MOSTLY, method="higher"))
    if not is_mask and most >= _DARK * white:
        context.memory[f"has bright {sort}"] = True
        return []
    doubt = f"all but black: most values are at most {most:.3g}, on a scale of {reading.words}"
    if not context.memory.get(f"has bright {sort}"):
        remedy = f"To see them, state value_range=(0, {most:.3g})"
        context.warn("dark", f"is {doubt}. {remedy}. {_MASK_REMEDY}" if is_mask else f"is {doubt}. {remedy}")
    return [f"It is {doubt}."]


def _is_plain(reading: _Reading, dtype: str) -> bool:
    return reading == (_UNIT if dtype in ("float", "bool") else _BYTES)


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
    if dtype == "float" and _BYTES.fits(values) and values.high >= _DARK * 256:
        return _BYTES, False
    if dtype != "float" and 0 <= values.low <= values.high <= 255:
        return _BYTES, False
    return _STRETCHED, True


def _chosen(values: _Values, sort: str, context: Context) -> _Reading:
    dtype = sort.split()[0]
    earlier: _Reading | None = context.memory.get(sort)
    if values.low == values.high == 0:  # every reading fits, so it settles nothing
        return earlier if earlier is not None and earlier.ends else _UNIT if dtype == "float" else _BYTES
    own, is_in_doubt = _own_reading(values, dtype)
    if earlier == _LABELS and values.highest_label == 0:  # only background and ignored pixels
        return _LABELS
    has, remedy = f"has values from {values.low:.4g} to {values.high:.4g}", _remedy(own, values)
    if earlier is None and is_in_doubt:
        hint = ", or undo its normalisation" if own == _STRETCHED and not values.may_be_labels else ""
        context.warn("range", f"{has}, which fit no one range, and is drawn as {own.words}. {remedy}{hint}")
    if earlier is None or earlier == own:
        chosen = own
    elif earlier.fits(values) and not (earlier in (_BYTES, _WORDS) and own in (_UNIT, _LABELS)):
        chosen = earlier
        doubt = f"{has}, which look like {own.words}, and is drawn as {earlier.words} like those before it"
        context.warn("range", f"{doubt}. {remedy}")
    else:
        chosen = own
        context.warn(
            "another range",
            f"{has}, so it is now drawn as {own.words}. Its earlier pictures were drawn as {earlier.words}, "
            f"and do not compare with it. {remedy}",
        )
    context.memory[sort] = chosen
    return chosen


def _remarks(values: _Values, reading: _Reading, dtype: str) -> list[str]:
    has, remarks = f"Values from {values.low:.4g} to {values.high:.4g}", []
    if reading == _LABELS:
        remarks.append(f"{has} are drawn as labels: {masks.LEGEND}.")
    elif reading.ends is None:
        remarks.append(f"{has} are stretched from black to white.")
    elif values.low < reading.ends[0] or values.high > reading.ends[1]:
        remarks.append(f"{has} are clipped to {reading.words}, which is drawn from black to white.")
    elif not _is_plain(reading, dtype):
        remarks.append(f"{has} are drawn on a scale of {reading.words}, from black to white.")
    if values.not_finite:
        remarks.append(f"Pixels that are NaN or infinite are magenta: {values.not_finite:,}.")
    return remarks


def _mapped(batch: Array, reading: _Reading, values: _Values) -> Array:
    if batch.dtype == np.uint8 and reading == _BYTES:
        return batch
    if reading == _LABELS:
        return masks.coloured(batch)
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
