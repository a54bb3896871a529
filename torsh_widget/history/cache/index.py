"""What the cache's index holds of a history."""

from msgspec import Struct

from ..storage.chunks import Shape
from ..storage.layer_table import LayerKey
from ..storage.profile_table import SavedPlaces
from ..storage.rows import TableKey
from ..stream import SavedStream
from ..summary_store import SavedSummary


class SavedChunk(Struct, array_like=True, gc=False):
    shape: Shape
    file: str
    start: int
    checksum: int


class SavedTable(Struct, array_like=True):
    stream: int
    full_chunks: list[SavedChunk]
    open_chunk: tuple[Shape, bytes] | None  # it still grows, so no file of rows has it


class SavedHistory(Struct):
    streams: list[SavedStream]
    attempts: list[tuple[int, int]]  # a rank, and a stream that has rows for it
    tables: list[tuple[TableKey, SavedTable]]
    layer_tables: list[tuple[LayerKey, SavedTable]]
    profiles: list[tuple[SavedPlaces, SavedTable]]
    metrics: list[str]
    dropped: list[tuple[str, str, int, str]]
    restarts: list[tuple[int, int, bool]]  # how the attempts stood to each other for the summaries
    summaries: dict[str, SavedSummary]
