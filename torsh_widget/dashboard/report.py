"""The widget as one HTML file that needs no kernel and no network."""

import base64
import gzip
import html
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from ..errors import TorshWidgetError
from ..protocol.folders import PathLike
from ..run import snapshot
from ..run.state import RunState
from ..run.sweep.row import RunRow
from . import parts, standings
from .choices import Choices
from .dashboard import Dashboard
from .listing import Listing, listing_of, rows_now
from .media.saved import saved_media
from .screen import alone, own_parts

_FEW_RUNS = 8  # each keeps all its detail
_ROOM_FOR_OWN_PARTS = 24 << 20  # bytes, before compression


def save_report(
    path: PathLike,
    states: Sequence[RunState],
    choices: dict[str, Any],
    listing: Listing | None = None,
    *,
    diff: bool = False,
) -> None:
    listing = (listing or listing_of(states))._replace(opening=0, is_growing=False)
    rows = rows_now(listing, states)
    dashboard = Dashboard(*states)
    dashboard.show(states, listing)
    dashboard.choose(choices)
    drawn, saved = dashboard.offline_parts(with_diff=diff), _when_saved(rows)
    if len(rows) > 1:
        own = _own_parts(states, listing, rows, choices, diff)
        drawn |= {name: part for of_run in own for name, part in of_run.items()}
        saved += _left_out(len(rows), len(states), len(own))
    media = saved_media(dict(zip(listing.keys, states, strict=True)), choices)
    drawn, saved = drawn | media.parts, f"{saved} {media.sentence}".strip()
    contents = {
        "values": msgspec.structs.asdict(Choices()) | choices | {"step": None, "media": {}, "_offline": True},
        "loader": (parts.STATIC / "loader.js").read_text(encoding="utf-8"),
        "parts": drawn | {"code": parts.code()},
    }
    # As base64, nothing that a run names can end the script or become markup.
    packed = base64.b64encode(gzip.compress(msgspec.json.encode(contents), compresslevel=6)).decode()
    page = (
        (parts.STATIC / "report.html")
        .read_text(encoding="utf-8")
        .replace("{contents}", packed)
        .replace("{saved}", html.escape(saved))
        .replace("{title}", html.escape(listing.sweep or ", ".join(row.name for row in rows)))
    )
    try:
        Path(path).expanduser().write_text(page, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise TorshWidgetError(f"Cannot write the report {path}: {error.strerror or error}.") from None


def _own_parts(
    states: Sequence[RunState], listing: Listing, rows: Sequence[RunRow], choices: dict[str, Any], diff: bool
) -> list[dict[str, bytes]]:
    """Each run's own panels, for as many as there is room. The likeliest to be opened come first."""
    best = standings.best(rows, choices.get("headline", ()))

    def importance(row: RunRow) -> tuple[bool, ...]:
        return (
            row.key == choices.get("opened"),
            best is not None and row is best.row,
            bool(standings.trouble(row)),
        )

    own, room = [], _ROOM_FOR_OWN_PARTS
    for row in sorted((row for row in rows if row.key in listing.keys), key=importance, reverse=True):
        if room <= 0:
            break
        its_states, its_listing = alone(states, listing, row.key)
        dashboard = Dashboard(*its_states)
        dashboard.show(its_states, its_listing)
        dashboard.choose(
            choices if row.key == choices.get("opened") else choices | {"ranks": (), "layer": None}
        )
        contents = dashboard.offline_contents(is_coarse=len(rows) > _FEW_RUNS, with_diff=diff)
        own.append(own_parts(row.key, contents))
        room -= sum(map(len, own[-1].values()))
    return own


def _left_out(listed: int, drawn: int, with_panels: int) -> str:
    some = [f"the curves of {drawn:,}"] if drawn < listed else []
    some += [f"the own panels of {with_panels:,}"] if with_panels < listed else []
    return f" It lists all {listed:,} runs, and has room for {' and '.join(some)}." if some else ""


def _when_saved(rows: Sequence[RunRow]) -> str:
    if not any(row.is_live for row in rows):
        return f"Saved {snapshot.now()}."
    which = "the run" if len(rows) == 1 else "every run"
    return f"Saved {snapshot.now()}, before {which} had ended. This report does not update."
