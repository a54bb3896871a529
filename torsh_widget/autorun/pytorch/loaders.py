"""Passes over DataLoaders, told to a run as `pub.batches` would tell them."""

import re
import weakref
from inspect import CO_GENERATOR
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any

from ...worker.bystander import Bystander
from ...worker.outbox import clock
from ...worker.steps.schedule import LoaderPass
from ...worker.values.loader_samples import LoaderSamples
from ...worker.values.sampler_length import has_harmless_length
from ..frames import is_plumbing, lines_now, module_of, stack

# These hold one batch back, and hand it out when they fetch the next.
_LOOKS_AHEAD = re.compile(r"^accelerate\.data_loader|prefetch|preload|^timm\.data\.loader", re.IGNORECASE)


class Pass:
    """One iteration over a DataLoader."""

    def __init__(self, iterator: Any) -> None:
        self.iterator = weakref.ref(iterator)
        self.batches = 0  # that the loop was given
        self.has_run_out = False
        self._samples = LoaderSamples(iterator)
        self._held: list[int | None] = []
        try:
            self.length: int | None = len(iterator) if has_harmless_length(iterator) else None
        except Exception:  # loaders of unknown length raise all sorts
            self.length = None
        fetcher = next(one for one in stack() if not module_of(one).startswith(("torsh_widget.", "torch.")))
        function = getattr(fetcher.f_code, "co_qualname", fetcher.f_code.co_name)
        self.looks_ahead = _LOOKS_AHEAD.search(f"{module_of(fetcher)}.{function}") is not None
        self.is_dealt_out = function.endswith("_fetch_batches")  # Accelerate fetches here for all ranks
        self.lines = lines_now()
        self._callers = [(id(one), one.f_code, one.f_lineno) for one in stack() if not is_plumbing(one)]
        self.is_relayed = any(code.co_flags & CO_GENERATOR for _, code, _ in self._callers[:1])

    def relays_to(self, frame: FrameType) -> list[tuple[CodeType, int]]:
        """The script's code and lines through which this frame asked for the first batch."""
        return [(code, line) for _, code, line in takewhile(lambda one: one[0] != id(frame), self._callers)]

    @property
    def is_left_at_once(self) -> bool:
        return self.batches == 1 and self.length != 1 and not self.has_run_out and self.iterator() is None

    def take(self, batch: object) -> list[int | None]:
        """The samples of the batch that the loop now gets, if it gets one."""
        self._held.append(self._samples.count(batch))
        return self._hand_out(keep=self.looks_ahead)

    def run_out(self) -> list[int | None]:
        self.has_run_out = True
        return self._hand_out(keep=0)

    def _hand_out(self, keep: int) -> list[int | None]:
        given = [self._held.pop(0)] if len(self._held) > keep and not self.is_dealt_out else []
        del self._held[:-1]
        self.batches += len(given)
        return given


class Epochs:
    """The passes as one run knows them."""

    def __init__(self, worker: Bystander) -> None:
        self._worker = worker
        self._sources: dict[Pass, LoaderPass] = {}
        self._is_sampling = False
        self._has_run_out = False  # the pass that counted last

    @property
    def training_pass(self) -> Pass | None:
        """The one under way that has fed a step."""
        return next((one for one, source in self._sources.items() if source.counted), None)

    @property
    def in_use(self) -> list[Pass]:
        """That one, and those that are zipped with it."""
        return [one for one, source in self._sources.items() if source.counted or source.is_zipped]

    def is_through(self, batches: int | None) -> bool:
        """Whether the loop has had the epoch's last batch. `batches` is for one that takes only some."""
        if batches is None:
            return self._has_run_out if (one := self.training_pass) is None else one.has_run_out
        return any(one.batches >= batches for one in self.in_use) or not self.in_use

    def add_batch(self, of: Pass, samples: int | None) -> None:
        # With `next(iter(loader))` at each step, a pass is no epoch.
        self._is_sampling = (self._is_sampling and of.batches == 1) or of.is_left_at_once
        if not self._is_sampling:
            if of not in self._sources:
                self._sources[of] = self._worker.begin_pass(of.length)
                self._sources[of].may_cycle = of.is_relayed
            self._worker.timer.begin_batch(self._sources[of], clock(), samples)

    def end(self, ended: Pass) -> None:
        if (source := self._sources.pop(ended, None)) is not None:
            self._is_sampling |= source.counted and ended.is_left_at_once
            self._has_run_out = ended.has_run_out if source.counted else self._has_run_out
            self._worker.timer.end_pass(source)
