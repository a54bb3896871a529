"""What the viewer has picked on the tab, and which cards that puts on show."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, TypeVar

import msgspec

_Place = Annotated[int, msgspec.Meta(ge=0)]
_Item = TypeVar("_Item")


class Pick(msgspec.Struct, frozen=True):
    """Of one card."""

    rank: _Place | None = None  # None is the lowest that has an item
    index: _Place | None = None  # among that rank's items of the step; None is the first few
    sort: tuple[_Place, bool] | None = None  # a table's column, and whether it descends
    row: _Place = 0  # the first on a table's page


class Wishes(msgspec.Struct, frozen=True):
    search: str = ""
    page: _Place = 0
    run_page: _Place = 0
    picks: dict[str, Pick] = {}  # by `card_key`
    enlarged: str = ""  # this card gets its item whole


def wishes_in(choices: dict[str, Any]) -> Wishes:
    try:
        return msgspec.convert(choices.get("media", {}), Wishes)
    except msgspec.ValidationError:  # a notebook's saved state may be of another release
        return Wishes()


def card_key(run: str, name: str) -> str:
    return f"{run}\n{name}"


def on_show(catalogue: dict[str, Any], wishes: Wishes, hidden: Collection[str]) -> list[tuple[str, str]]:
    """Each card's run and name. `static/media.js` picks the same, since it cannot ask during a cell."""
    runs = [run["key"] for run in catalogue["runs"] if run["key"] not in hidden]
    side_by_side = min(len(runs), catalogue["most_runs"])
    if not side_by_side:
        return []
    words = wishes.search.lower().split()
    found = [name for name in catalogue["names"] if all(word in name.lower() for word in words)]
    names = _page(found, wishes.page, catalogue["names_a_page"][side_by_side])
    return [(run, name) for name in names for run in _page(runs, wishes.run_page, side_by_side)]


def _page(items: Sequence[_Item], page: int, size: int) -> Sequence[_Item]:
    start = min(page, max(len(items) - 1, 0) // size) * size
    return items[start : start + size]
