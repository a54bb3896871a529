"""Which panels there are, and the whole screen as named parts."""

import time
import traceback
from typing import Any

import msgspec

from .. import names
from ..state import RunState
from ..summary import RunSummary, summarise
from . import parts, plots
from .panels.events import EventsPanel
from .panels.heat import HeatPanel
from .panels.learning import LossPanel, NormsPanel
from .panels.phases import PhasesPanel
from .panels.rank_table import RankTablePanel
from .panels.speed import BalancePanel, CommunicationPanel, StepTimePanel, ThroughputPanel
from .panels.system import SystemPanel
from .scene import Choices, Content, Panel, Scene

# Hidden tabs are kept nearly current, because a running cell keeps a click from reaching the kernel.
_HIDDEN_TAB_INTERVAL = 2.0


def _tabs() -> dict[str, dict[str, Panel]]:
    return {
        "Overview": {
            "loss": LossPanel(),
            "throughput": ThroughputPanel(),
            "own_time": HeatPanel(choosable=False),
            "step_time": StepTimePanel(),
            "phases": PhasesPanel(),
        },
        "Ranks": {
            "rank_table": RankTablePanel(),
            "heat": HeatPanel(choosable=True),
            "communication": CommunicationPanel(),
            "balance": BalancePanel(),
            "norms": NormsPanel(),
        },
        "System": {
            "cpu": SystemPanel(names.CPU_PERCENT, "CPU", "% of a core", always=True),
            "memory": SystemPanel(names.MEMORY, "Memory", "MB", always=True),
            "gpu": SystemPanel(names.GPU_PERCENT, "GPU use", "%"),
            "gpu_memory": SystemPanel(names.GPU_MEMORY, "GPU memory", "MB"),
            "gpu_temperature": SystemPanel(names.GPU_TEMPERATURE, "GPU temperature", "°C"),
            "gpu_power": SystemPanel(names.GPU_POWER, "GPU power", "W"),
        },
        "Events": {"events": EventsPanel()},
    }


class Dashboard:
    """Used by the bridge's thread only."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self._tabs = _tabs()
        self._choices = Choices()
        self._failure: str | None = None
        self._header_drawn_for: object = None
        self._drawn: dict[str, tuple[object, float]] = {}  # by tab: for what, and when

    def choose(self, choices: dict[str, Any]) -> None:
        self._choices = msgspec.convert(choices, Choices)

    def report(self, error: Exception) -> None:
        where = traceback.extract_tb(error.__traceback__)[-1]
        self._failure = f"The widget hit an error: {error!r}, in {where.name} at line {where.lineno}."

    def parts(self, *, everything: bool) -> dict[str, bytes]:
        """The parts that may have changed since the last call, or all of them."""
        drawn: dict[str, object] = {"layout": self._layout()} if everything else {}
        header: dict[str, Any] = {"name": self._state.label, "notices": []}
        try:
            with self._state.lock:
                version = self._version()
                drawn |= self._panels(version, everything)
                if not everything and (version, self._failure) == self._header_drawn_for:
                    return {key: parts.encode(content) for key, content in drawn.items()}
                self._header_drawn_for = (version, self._failure)
                header = self._header(summarise(self._state))
        except Exception as error:  # the header must still reach the page, to show the error
            self.report(error)
        if self._failure is not None:
            header["notices"].insert(0, {"level": "error", "text": self._failure})
        return {key: parts.encode(content) for key, content in (drawn | {"header": header}).items()}

    def _version(self) -> object:
        """Changes whenever the picture may have, so that a run at rest costs nothing to show."""
        state = self._state
        live = state.liveness()
        statuses = [live.status, *(worker.status for worker in live.workers)]
        condition = (
            statuses,
            state.route,
            state.waiting_for,
            state.error,
            dict(state.problems),
            state.thresholds,
        )
        return state.frames_taken, condition, self._choices

    def _panels(self, version: object, everything: bool) -> dict[str, object]:
        now, due = time.monotonic(), []
        for tab in self._tabs:
            drawn_for, drawn_at = self._drawn.get(tab, (None, 0.0))
            is_time = tab == self._choices.tab or now - drawn_at >= _HIDDEN_TAB_INTERVAL
            if everything or (drawn_for != version and is_time):
                self._drawn[tab] = (version, now)
                due.append(tab)
        if not due:
            return {}
        scene = Scene(self._state.history, self._state.liveness(), self._state.findings(), self._choices)
        shown = [tab for tab in due if tab != "Ranks" or scene.has_several_ranks]
        return {
            key: self._content(panel, scene) if tab in shown else None
            for tab in due
            for key, panel in self._tabs[tab].items()
        }

    def _content(self, panel: Panel, scene: Scene) -> Content | None:
        try:
            return panel.content(scene)
        except Exception as error:  # one panel's fault leaves the others working
            self.report(error)
            return Content("", empty=("This panel could not be drawn.", ""))

    def _layout(self) -> object:
        tabs = {tab: {key: panel.kind for key, panel in panels.items()} for tab, panels in self._tabs.items()}
        return {"tabs": tabs, "plots": plots.serialised(), "choices": self._choices}

    @staticmethod
    def _header(summary: RunSummary) -> dict[str, Any]:
        return {
            "name": summary.name,
            "status": summary.status,
            "position": summary.position,
            "fraction": summary.fraction,
            "percent": summary.percent,
            "timing": summary.timing,
            "route": summary.route,
            "figures": list(summary.figures.items()),
            "notices": [notice._asdict() for notice in summary.notices],
        }
