"""The loss and a few gradients at every backward: have they jumped, and where did a NaN begin?"""

import math
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from ....protocol.training import NanOrigin
from ..models import core_of
from ..norms import local_part, norms_of, stacked
from .batches import parts_of
from .check_log import CheckLog
from .graph import Graph, can_be_read
from .layout import Layout
from .module_map import CompilerWatch, ModuleMap, Recording
from .nan_trace import Trace, trace_backward, trace_forward
from .probes import Probes
from .readings import News, Notes, Reading
from .sampling import Jumps, SampleSchedule

_MOST_CALLS = 8  # of the model before a backward, whose inputs are kept
_FREE_TRACES, _STEPS_A_TRACE = 8, 200  # a trace costs about a forward pass


class Vitals:
    """What both ways of reading share."""

    def __init__(self, schedule: SampleSchedule, log: CheckLog, notes: Notes) -> None:
        self._schedule, self._jumps, self._log, self._notes = schedule, Jumps(schedule), log, notes
        self._probes: Probes | None = None
        self._calls: list[object] = []
        self._backwards = 0  # in this step

    def choose_probes(self, layout: Layout, roots: list[Tensor]) -> None:
        if self._probes is None or not self._probes.fit(layout):
            self._probes = Probes(layout, roots)

    def _take_inputs(self) -> list[Tensor]:
        calls, self._calls = self._calls, []
        return [part for call in calls for part in parts_of(call) if isinstance(part, Tensor)]

    def before_forward(self, model: Module, inputs: object, *, is_new_pass: bool) -> None:
        if is_new_pass:
            self._calls = [inputs]
        elif len(self._calls) < _MOST_CALLS:
            self._calls.append(inputs)

    def after_forward(self, output: object = None) -> None: ...

    def look_at_unused_output(self) -> None: ...

    def before_backward(self, roots: list[Tensor], loss: Tensor | None) -> None: ...

    def after_backward(self, roots: list[Tensor], scaler: Any) -> None: ...

    def begin_step(self, index: int) -> None:
        self._backwards, self._calls = 0, []


class TracedVitals(Vitals):
    """Reads the values at once, which on a device is a wait, and so can search the graph that made a NaN."""

    def __init__(
        self, schedule: SampleSchedule, log: CheckLog, notes: Notes, layout: Callable[[], Layout]
    ) -> None:
        super().__init__(schedule, log, notes)
        self._layout = layout
        self._index = self._traces = 0
        self._broken_at: int | None = None  # the latest step of the NaN that goes on
        self._traced_at = 0
        self._map: ModuleMap | None = None
        self._recording: Recording | None = None
        self._output: object = None  # of the latest forward, until its backward
        self._wants_map = False
        self._compiler = CompilerWatch()
        self._has_modules = not layout().is_of_keras
        self._unplaced: Trace | None = None  # it awaits the map of the next pass

    def begin_step(self, index: int) -> None:
        super().begin_step(index)
        self._index, self._output = index, None
        if index == 1:  # by then it is known whether the model is compiled
            self._wants_map = self._has_modules
        if self._broken_at is not None and self._broken_at < index - 1:
            self._broken_at, log = None, self._log
            self._notes(Reading(lambda step, *_: log.amend_origin(over_at=step)))

    def before_forward(self, model: Module, inputs: object, *, is_new_pass: bool) -> None:
        if is_new_pass and self._output is not None:
            self.look_at_unused_output()
        self._output = None
        super().before_forward(model, inputs, is_new_pass=is_new_pass)
        if self._wants_map and self._compiler.allows_hooks:
            self.after_forward()
            if self._recording is None or is_new_pass:
                self._recording = Recording(self._layout())
            self._recording.start(core_of(model))

    def after_forward(self, output: object = None) -> None:
        if output is not None and self._calls:  # or else a trainer has run the backward within its step
            self._output = output
        if self._recording is not None:
            self._recording.stop()

    def look_at_unused_output(self) -> None:
        """A loop that finds its loss to be NaN often stops, or takes the next batch, with no backward."""
        output, self._output = self._output, None
        if output is None:
            return
        with torch.no_grad():
            for part in islice(parts_of(output), _MOST_CALLS):
                if not (isinstance(part, Tensor) and part.grad_fn is not None and can_be_read(part)):
                    continue
                if part.isnan().any():  # an infinity may be a mask's
                    if self._begins():
                        self._tell(trace_forward([part], self._take_inputs(), self._layout(), self._map))
                    return

    def before_backward(self, roots: list[Tensor], loss: Tensor | None) -> None:
        self._output = None
        if not self._index:
            self._compiler.look_at(roots)
        if self._wants_map:
            self._make_map(roots)
        if loss is not None:
            value: Any = loss.item() if loss.ndim else loss.tolist()  # the latter is quicker
            if math.isfinite(value):
                self._jumps.note_loss(self._backwards, value)
            elif self._begins():
                with torch.no_grad():
                    self._tell(trace_forward([loss], self._take_inputs(), self._layout(), self._map))
        self._calls = []
        self._backwards += 1

    def after_backward(self, roots: list[Tensor], scaler: Any) -> None:
        # A scaled loss is meant to overflow now and then, which says nothing of the true gradient.
        if scaler is not None or self._probes is None or (value := self._probes.norm()) is None:
            return
        if math.isfinite(value):
            self._jumps.note_gradient(value)
        elif self._begins():
            with torch.no_grad():
                self._tell(trace_backward(roots, self._layout(), self._map))

    def _begins(self) -> bool:
        """Note a NaN, and say whether it is a new one that is to be traced."""
        was_broken, self._broken_at = self._broken_at is not None, self._index
        if was_broken or (self._traces >= _FREE_TRACES and self._index < self._traced_at + _STEPS_A_TRACE):
            return False
        self._traces, self._traced_at = self._traces + 1, self._index
        self._schedule.note_jump()
        return True

    def _tell(self, trace: Trace) -> None:
        fields, log = trace.described(self._layout(), self._map), self._log
        self._notes(Reading(lambda step, *_: log.add_origin(NanOrigin(step, **fields))))
        if self._has_modules and (self._map is None or len(fields.get("modules", ())) > 1):
            self._unplaced, self._wants_map = trace, True

    def _make_map(self, roots: list[Tensor]) -> None:
        self.after_forward()  # a trainer runs the backward within its step
        recording, self._recording = self._recording, None
        if recording is None:
            self._wants_map = self._compiler.allows_hooks
            return
        self._map, self._wants_map = ModuleMap(recording, Graph(root.grad_fn for root in roots)), False
        if (trace := self._unplaced) is not None:
            self._unplaced, log = None, self._log
            fields = trace.described(self._layout(), self._map)
            self._notes(Reading(lambda *_: log.amend_origin(**fields)))


class DeferredVitals(Vitals):
    """Leaves the values to the sender's thread, which can tell only in which pass a NaN began."""

    def __init__(self, schedule: SampleSchedule, log: CheckLog, notes: Notes) -> None:
        super().__init__(schedule, log, notes)
        self._values: dict[str, Tensor] = {}
        self._broken_at: int | None = None  # the sender's

    def before_backward(self, roots: list[Tensor], loss: Tensor | None) -> None:
        first = next((one for one in self._take_inputs()[:1] if can_be_read(one)), None)
        self._values = {} if loss is None else {"forward": local_part(loss.detach()).reshape(())}
        if first is not None and loss is not None:
            self._values["input"] = torch.linalg.vector_norm(local_part(first.detach()), math.inf)

    def after_backward(self, roots: list[Tensor], scaler: Any) -> None:
        values, self._values = self._values, {}
        if scaler is None and self._probes is not None and (gradients := self._probes.gradients()):
            values["backward"] = stacked(norms_of(gradients)).sum()
        if values:
            self._notes(
                Reading(partial(self._judge, [*values], self._backwards), [stacked([*values.values()])])
            )
        self._backwards += 1

    def _judge(self, names: list[str], place: int, step: int, _: float, numbers: list[Any]) -> News:
        values = dict(zip(names, numbers[0], strict=True))
        broken = [name for name, value in values.items() if not math.isfinite(value)]
        if broken in ([], ["input"]):  # a model may fill in missing values itself
            if "forward" in values:
                self._jumps.note_loss(place, values["forward"])
            if "backward" in values:
                self._jumps.note_gradient(values["backward"])
            if self._broken_at is None or self._broken_at == step:
                return None
            self._broken_at = None
            return self._log.amend_origin(over_at=step + 1)
        was_broken, self._broken_at = self._broken_at is not None, step
        if was_broken:
            return None
        self._schedule.note_jump()
        return self._log.add_origin(
            NanOrigin(step, "input" if "input" in broken else broken[0], detail="no wait")
        )
