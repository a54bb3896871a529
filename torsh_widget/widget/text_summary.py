"""A text summary beside the widget, for a notebook that is opened without its kernel or exported."""

import dataclasses
import html
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from IPython.display import display

from .. import wording
from ..dashboard import standings
from ..dashboard.best_group import best_group
from ..dashboard.listing import names_in, rows_now
from ..dashboard.outages import outages, untold
from ..dashboard.panels.media import in_order, kinds_by_name
from ..run import snapshot
from ..run.condition import condition
from ..run.state import RunState
from ..run.summary import summarise
from .kernel import current_execution
from .lineup import Lineup
from .shown import ShownRuns

_FIRST_PAUSE = 2.0  # the page's first update comes first
_STATUS_INTERVAL = 1.0
_INTERVAL = 15.0
_LONGEST = 4000
_MOST_IN_TROUBLE = 5
_MOST_NAMED = 4  # in one line
# After a reload none of the widget's code runs until the kernel is free, so only saved text can say why.
_WHY_AWAY = (
    "This summary stands in for the live Monitor, which needs its kernel.\n"
    "After a reload, the Monitor comes back once no cell is running."
)


class TextSummary:
    """Keeps a text summary in an output of its own, since JupyterLab shows nothing for a dead widget.

    A reloaded page has forgotten that output's display id. So the text also goes to `tell_page`, and
    `static/loader.js` puts it in place.
    """

    def __init__(
        self,
        widget_id: str,
        shown: ShownRuns,
        tell_page: Callable[[str], None],
        choices: Callable[[], dict[str, Any]],
    ) -> None:
        self._tell_page, self._choices = tell_page, choices
        self._class = f"torsh-summary-{widget_id}"
        self._shown = shown
        self._lock = threading.Lock()  # keeps an older text from overtaking a newer one
        self._handles: list[Any] = []
        self._body = self._text = ""
        self._conditions: list[str] = []
        self._updated_at = 0.0
        self._not_before = math.inf

    def display(self) -> None:
        # The cell must not wait for a long run's findings: the next update brings them.
        self._update(at_once=True)
        self._conditions = []
        self._not_before = time.monotonic() + _FIRST_PAUSE
        self._handles.append(display(self._bundle(), raw=True, display_id=True))

    def tick(self) -> None:
        """Soon after a change of status, and otherwise seldom: each update marks the notebook unsaved."""
        if (now := time.monotonic()) < self._not_before:
            return
        self._not_before = now + _STATUS_INTERVAL
        states, listing = self._shown.lineup
        conditions = [*map(_condition, states), *(row.condition for row in listing.rows if not row.is_live)]
        if conditions != self._conditions or now - self._updated_at >= _INTERVAL:
            self._conditions, self._updated_at = conditions, now
            self._update()

    def after_cell(self) -> None:
        """A notebook that is run as a batch may end with any cell, and the summary is all that it keeps."""
        if self._handles and (execution := current_execution()) and not execution.is_attended:
            self._update()

    def _update(self, *, at_once: bool = False) -> None:
        with self._lock:
            body = _texts(self._shown.lineup, self._choices(), at_once=at_once, for_later=True)[:_LONGEST]
            if body != self._body:  # a later time alone is no news, or a finished run would never rest
                self._body, self._text = body, f"As of {snapshot.now()}\n{body}\n\n{_WHY_AWAY}"
                for handle in filter(None, self._handles):
                    handle.update(self._bundle(), raw=True)
                self._tell_page(self._text)

    def _bundle(self) -> dict[str, str]:
        return {
            "text/plain": self._text,
            "text/html": f'<pre class="{self._class}">{html.escape(self._text)}</pre>',
        }


def _condition(state: RunState) -> str:
    with state.held():
        return condition(state).word


def _texts(lineup: Lineup, choices: dict[str, Any], *, at_once: bool = False, for_later: bool = False) -> str:
    """What is said of all the runs, then of each. A sweep's are too many for that, but for an opened one."""
    states, listing = lineup
    names, texts = names_in(listing, states), []
    if len(names) > 1:
        texts.append(_of_all(lineup, choices, at_once=at_once, for_later=for_later))
    for state, key in zip(states, listing.keys, strict=True):
        if listing.is_of_sweep and key != choices.get("opened"):
            continue
        with state.held():
            summary = summarise(
                state, with_findings=not (at_once and state.is_long), headline=choices.get("headline", ())
            )
            if for_later:
                summary = snapshot.for_later(summary, state)
        texts.append(dataclasses.replace(summary, name=names[key]).text() + _of_media(state))
    if not listing.is_of_sweep:
        texts += [wording.printable(notice.text) for notice in listing.notices]
    return "\n\n".join(texts)


def _of_media(state: RunState) -> str:
    names = in_order(kinds_by_name(state))
    return f"\nMedia: {wording.printable(_some(names))}" if names else ""


def _of_links(lineup: Lineup, names: dict[str, str]) -> list[str]:
    down = outages(lineup.listing, lineup.states)
    lines = [f"{_some([names[key] for key in outage.keys])}: {outage.text}" for outage in down]
    return lines + [text for notice in lineup.listing.notices if (text := untold(notice.text, down))]


def _some(names: list[str]) -> str:
    rest = len(names[_MOST_NAMED:])
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest:,} more" if rest else "")


def _of_all(lineup: Lineup, choices: dict[str, Any], *, at_once: bool, for_later: bool) -> str:
    states, listing = lineup
    rows = rows_now(listing, states, with_findings=not (at_once and any(state.is_long for state in states)))
    goes_on = any(row.goes_on for row in rows)
    unread = f"{listing.unread:,} more to read" if listing.unread else ""
    when = "at that time" if for_later and goes_on else ""
    lines = ["   ".join(filter(None, (listing.sweep, standings.tally(rows), unread, when)))]
    if listing.is_of_sweep:  # otherwise each run's own summary tells of its link
        lines += _of_links(lineup, names_in(listing, states))
    if group := best_group(rows, choices, may_change=goes_on or bool(unread)):
        lines.append(group)
    elif best := standings.best(rows, choices.get("headline", ())):
        caveat = standings.caveat(best.row)
        name = best.row.name + (f" ({caveat})" if caveat else "")
        title = "Best so far" if goes_on or unread else "Best"
        title = f"Only run with {best.metric}" if best.is_alone else title
        lines.append(f"{title}: {name}, with {best.label} {best.value}")
    if listing.is_of_sweep:
        alike: dict[str, list[str]] = {}
        for row in rows:
            if trouble := standings.trouble(row):
                alike.setdefault(trouble[1], []).append(row.name)
        troubled = list(alike.items())
        lines += [f"{_some(names)}: {text}" for text, names in troubled[:_MOST_IN_TROUBLE]]
        if rest := sum(len(names) for _, names in troubled[_MOST_IN_TROUBLE:]):
            lines.append(f"There is trouble in {wording.count(rest, 'more run')}: tw.compare lists them.")
    return "\n".join(map(wording.printable, lines))


def summary_text(lineup: Lineup, choices: dict[str, Any]) -> str:
    return f"{_texts(lineup, choices)}\nAs of {snapshot.now()}"
