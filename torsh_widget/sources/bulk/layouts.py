"""Payloads that differ only in their numbers, so that one of them tells where all keep theirs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...protocol.definitions import Template
from ...protocol.fields import SMALL, fields_of
from ...protocol.frames import decode_body
from .arrays import Bytes, Indices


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

    def holes_of(self, template: Template) -> Indices | None:
        """None if the template lets more vary than numbers do."""
        holes = np.flatnonzero(np.frombuffer(template.varies, np.uint8))
        return None if self._mask[holes].any() else holes


class Alike:
    """Frames of one layout. Each has a row of `data`: its payload, or else what fills the `holes`."""

    def __init__(self, layout: Layout, frames: Indices, data: Bytes, holes: Indices | None = None) -> None:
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
            return np.ascontiguousarray(self._data[:, start:stop]).view(dtype)
        first, last = self._holes.searchsorted([start, stop]).tolist()
        if first == last:
            return None
        own = self._holes[first:last] - start
        numbers = np.empty(len(self.frames), f"V{stop - start}")
        numbers[:] = self._layout.payload[start:stop].view(numbers.dtype)
        columns = numbers.view(np.uint8).reshape(len(numbers), -1)
        for run in np.split(np.arange(len(own)), np.flatnonzero(np.diff(own) > 1) + 1):
            # NumPy copies one wide item a row far faster than several bytes.
            item, at, source = f"V{len(run)}", own[run[0]], first + run[0]
            columns[:, at : at + len(run)].view(item)[:] = self._data[:, source : source + len(run)].view(
                item
            )
        return columns.view(dtype)

    def extremes(self) -> Indices:
        """The frames with each field's least and greatest number. If these are valid, all are."""
        rows = []
        for key, field in self._layout.fields.items():
            if field.dtype != "<f8" and (numbers := self.read(*key)) is not None:  # any value will do
                numbers = numbers.astype(numbers.dtype.newbyteorder("="))
                rows += [numbers.argmin() // numbers.shape[1], numbers.argmax() // numbers.shape[1]]
        return self.frames[np.array(rows, np.intp)]
