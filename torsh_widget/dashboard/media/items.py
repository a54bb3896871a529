"""Turns an item's content into what the page draws, within bounds that suit its connection."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...history.media_entry import MediaEntry
from ...protocol.media import HistogramContent, ImageContent, MediaContent, TextContent
from ...run.state import RunState
from ...sources.media_source import Unavailable
from .pictures import picture_for_page
from .tables import Rows, table_for_page
from .tree import Node, node_of
from .wishes import Pick

# On a card, and enlarged.
_TEXT_CHARS = 20_000, 1_000_000
_WHOLE_TABLE_BYTES = 256 << 10, 4 << 20
_MOST_BINS = 512
_FURTHEST_EDGE = 1e300  # the distance between two edges is then finite
_BATCH_BYTES, _BATCH_ITEMS = 1 << 20, 64


class Request(NamedTuple):
    """One item, and how much of it."""

    state: RunState
    entry: MediaEntry
    is_whole: bool = False
    rows: Rows | None = None


class Item(NamedTuple):
    node: Node
    is_lacking: bool = False  # the node says why
    may_come: bool = False
    is_cut: bool = False  # to its first rows or characters


def request_for(state: RunState, entry: MediaEntry, pick: Pick, *, is_whole: bool = False) -> Request:
    is_paged = entry.kind == "table" and entry.size > _WHOLE_TABLE_BYTES[is_whole]
    rows = Rows(pick.sort, pick.row) if is_paged else None
    return Request(state, entry, is_whole and entry.kind in ("image", "text"), rows)


def first_batch(requests: Sequence[Request]) -> list[Request]:
    """The first, and those after it that one small question to its run can bring."""
    batch, size = [requests[0]], requests[0].entry.size
    for request in requests[1:_BATCH_ITEMS]:
        size += request.entry.size
        if request.state is not batch[0].state or size > _BATCH_BYTES:
            break
        batch.append(request)
    return batch


def fetch_items(batch: Sequence[Request]) -> list[Item]:
    """They are of one run, which must not be held: this may wait for the network."""
    contents = batch[0].state.fetch_media([request.entry for request in batch])
    return [_item(request, content) for request, content in zip(batch, contents, strict=True)]


def lacking(cause: str, *, may_come: bool = False) -> Item:
    return Item(node_of({"kind": "lacking", "cause": cause}), is_lacking=True, may_come=may_come)


def _item(request: Request, content: MediaContent | Unavailable) -> Item:
    if isinstance(content, Unavailable):
        return lacking(content.cause, may_come=content.may_come)
    try:
        shown = _for_page(request, content)
        is_cut = bool(shown.get("page") or (shown["kind"] == "text" and shown["is_cut"]))
        return Item(node_of(shown), is_cut=is_cut)
    except Exception as error:  # Pillow has errors of many kinds for a damaged file
        return lacking(f"This item cannot be shown: {error}.")


def _for_page(request: Request, content: MediaContent) -> dict[str, Any]:
    if isinstance(content, TextContent):
        text = content.text[: _TEXT_CHARS[request.is_whole]]
        cut = {"is_cut": text != content.text, "is_whole": request.is_whole, "length": len(content.text)}
        return {"kind": "text", "text": text, **cut}
    if isinstance(content, ImageContent):
        return {"kind": "image", **picture_for_page(content, is_whole=request.is_whole)}
    if isinstance(content, HistogramContent):
        return {"kind": "histogram", **_histogram_for_page(content)}
    return {"kind": "table", **table_for_page(content, request.rows)}


def _histogram_for_page(histogram: HistogramContent) -> dict[str, Any]:
    """Without its empty ends. Where there are too many bins, whole neighbours are joined."""
    counts, edges = np.array(histogram.counts), np.clip(histogram.edges, -_FURTHEST_EDGE, _FURTHEST_EDGE)
    if not (np.isfinite(counts).all() and (counts >= 0).all() and (np.diff(edges) >= 0).all()):
        raise ValueError("its counts or its edges are not those of a histogram")
    filled = np.flatnonzero(counts)
    if len(filled):
        first, end = filled[0], filled[-1] + 1
        starts = np.arange(first, end, math.ceil((end - first) / _MOST_BINS))
        counts, edges = np.add.reduceat(counts[:end], starts), edges[[*starts, end]]
    else:
        counts, edges = counts[:0], edges[:0]
    apart = {"nan": histogram.nan, "below": histogram.below, "above": histogram.above}
    return {"counts": counts, "edges": edges, "outside": histogram.outside, **apart}
