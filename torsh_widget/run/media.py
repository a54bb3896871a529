"""A run's texts, pictures, histograms and tables as a DataFrame."""

import time
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .. import wording
from ..history.media_entry import MediaEntry
from ..protocol.media import HistogramContent, ImageContent, MediaContent, TextContent
from ..sources.media_source import Unavailable
from .media_tables import frame_of
from .media_values import Bins, Picture
from .state import RunState

_MOST_CAUSES = 3
_PATIENCE = 3.0  # seconds in which nothing more of an awaited file arrives
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5


def fetch_patiently(state: RunState, entries: Sequence[MediaEntry]) -> list[MediaContent | Unavailable]:
    """An item reaches a relay after its frame, so this waits for as long as such items keep arriving."""
    contents, pause = state.fetch_media(entries), _FIRST_PAUSE
    progress, deadline = None, 0.0
    while awaited := {
        at: one.arrived
        for at, one in enumerate(contents)
        if isinstance(one, Unavailable) and one.arrived is not None
    }:
        if awaited != progress:
            progress, deadline = awaited, time.monotonic() + _PATIENCE
        elif time.monotonic() > deadline:
            break
        time.sleep(pause := min(2 * pause, _LONGEST_PAUSE))
        for at, content in zip(awaited, state.fetch_media([entries[at] for at in awaited]), strict=True):
            contents[at] = content
    return contents


def media_table(
    entries: Sequence[MediaEntry], contents: Sequence[MediaContent | Unavailable]
) -> pd.DataFrame:
    """An item that cannot be had keeps its row, with None as its value."""
    values = np.empty(len(entries), object)
    for row, content in enumerate(contents):  # one by one, or NumPy would look into them
        values[row] = None if isinstance(content, Unavailable) else _value_of(content)
    return pd.DataFrame(
        {
            "step": np.array([entry.step for entry in entries], np.int64),
            "rank": np.array([entry.rank for entry in entries], np.int64),
            "value": pd.Series(values, dtype=object),
        }
    )


def _value_of(content: MediaContent) -> object:
    if isinstance(content, TextContent):
        return content.text
    if isinstance(content, ImageContent):
        return Picture(content)
    return Bins.of(content) if isinstance(content, HistogramContent) else frame_of(content)


def lacking_items(entries: Sequence[MediaEntry], contents: Sequence[MediaContent | Unavailable]) -> str:
    """Which items could not be had, and why. Empty if all were."""
    lacking = [(e, c.cause) for e, c in zip(entries, contents, strict=True) if isinstance(c, Unavailable)]
    if not lacking:
        return ""
    first_of = {cause: entry for entry, cause in reversed(lacking)}
    causes = [
        f"Step {first_of[cause].step:,}, rank {first_of[cause].rank}"
        f"{f' and {count - 1:,} more' if count > 1 else ''}: {cause}"
        for cause, count in Counter(cause for _, cause in lacking).most_common(_MOST_CAUSES)
    ]
    share = f"{len(lacking):,} of {wording.count(len(entries), 'item')}"
    return " ".join([f"{share} of {entries[0].name!r} cannot be had, so the value there is None.", *causes])
