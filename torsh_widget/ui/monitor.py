"""The widget that users display."""

from typing import Any

import anywidget
import traitlets

from ..api import Target, attach
from ..errors import KeyRefusedError, TorshWidgetError
from ..run import Run
from ..state import RunState
from ..summary import summarise
from . import parts
from .bridge import Bridge
from .dashboard import Dashboard
from .kernel import Execution, current_execution

_made_by_cells: dict["Monitor", Execution] = {}


class Monitor(anywidget.AnyWidget):
    """Shows a run live: pass a `Run`, or anything that `attach` takes. With nothing, the newest run.

    Running a cell again closes the Monitors that it made before.
    """

    _esm = (parts.STATIC / "loader.js").read_text(encoding="utf-8")
    _code_version = traitlets.Unicode().tag(sync=True)

    _bridge: Bridge | None = None
    _run: Run | None = None
    _owns_run = False

    def __init__(self, *runs_or_targets: Run | Target, **widget_options: Any) -> None:
        if len(runs_or_targets) > 1:
            raise TorshWidgetError("A Monitor shows one run. To see several, make a Monitor for each.")
        target = runs_or_targets[0] if runs_or_targets else None
        run = target if isinstance(target, Run) else _attach_or_explain(target)
        super().__init__(_code_version=parts.code_version(), **widget_options)
        self._run, self._owns_run = run, run is not target
        self._own_layout = None if "layout" in widget_options else self.layout
        self._bridge = Bridge(Dashboard(run._state), self.send)
        self.on_msg(self._on_message)
        self._replace_earlier_monitors()

    @property
    def run(self) -> Run:
        """The run that is shown."""
        if self._run is None:
            raise TorshWidgetError("This Monitor was closed when its cell ran again. Use the new one.")
        return self._run

    def _on_message(self, widget: object, message: object, buffers: object) -> None:
        if self._bridge is not None and isinstance(message, dict):
            self._bridge.receive(message)

    def _replace_earlier_monitors(self) -> None:
        if (now := current_execution()) is not None:
            for monitor, made in list(_made_by_cells.items()):
                if made.cell == now.cell and made.request != now.request:
                    monitor.close()
                    monitor._run = None  # IPython's `Out` keeps the Monitor, but need not keep the data
            _made_by_cells[self] = now

    def close(self) -> None:
        """Stop updating and remove the widget. A `Run` that was passed in stays open."""
        _made_by_cells.pop(self, None)
        bridge, self._bridge = self._bridge, None
        if bridge is not None:
            bridge.close()
            if self._owns_run:
                self.run.close()
            if self._own_layout is not None:
                self._own_layout.close()
        super().close()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        self._on_message(self, {"type": "displayed"}, [])
        bundle = super()._repr_mimebundle_(**options)
        if bundle is not None:
            bundle[0]["text/plain"] = repr(self)
        return bundle

    def __repr__(self) -> str:
        return "<closed Monitor>" if self._run is None else summarise(self._run._state).text()


def _attach_or_explain(target: Target) -> Run:
    try:
        return attach(target)
    except KeyRefusedError as error:
        state = RunState(str(target))
        state.error = error
        return Run(state, None)
