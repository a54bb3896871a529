"""Finding and grouping frames that each hold a whole body, as in a journal of format 1."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ...errors import FormatError
from ...protocol.frames import HEADER_BYTES, MAGIC, VERSION
from .arrays import (
    CRC_BYTES,
    FEWEST_ALIKE,
    FEWEST_FRAMES,
    Bytes,
    FrameRun,
    Indices,
    are_sound,
    groups_of,
    leading,
    rows_at,
)
from .layouts import Alike, Layout

_HEADER = np.dtype(
    [
        *((name, "<u4") for name in ("magic", "version", "length")),
        *((name, "<u8") for name in ("stream", "number")),
        *((name, "<i8") for name in ("min_step", "max_step")),
        *((name, "<u4") for name in ("body_crc", "header_crc")),
    ]
)
_MOST_LAYOUTS = 8  # that are tried for frames of one length
_MOST_MEAN_BYTES = 4096
_MOST_MEAN_STEPS = 4  # fuller frames are quick as they are


def whole_frames(data: bytes, start: int) -> tuple[FrameRun, Iterator[Alike]] | None:
    """The frames from `start` on, as far as they follow each other. None unless they are many and small."""
    whole = np.frombuffer(data, np.uint8)
    starts = start + np.flatnonzero(whole[start : max(len(data) - HEADER_BYTES, 0)] == MAGIC[0])
    for offset in range(1, len(MAGIC)):
        starts = starts[whole[starts + offset] == MAGIC[offset]]
    if len(starts) < FEWEST_FRAMES:
        return None
    rows = rows_at(whole, starts, HEADER_BYTES)
    headers = rows.view(_HEADER)[:, 0]
    stops = starts + HEADER_BYTES + headers["length"]
    count = leading(
        (starts == np.append(start, stops[:-1]))
        & (stops + CRC_BYTES <= len(data))  # `_payloads` needs that room
        & (headers["version"] == VERSION)
        & (headers["stream"] == headers["stream"][0])
        & (headers["number"] - headers["number"][0] == np.arange(len(starts), dtype=np.uint64))
    )
    if count < FEWEST_FRAMES or not (_are_small(headers := headers[:count]) and are_sound(rows[:count])):
        return None
    return FrameRun(int(headers["number"][0]), starts[:count], stops[:count]), _alike(whole, starts, headers)


def _are_small(headers: NDArray[np.void]) -> bool:
    steps = np.clip(headers["max_step"] - headers["min_step"] + 1, 0, 1 << 16)
    return bool(headers["length"].mean() <= _MOST_MEAN_BYTES and steps.mean() <= _MOST_MEAN_STEPS)


def _alike(data: Bytes, starts: Indices, headers: NDArray[np.void]) -> Iterator[Alike]:
    by_length = groups_of(headers["length"])
    if len(by_length) > len(headers) // (2 * FEWEST_ALIKE):
        return
    for which in by_length:
        payloads = _payloads(
            data, starts[which], int(headers["length"][which[0]]), headers["body_crc"][which]
        )
        for _ in range(_MOST_LAYOUTS):
            if len(which) < FEWEST_ALIKE:
                break
            layout = Layout(payloads[len(which) // 2].tobytes())
            if (fits := layout.fits(payloads)).all():
                yield Alike(layout, which, payloads)
                break
            if fits.sum() < FEWEST_ALIKE:
                break
            yield Alike(layout, which[fits], payloads[fits])
            which, payloads = which[~fits], payloads[~fits]


def _payloads(data: Bytes, starts: Indices, length: int, checksums: NDArray[np.uint32]) -> Bytes:
    """A row for each of these frames, which are equally long."""
    rows = rows_at(data, starts + HEADER_BYTES, length + CRC_BYTES)
    rows[:, length:] = checksums.view(np.uint8).reshape(-1, CRC_BYTES)
    if not are_sound(rows):
        raise FormatError("A frame is damaged")
    return rows[:, :length]
