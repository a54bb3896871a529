"""wandb's media types, with their own signatures."""

import os
from collections.abc import Iterator
from typing import Any

from ...worker.interface import library_of
from ...worker.media.histogram import Histogram as _Histogram
from ...worker.media.image import Image as _Image
from ...worker.media.table import Table as _Table
from ...worker.media.text import Text
from ..trackers.unserved import Unserved, guarded, warn_unserved
from ..trackers.wandb_rows import WandbType, is_pyplot


class Image(WandbType):
    """Takes whatever `tw.Image` does."""

    def __init__(
        self,
        data_or_path: Any,
        mode: str | None = None,
        caption: str | None = None,
        *more: Any,
        **options: Any,
    ) -> None:
        if options.get("boxes") or options.get("masks") or any(more[2:4]):
            warn_unserved("drawing boxes or masks", "the picture is recorded without them")
        picture = data_or_path.gcf() if is_pyplot(data_or_path) else data_or_path
        self._picture: _Image = picture._picture if isinstance(picture, Image) else _Image(picture, caption)

    def _item(self) -> _Image:
        return self._picture


class Histogram(WandbType):
    """Of values, or of the pair that `numpy.histogram` gives."""

    def __init__(self, sequence: Any = None, np_histogram: Any = None, num_bins: int = 64) -> None:
        is_counted = np_histogram is not None
        self._counts = _Histogram(*np_histogram[:2]) if is_counted else _Histogram(sequence, bins=num_bins)

    def _item(self) -> _Histogram:
        return self._counts


class Html(WandbType):
    """It is recorded and shown as text, and never rendered."""

    def __init__(self, data: Any, inject: bool = True, data_is_not_path: bool = False) -> None:
        self.html = _source_of(data, may_be_path=not data_is_not_path)

    def _item(self) -> Text | None:
        return None if self.html is None else Text(self.html)


@guarded
def _source_of(data: Any, *, may_be_path: bool) -> Any:
    if hasattr(data, "read"):
        if hasattr(data, "seek"):
            data.seek(0)
        return data.read()
    if may_be_path and str(data).endswith(".html") and os.path.isfile(data):
        with open(data, "rb") as file:
            return file.read().decode(errors="backslashreplace")
    return data


class Table(WandbType):
    """Rows may be added at any time. Each `log` records the table as it is then."""

    def __init__(
        self,
        columns: Any = None,
        data: Any = None,
        rows: Any = None,
        dataframe: Any = None,
        *more: Any,
        **options: Any,
    ) -> None:
        source: Any = next((one for one in (dataframe, data, rows) if one is not None), ())
        if "pandas" in library_of(source):
            columns, source = source.columns, source.itertuples(index=False, name=None)
        self.columns = ["Input", "Output", "Expected"] if columns is None else list(columns)
        self.data = [list(row) for row in source]

    def add_data(self, *data: Any) -> None:
        self.data.append(list(data))

    add_row = add_data

    def add_column(self, name: str, data: Any, optional: bool = False) -> None:
        cells = list(data)
        self.data += [[None] * len(self.columns) for _ in range(len(cells) - len(self.data))]
        self.columns.append(name)
        for row, cell in zip(self.data, cells, strict=False):
            row.append(cell)

    def add_computed_columns(self, fn: Any) -> None:
        computed = [fn(index, dict(zip(self.columns, row, strict=False))) for index, row in self.iterrows()]
        for name in dict.fromkeys(name for row in computed for name in row):
            self.add_column(name, [row.get(name) for row in computed])

    def get_column(self, name: str, convert_to: str | None = None) -> Any:
        import numpy as np

        cells = [row[self.columns.index(name)] for row in self.data]
        return np.array(cells) if convert_to == "numpy" else cells

    def get_dataframe(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self.data, columns=self.columns)

    def iterrows(self) -> Iterator[tuple[int, list[Any]]]:
        return enumerate(self.data)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return Unserved(f"wandb.Table.{name}")

    def _item(self) -> _Table:
        return _Table([[_cell(cell) for cell in row] for row in self.data], self.columns)


def _cell(cell: Any) -> Any:
    if isinstance(cell, Html):
        return cell.html
    return (
        cell._item() if isinstance(cell, Image | Histogram) else None if isinstance(cell, Unserved) else cell
    )
