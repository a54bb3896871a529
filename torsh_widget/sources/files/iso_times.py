"""Columns of times that are written as ISO 8601."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timezone
from typing import Any

import numpy as np

from ...protocol.limits import LATEST_TIME
from .reader import Floats

_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_ISO_FORM = re.compile(rb"0000-00-00[T ]00:00:00(?:\.0+)?(?P<zone>Z|[+-]00:00)?")
_END_OF_TIME = re.compile(r"(?<=\d\d:\d\d)(?:[.,](\d+))?(?:Z|([+-]\d\d):?(\d\d)?)?$")


def iso_seconds(text: str) -> float:
    """Unix time. A time without a zone is in UTC. Raises ValueError if the text is no time."""
    moment = datetime.fromisoformat(_END_OF_TIME.sub(_as_python_writes, text, count=1))
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def _as_python_writes(end: re.Match[str]) -> str:
    """Python 3.10 reads no other fraction or zone."""
    fraction, hours, minutes = end.groups()
    return (f".{fraction:0<6.6}" if fraction else "") + (f"{hours}:{minutes or '00'}" if hours else "")


def are_iso_times(texts: Sequence[str]) -> bool:
    """A column has few forms, so only those are matched."""
    forms = "\n".join(texts).encode(errors="replace").translate(_DIGITS_AS_ZEROS).split(b"\n")
    return len(forms) == len(texts) and all(map(_ISO_FORM.fullmatch, set(forms)))


class IsoTimes(Mapping[int, str]):
    """A column with a time in every row. Its text is seldom needed, so it becomes strings only on demand."""

    def __init__(self, text: bytes, seconds: Floats) -> None:
        self.seconds = seconds
        self._text = text
        self._width = len(text) // len(seconds)

    @classmethod
    def of(cls, cells: Any) -> "IsoTimes | None":
        """From Arrow's strings. None unless all have one form, and are times that a log can have."""
        import pyarrow as pa

        if cells.null_count:
            return None
        form = cells[0].as_py().encode().translate(_DIGITS_AS_ZEROS)
        if (match := _ISO_FORM.fullmatch(form)) is None:
            return None
        text = cells.buffers()[2].to_pybytes()
        if text.translate(_DIGITS_AS_ZEROS) != form * len(cells):
            return None
        try:
            moments = cells.cast(pa.timestamp("us", "UTC" if match["zone"] else None))
        except pa.ArrowInvalid:
            return None
        seconds = np.frombuffer(moments.buffers()[1], np.int64, len(cells)) / 1e6
        return cls(text, seconds) if seconds.min() > 0 and seconds.max() <= LATEST_TIME else None

    def __getitem__(self, row: int) -> str:
        if not 0 <= row < len(self.seconds):
            raise KeyError(row)
        return self._text[row * self._width : (row + 1) * self._width].decode()

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.seconds)
