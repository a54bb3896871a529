"""Chunks of rows, which can leave memory when a journal holds them too."""

from collections import OrderedDict

from ..errors import TorshWidgetError
from .extents import Extent
from .rows import Rows

CACHE_BYTES = 128 << 20


class Chunk:
    """Rows with their bounds, which stay known when the rows are evicted."""

    __slots__ = ("checksum", "extent", "is_dense", "is_ordered", "max_step", "min_step", "rows")

    def __init__(self, rows: Rows) -> None:
        steps = rows.steps
        self.rows: Rows | None = rows
        self.extent: Extent | None = None
        self.checksum: int | None = None  # taken at the first eviction, which a small run never has
        self.is_ordered = bool((steps[1:] > steps[:-1]).all())
        ends = (steps[0], steps[-1]) if self.is_ordered else (steps.min(), steps.max())
        self.min_step, self.max_step = map(int, ends)
        self.is_dense = self.is_ordered and self.max_step - self.min_step + 1 == len(steps)


class Cache:
    """Keeps the evictable chunks that were used last."""

    def __init__(self) -> None:
        self._sizes: OrderedDict[Chunk, int] = OrderedDict()
        self._bytes = 0

    def rows(self, chunk: Chunk) -> Rows:
        """Raises `TorshWidgetError` if the journal no longer has them."""
        rows = chunk.rows
        if rows is None:
            assert chunk.extent is not None
            assert chunk.checksum is not None
            rows, chunk.extent = _read_back(chunk.extent, chunk.checksum)
            chunk.rows = rows
        if chunk in self._sizes:
            self._sizes.move_to_end(chunk)
        elif chunk.extent is not None:
            self._sizes[chunk] = rows.nbytes
            self._bytes += rows.nbytes
            while self._bytes > CACHE_BYTES and self._sizes:
                oldest, size = self._sizes.popitem(last=False)
                self._bytes -= size
                _evict(oldest)
        return rows


def _evict(chunk: Chunk) -> None:
    if chunk.checksum is None and chunk.rows is not None and chunk.extent is not None:
        checksum = chunk.rows.checksum()
        try:
            if not chunk.extent.is_certain:
                _read_back(chunk.extent, checksum)
        except TorshWidgetError:
            chunk.extent = None  # the only copy stays
            return
        chunk.checksum = checksum
    chunk.rows = None


def _read_back(extent: Extent, checksum: int) -> tuple[Rows, Extent]:
    """The rows' own checksum stands in for those of their frames, and also catches other valid frames."""
    cause = "has changed since it was first read"
    try:
        with extent.path.open("rb") as file:
            rows, quickest = extent.read(file)
        if rows.checksum() == checksum:
            return rows, quickest
    except OSError as error:
        cause = f"cannot be read any more: {error.strerror or error}"
    except ValueError:  # the bytes there are no longer rows
        pass
    raise TorshWidgetError(
        f"The journal {extent.path} {cause}. This run is too large to keep in memory, so these steps "
        "were to come from there. Put the file back, or open the run again."
    )
