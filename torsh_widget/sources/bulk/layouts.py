"""Payloads that differ only in their numbers, so that one of them tells where all keep theirs."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...protocol.definitions import Template
from ...protocol.fields import SMALL, Key, fields_of
from ...protocol.frames import decode_body
from .arrays import Bytes, Indices

_HOLE = re.compile(rb"\xff+")


class _Hole(NamedTuple):
    in_field: int
    in_filling: int
    size: int


Holes = dict[Key, list[_Hole]]


class Layout:
    """Where one payload has the numbers of its heartbeat, its plan and its blocks."""

    def __init__(self, payload: bytes) -> None:
        """Raises `ValueError` or `FormatError` if it is malformed, or not encoded as a worker would."""
        self.body = decode_body(payload)
        # A number of one byte has no marker before it, so another byte there could mean anything.
        self.fields = {key: field for key, field in fields_of(payload).items() if field.dtype != SMALL}
        self.payload = np.frombuffer(payload, np.uint8)
        self._mask = np.full(len(payload), 0xFF, np.uint8)
        for start, stop, _ in self.fields.values():
            self._mask[start:stop] = 0
        self._fixed = self.payload & self._mask

    def fits(self, payloads: Bytes) -> NDArray[np.bool_]:
        differences = payloads & self._mask
        differences ^= self._fixed
        fits: NDArray[np.bool_] = differences.max(axis=1) == 0
        return fits

    def holes_of(self, template: Template) -> Holes | None:
        """By field. None if the template lets more vary than numbers do."""
        varies = np.frombuffer(template.varies, np.uint8)
        if (self._mask & varies).any():
            return None
        before = np.append(0, np.cumsum(varies > 0)).tolist()
        return {
            key: [
                _Hole(found.start() - start, before[found.start()], len(found[0]))
                for found in _HOLE.finditer(template.varies, start, stop)
            ]
            for key, (start, stop, _) in self.fields.items()
        }


class Alike:
    """Frames of one layout. Each has a row of `data`: its payload, or else what fills the `holes`."""

    def __init__(self, layout: Layout, frames: Indices, data: Bytes, holes: Holes | None = None) -> None:
        self.body, self.frames = layout.body, frames
        self._layout, self._data, self._holes = layout, data, holes

    def only(self, rows: Indices) -> "Alike":
        return Alike(self._layout, self.frames[rows], self._data[rows], self._holes)

    def read(self, *key: str | int) -> NDArray[Any] | None:
        """A row of numbers for each frame. None if they have the same as `body` there."""
        if (field := self._layout.fields.get(key)) is None:
            return None
        start, stop, dtype = field
        if self._holes is None:
            return _items(self._data, start, stop - start).copy().view(dtype)
        if not self._holes[key]:
            return None
        fixed = bytearray(self._layout.payload[start:stop]) * len(self.frames)
        numbers = np.frombuffer(fixed, np.uint8).reshape(len(self.frames), -1)
        for in_field, in_filling, size in self._holes[key]:
            _items(numbers, in_field, size)[:] = _items(self._data, in_filling, size)
        return numbers.view(dtype)

    def extremes(self) -> Indices:
        """The frames with each field's least and greatest number. If these are valid, all are."""
        rows = []
        for key, field in self._layout.fields.items():
            if field.dtype != "<f8" and (numbers := self.read(*key)) is not None:  # any value will do
                numbers = numbers.astype(numbers.dtype.newbyteorder("="))
                rows += [numbers.argmin() // numbers.shape[1], numbers.argmax() // numbers.shape[1]]
        return self.frames[np.array(rows, np.intp)]


def _items(rows: Bytes, start: int, size: int) -> NDArray[np.void]:
    """Some bytes of each row as one item, which NumPy copies far faster."""
    return rows[:, start : start + size].view(f"V{size}")
