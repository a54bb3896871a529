"""A text summary beside the widget, for a notebook that is opened without its kernel or exported."""

import html
import math
import time
from typing import Any

from IPython.display import display

from ..analysis.liveness import Status
from ..state import RunState
from ..summary import summarise

_FIRST_PAUSE = 2.0  # the page's first frame comes first
_INTERVAL = 15.0
_LONGEST = 4000


class Fallback:
    """An output of its own, as JupyterLab ignores a dead widget's other types. A live widget hides it."""

    def __init__(self, widget_id: str) -> None:
        self._class = f"torsh-summary-{widget_id}"
        self._handles: list[Any] = []
        self._text = ""
        self._statuses: list[Status] = []
        self._updated_at = 0.0
        self._not_before = math.inf

    def display(self, states: list[RunState]) -> None:
        # The cell must not wait for a long run's findings: the next update brings them.
        self._text, self._statuses = summary_text(states, at_once=True)[:_LONGEST], []
        self._not_before = time.monotonic() + _FIRST_PAUSE
        self._handles.append(display(self._bundle(), raw=True, display_id=True))

    def update(self, states: list[RunState]) -> None:
        """Soon after a change of status, and otherwise seldom: each update marks the notebook unsaved."""
        if time.monotonic() < self._not_before:
            return
        statuses = [state.liveness().status for state in states]
        if statuses != self._statuses or time.monotonic() - self._updated_at >= _INTERVAL:
            self._statuses, self._updated_at = statuses, time.monotonic()
            if (text := summary_text(states)[:_LONGEST]) != self._text:
                self._text = text
                for handle in filter(None, self._handles):
                    handle.update(self._bundle(), raw=True)

    def _bundle(self) -> dict[str, str]:
        return {
            "text/plain": self._text,
            "text/html": f'<pre class="{self._class}">{html.escape(self._text)}</pre>',
        }


def summary_text(states: list[RunState], *, at_once: bool = False) -> str:
    return "\n\n".join(
        summarise(state, with_findings=not (at_once and state.is_long)).text() for state in states
    )
