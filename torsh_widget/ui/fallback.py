"""A text summary beside the widget, for a notebook that is opened without its kernel or exported."""

import html
import time
from typing import Any

from IPython.display import display

from ..state import RunState
from ..summary import summarise

_INTERVAL = 15.0
_LONGEST = 4000


class Fallback:
    """An output of its own, as JupyterLab ignores a dead widget's other types. A live widget hides it."""

    def __init__(self, widget_id: str) -> None:
        self._class = f"torsh-summary-{widget_id}"
        self._handles: list[Any] = []
        self._text = ""
        self._statuses: list[str] = []
        self._updated_at = 0.0

    def display(self, states: list[RunState]) -> None:
        self._text = _text(states)
        self._handles.append(display(self._bundle(), raw=True, display_id=True))

    def update(self, states: list[RunState]) -> None:
        """Soon after a change of status, and otherwise seldom: each update marks the notebook unsaved."""
        statuses = [state.liveness().status for state in states] if self._handles else []
        if statuses and (statuses != self._statuses or time.monotonic() - self._updated_at >= _INTERVAL):
            self._statuses, self._updated_at = list(statuses), time.monotonic()
            if (text := _text(states)) != self._text:
                self._text = text
                for handle in filter(None, self._handles):
                    handle.update(self._bundle(), raw=True)

    def _bundle(self) -> dict[str, str]:
        return {
            "text/plain": self._text,
            "text/html": f'<pre class="{self._class}">{html.escape(self._text)}</pre>',
        }


def _text(states: list[RunState]) -> str:
    return "\n\n".join(summarise(state).text() for state in states)[:_LONGEST]
