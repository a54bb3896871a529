"""Reading the pictures, texts and histograms of event files when they are looked at."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import FormatError
from ...history.media_entry import MediaEntry
from ...protocol.limits import MAX_ITEM_BYTES, MAX_TABLE_CELLS
from ...protocol.media import Cell, HistogramContent, ImageContent, MediaContent, TableContent, TextContent
from ..media_content import open_picture
from ..media_source import Unavailable
from . import event_histograms as histograms
from .event_index import CHECKSUMS, PICTURES_FROM
from .event_records import TensorBoard, changed, record_at
from .trainer_folder import SETTINGS_TAGS, without_secrets

_BYTES_A_FILE = 1 << 38


class EventMedia:
    """The `MediaSource` of a log. Its files are laid end to end, so that one offset tells the file too."""

    def __init__(self) -> None:
        self._paths: list[Path] = []
        self._addresses: dict[Path, int] = {}

    @cached_property
    def _library(self) -> TensorBoard:
        return TensorBoard()

    def address_of(self, path: Path) -> int:
        if path not in self._addresses:
            self._addresses[path] = len(self._paths) * _BYTES_A_FILE
            self._paths.append(path)
        return self._addresses[path]

    def fetch(self, entries: Sequence[MediaEntry]) -> list[MediaContent | Unavailable]:
        values_at = lru_cache(maxsize=1)(self._values_at)  # neighbours often share a record
        contents: list[MediaContent | Unavailable] = []
        for entry in entries:
            number, offset = divmod(entry.offset, _BYTES_A_FILE)
            path = self._paths[number]
            try:
                if entry.size > MAX_ITEM_BYTES:
                    raise FormatError(f"It has {entry.size:,} bytes, and the limit is {MAX_ITEM_BYTES:,}.")
                contents.append(self._content(entry, path, *values_at(path, offset)))
            except FileNotFoundError:
                contents.append(Unavailable(f"{path} has been moved or deleted since it was read."))
            except OSError as error:
                contents.append(Unavailable(f"Cannot read {path}: {error.strerror}.", may_come=True))
            except FormatError as error:
                contents.append(Unavailable(str(error)))
            except (ValueError, TypeError, KeyError) as error:
                contents.append(Unavailable(f"The {entry.kind} in {path.name} is malformed: {error}."))
        return contents

    def _values_at(self, path: Path, offset: int) -> tuple[Any, int]:
        record, checksum = record_at(path, offset, self._library)
        try:
            return self._library.parse(record).summary.value, checksum
        except self._library.malformed:
            raise changed(path) from None

    def _content(self, entry: MediaEntry, path: Path, values: Any, checksum: int) -> MediaContent:
        """The checksum of another record gives a part that the record does not have."""
        if not values:
            raise changed(path)
        item, place = divmod((entry.checksum - checksum) % CHECKSUMS, len(values))
        value = values[place]
        texts = value.tensor.string_val
        if item >= max(len(texts) - (PICTURES_FROM if entry.kind == "image" else 0), 1):
            raise changed(path)
        if entry.kind == "histogram":
            return self._histogram(value)
        if entry.kind == "image":
            data = texts[PICTURES_FROM + item] if texts else value.image.encoded_image_string
            open_picture(data)
            return ImageContent(data)
        if entry.kind == "table":
            return _table(value.tensor)
        return TextContent(_text(without_secrets(texts[item]) if value.tag in SETTINGS_TAGS else texts[item]))

    def _histogram(self, value: Any) -> HistogramContent:
        if value.HasField("histo"):
            return histograms.from_limits(value.histo)
        shape = _shape(value.tensor)
        if len(shape) != 2 or shape[1] != 3:
            raise ValueError(f"its shape is {shape}, and not (buckets, 3)")
        histograms.check_bins(shape[0])
        if not shape[0]:
            return HistogramContent([], [])
        return histograms.from_rows(self._library.as_array(value.tensor).astype(np.float64))


def _shape(tensor: Any) -> tuple[int, ...]:
    return tuple(dim.size for dim in tensor.tensor_shape.dim)


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _table(tensor: Any) -> TableContent:
    """The last dimension gives the columns, and all others the rows."""
    shape, texts = _shape(tensor), tensor.string_val
    if len(texts) > MAX_TABLE_CELLS:
        raise FormatError(f"The table has more than the limit of {MAX_TABLE_CELLS:,} cells.")
    if math.prod(shape) != len(texts) or min(shape) < 1:
        raise ValueError(f"its shape is {shape}, but it has {len(texts):,} cells")
    cells: list[Cell] = list(map(_text, texts))
    columns = range(shape[-1])
    return TableContent(list(map(str, columns)), [cells[column :: len(columns)] for column in columns])
