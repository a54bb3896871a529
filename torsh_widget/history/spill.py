"""A temporary file for rows that no journal on this host has, such as those that came from a relay."""

import shutil
import tempfile
import weakref
from typing import IO, NamedTuple

from ..errors import TorshWidgetError
from .rows import Rows, rows_of

_SPARE_BYTES = 2 << 30  # the training may need this disk too


class Spilled(NamedTuple):
    start: int
    rows: int
    columns: int


class Spill:
    """The file has no name, and goes with this object or with the process."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._size = 0

    def write(self, rows: Rows) -> Spilled | None:
        """None if the disk has no room."""
        data = b"".join(array.data for array in rows)
        try:
            if shutil.disk_usage(tempfile.gettempdir()).free < _SPARE_BYTES:
                return None
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.seek(self._size)
            if self._file.write(data) != len(data):
                return None
        except OSError:
            return None
        start, self._size = self._size, self._size + len(data)
        return Spilled(start, *rows.values.shape)

    def read(self, place: Spilled) -> Rows:
        assert self._file is not None
        size = 8 * place.rows
        try:
            self._file.seek(place.start)
            return rows_of(*map(self._file.read, (size, size, size * place.columns)))
        except (OSError, ValueError) as error:
            raise TorshWidgetError(
                f"The temporary file with this run's older steps cannot be read: {error}. Open the run again."
            ) from None
