"""The widget that users display."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import traitlets
from IPython.display import display

from ..dashboard import exact_values, parts
from ..dashboard.dashboard import Dashboard
from ..dashboard.report import save_report
from ..dashboard.screen import alone
from ..errors import TorshWidgetError
from ..protocol.folders import PathLike, checked_root
from ..run.opening import Target
from ..run.run import Run, await_history, state_of
from ..run.starts import FolderStarts
from ..run.state import RunState
from ..transport.addresses import address_and_run, is_address
from ..wording import printable
from .bridge import Bridge
from .controls import PUBLIC, TRAITS, Controls
from .kernel import CellWatch, Execution, current_execution
from .lineup import Lineup
from .newest import NewestRun
from .relabelling import Relabelling
from .shown import ShownRuns
from .sweep_watch import SweepWatch
from .text_summary import TextSummary, summary_text
from .wanted import Wishes

if TYPE_CHECKING:
    from ..dashboard.standalone.figure import Figure

_made_by_cells: dict["Monitor", Execution] = {}


class Monitor(Controls):
    """Shows runs live. Each is a `Run`, or anything that `attach` takes, with its `dir`, `key` and `format`.

    A pattern, a list, rows of `runs()` or `compare()`, or a folder of several runs stands for many.
    With none, it shows the newest run, and moves on when another starts. Running a cell again closes the
    Monitors that it made before.
    """

    _esm = (parts.STATIC / "loader.js").read_text(encoding="utf-8")
    _code_version = traitlets.Unicode().tag(sync=True)
    _widget_id = traitlets.Unicode().tag(sync=True)
    _summary = traitlets.Unicode().tag(sync=True)  # the page copies it to the saved summary after a reload

    _bridge: Bridge | None = None
    _shown: ShownRuns | None = None
    _newest: NewestRun | None = None
    _watch: SweepWatch | None = None

    def __init__(
        self,
        *runs_or_targets: Run | Target | Sequence[Run | Target],
        dir: PathLike | None = None,
        key: str | None = None,
        format: str | None = None,
        **traits: Any,
    ) -> None:
        _check_options(traits)
        first, *others = runs_or_targets or (None,)
        folder = FolderStarts(checked_root(dir)) if first is None and not others else None
        if folder is not None:
            folder.poll()  # before the newest is opened, so that no start falls between the two
        self._shown = shown = ShownRuns(runs_or_targets, dir, key, format)
        try:
            super().__init__(_code_version=parts.code_version(), **traits)
        except BaseException:
            shown.close()
            raise
        self._widget_id = self.model_id
        self._own_layout = None if "layout" in traits else self.layout
        self._fallback = TextSummary(self.model_id, shown, partial(self.set_trait, "_summary"), self._choices)
        self._cells = CellWatch(self._after_cell)
        self._bridge = Bridge(shown.lineup, self._choices(), self.send, self._fallback.tick, self._cells)
        self.observe(self._on_choice, list(TRAITS.values()))
        self._relabelling = Relabelling()
        self.on_msg(self._on_message)
        self._told = shown.lineup
        self._answers, self._search = 0, ""
        self._newest_key = ""  # of a relay's runs, the one that was opened unasked
        self._watch = SweepWatch(shown, self._cells, self._tell_of_runs, self._tell_bridge)
        self._want_runs()
        self._watch.look()
        may_be_relay = (
            is_address(first)
            and bool(shown.runs)
            and not (others or format or address_and_run(str(first))[1])
        )
        if folder or may_be_relay:
            self._newest = NewestRun(shown, folder, self._tell_of_runs)
            self._newest.start()
        self._replace_earlier_monitors()

    @property
    def run(self) -> Run:
        """The first run. A folder of several is one run here, as `attach` opens it."""
        self._catch_up()
        return self._runs().first()

    def save_html(self, path: PathLike, *, diff: bool = False) -> None:
        """Write the widget as it is now to one interactive HTML file that works offline.

        The code's uncommitted changes are in it only with `diff`.
        """
        if not isinstance(diff, bool):  # "no" must not give the code away
            raise TorshWidgetError(f"diff must be True or False, not {diff!r:.60}.")
        self._await_runs()
        with self._runs().for_report() as (states, listing):
            save_report(path, states, self._choices(), listing, diff=diff)

    def figure(self, metric: str | Sequence[str]) -> "Figure":
        """A plot as it is now, as an ordinary Bokeh figure with its data. It takes an entry of `panels`."""
        from ..dashboard.standalone.figure import metric_figure  # bokeh.plotting is slow to import

        self._await_runs()
        return metric_figure(self._dashboard(), metric, hidden={*self._unticked, *self._filtered_out})

    def close(self) -> None:
        """Stop updating and remove the widget. A `Run` that was passed in stays open."""
        _made_by_cells.pop(self, None)
        newest, self._newest = self._newest, None
        if newest is not None:
            newest.close()
        watch, self._watch = self._watch, None
        if watch is not None:
            watch.close()
        bridge, self._bridge = self._bridge, None
        if bridge is not None:
            bridge.close()
            self._cells.close()
            del self._cells, self._fallback  # they hold the runs' data
            self._runs().close()
            if self._own_layout is not None:
                self._own_layout.close()
        super().close()

    def _runs(self) -> ShownRuns:
        if self._shown is None:
            raise TorshWidgetError("This Monitor was closed when its cell ran again. Use the new one.")
        return self._shown

    def _await_runs(self) -> None:
        self._catch_up(with_sweeps=True)
        for run in self._runs().open_runs:
            await_history(run)

    def _dashboard(self) -> Dashboard:
        """Of the runs on the screen, for the calling thread: the bridge's is its own."""
        states, listing = self._runs().lineup
        if self._opened in listing.keys:
            states, listing = alone(states, listing, self._opened)
        dashboard = Dashboard(*states)
        dashboard.show(states, listing)
        dashboard.choose(self._choices())
        return dashboard

    def _catch_up(self, *, with_sweeps: bool = False) -> None:
        if (newest := self._newest) is not None:
            newest.catch_up()
        if with_sweeps and (watch := self._watch) is not None:
            watch.catch_up()

    def _after_cell(self) -> None:
        execution = current_execution()
        if (watch := self._watch) is not None:
            watch.after_cell()
        self._catch_up(with_sweeps=execution is not None and not execution.is_attended)
        self._fallback.after_cell()

    def _steps_so_far(self) -> tuple[int, int]:
        opened = self._runs().run_of(self._opened)
        firsts, lasts = zip(*map(_span, [state_of(opened)] if opened else self._runs().states), strict=True)
        return min(firsts), max(lasts)

    def _tell_bridge(self, **message: Any) -> None:
        if self._bridge is not None:
            self._bridge.receive(message)

    def _on_choice(self, change: object) -> None:
        self._tell_bridge(type="choose", choices=self._choices())
        self._want_runs()

    def _want_runs(self) -> None:
        hidden = frozenset([*self._unticked, *self._filtered_out])
        wishes = Wishes(
            self._opened, hidden.union(self._left_out), hidden, tuple(self.group_by), tuple(self.headline)
        )
        if self._watch is not None and self._runs().want(wishes):
            self._watch.look()

    def _on_message(self, widget: object, message: Any, buffers: object) -> None:
        match message:
            case {"type": "list_runs"}:
                self._search = str(message.get("search") or "")
                self._tell_bridge(type="offer", problem=self._offer_runs())
            case {"type": "pick", "action": str(action), "which": str(which) | int(which)}:
                attempt = message.get("attempt")
                self._pick(action, which, attempt if isinstance(attempt, int) else None)
            case {"type": "relabel", "id": str(request)}:
                self._relabelling.store(request, message, self._runs().run_of)
                self._tell_bridge(type="offer", relabelled=self._relabelling.answers)
            case {"type": "poll", "number": int(received)} if self._bridge is not None:
                self._bridge.answer_poll(received)
            case {"type": "values", "id": str(asked), "request": dict(request)} if self._bridge is not None:
                exact_values.answer(self._dashboard(), request, partial(self._bridge.reply, values=asked))
            case {"type": "hello" | "painted"}:
                self._tell_bridge(**message)

    def _offer_runs(self) -> str:
        """Fills the picker. Returns why it cannot, if so."""
        try:
            runs = self._runs().offer(self._search)
        except TorshWidgetError as error:
            return str(error)
        self._tell_bridge(type="offer", runs=runs, **self._runs().about_offer())
        return ""

    def _pick(self, action: str, which: str | int, attempt: int | None = None) -> None:
        shown, problem = self._runs(), ""
        with shown.lock:
            try:
                if shown.pick(action, which, attempt) and self._newest is not None:
                    self._newest.stay()
            except TorshWidgetError as error:
                problem = str(error)
            self._tell_of_runs()
        if action == "remove":  # the picker may have listed the folder of that run
            problem = problem or self._offer_runs()
        self._answers += 1
        self._tell_bridge(type="offer", problem=problem, answers=self._answers)

    def _tell_of_runs(self) -> None:
        shown = self._runs()
        lineup, before = shown.lineup, self._told
        self._told = lineup
        sentence = self._newest.sentence if self._newest else ""
        self._tell_bridge(type="offer", newest=sentence, **shown.about_offer())
        if lineup != before:
            self._follow_opened(lineup, before)
            self._tell_bridge(type="show", lineup=lineup)
        if self._watch is not None and not self._watch.is_here:
            self._watch.look()

    def _follow_opened(self, lineup: Lineup, before: Lineup) -> None:
        """What was chosen for a run that has gone would mean something else for the next."""
        shown, opened = self._runs(), self._opened
        if newest := shown.newest_of_relay():
            has_gone = opened == self._newest_key and _state_in(lineup, newest) is not _state_in(
                before, opened or None
            )
            if opened == self._newest_key:
                self._opened = self._newest_key = newest
        elif opened:
            has_gone = len(lineup.listing.rows) == 1 or all(row.key != opened for row in lineup.listing.rows)
            self._opened = "" if has_gone else opened
        else:
            has_gone = lineup.states[0] is not before.states[0] and not lineup.listing.sweep
        if has_gone:
            self.ranks, self._heat_metric, self._step, self.follow = [], None, None, True
            self._layer = None
        elif (
            self.window is not None
            and not set(before.states) <= set(lineup.states)
            and not lineup.listing.sweep
        ):
            self.follow = self.window[0] > max(_span(state)[1] for state in lineup.states)

    def _replace_earlier_monitors(self) -> None:
        if (now := current_execution()) is not None:
            for monitor, made in list(_made_by_cells.items()):
                if made.cell == now.cell and made.request != now.request:
                    monitor.close()
                    monitor._shown = None  # IPython's `Out` keeps the Monitor, but need not keep the data
            _made_by_cells[self] = now

    def _ipython_display_(self) -> None:
        if self._bridge is None:
            display({"text/plain": repr(self)}, raw=True)
            return
        self._tell_bridge(type="displayed")
        bundle, metadata = self._repr_mimebundle_() or ({}, {})
        display(bundle | {"text/plain": "Monitor"}, metadata=metadata, raw=True)
        self._fallback.display()

    def __repr__(self) -> str:
        if self._shown is None:
            return "<closed Monitor>"
        self._catch_up()
        if self._watch is not None and not self._shown.newest_of_relay():
            execution = current_execution()
            (self._watch.glance if execution and execution.is_attended else self._watch.catch_up)()
        news = printable(self._newest.news) if self._newest else ""
        return "\n".join(filter(None, (summary_text(self._shown.lineup, self._choices()), news)))


def _state_in(lineup: Lineup, key: str | None) -> RunState | None:
    """With no key, the first."""
    states = dict(zip(lineup.listing.keys, lineup.states, strict=True))
    return lineup.states[0] if key is None else states.get(key)


def _span(state: RunState) -> tuple[int, int]:
    with state.held():
        return state.history.span() or (0, 0)


def _check_options(traits: dict[str, Any]) -> None:
    """traitlets would drop an unknown name in silence."""
    for name in traits:
        if name == "attempt":
            raise TorshWidgetError(
                "Monitor takes no attempt=. Use tw.Monitor(tw.attach(target, attempt=...))."
            )
        if name not in Monitor.class_trait_names():
            raise TorshWidgetError(
                f"Monitor has no option {name!r}. It takes dir, key, format, {', '.join(PUBLIC)}."
            )
