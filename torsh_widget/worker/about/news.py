"""Keeping what belongs to no step until the sender asks for it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ...protocol.about import MAX_DEFINITIONS, About, Changes, Info, MetricDefinition
from ...protocol.limits import MAX_NAME_CHARS
from ..options import Options
from ..outbox import clock
from ..values.flatten import as_text
from ..values.redaction import without_key
from ..warn_once import WarnOnce
from .info import InfoGatherer
from .stores import ConfigStore, SummaryStore

_BETWEEN_CHANGES = 1.0  # seconds, so that a summary that is set at every step does not swell the journal
_NAMES_A_FRAME = 128


class AboutNews:
    def __init__(self, options: Options, warner: WarnOnce) -> None:
        self._secret = ""
        self.summary = SummaryStore(warner, self._may_record)
        self.config = ConfigStore(warner, self._may_record, options.config)
        self._gatherer: InfoGatherer | None = None
        self._warner = warner
        self._tags = list(options.tags)
        self._defined: dict[tuple[str, str], MetricDefinition] = {}  # by pattern and field, the newest last
        self._to_define: list[MetricDefinition] = []
        self._sent_defined = self._to_define
        self._next_changes = 0.0
        self._is_shut = False
        self._why_shut: str | None = None

    def start(self, secret: str, info: bool | Info, *, is_lead: bool) -> None:
        self._secret = secret
        try:
            if info is not False:
                of_driver = None if info is True else info
                self._gatherer = InfoGatherer(secret, self._warner, is_lead=is_lead, of_driver=of_driver)
        except Exception as error:
            self._warner.unexpected("learning what made the run", error)

    def shut(self, warning: str | None) -> None:
        """Record nothing from now on, with one warning if there is one to give."""
        self._is_shut, self._why_shut = True, warning

    def _may_record(self) -> bool:
        if self._why_shut is not None:
            self._warner.warn("shut about", self._why_shut)
        return not self._is_shut

    def define(self, pattern: Any, x: Any, best: Any) -> None:
        if (fault := _fault_in_definition(pattern, x, best)) is not None:
            self._warner.warn(("define", fault), f"define() was ignored: {fault}")
            return
        pattern = as_text(pattern)
        given: dict[str, Any] = {"x": x and as_text(x), "best": best and as_text(best)}
        for field, value in given.items():
            if value is None or not self._may_record():
                continue
            if self._defined.pop((pattern, field), None) is None and len(self._defined) >= MAX_DEFINITIONS:
                full = f"define() was ignored after {MAX_DEFINITIONS:,} definitions. Use patterns: 'val/*'"
                self._warner.warn("many definitions", full, in_run=True)
                continue
            self._defined[pattern, field] = MetricDefinition(pattern, **{field: value})
            self._to_define = list(self._defined.values())

    def is_awaited(self, *, is_last: bool) -> bool:
        """Whether a flush or a close has more to wait for."""
        is_gathering = self._gatherer is not None and self._gatherer.is_awaited(is_last=is_last)
        return is_gathering or bool(self.summary.waiting)

    def note_inner_changes(self) -> None:
        try:
            self.summary.note_inner_changes()
            self.config.note_inner_changes()
        except Exception as error:  # the job may have put any object there
            self._warner.unexpected("reading the summary and the config", error)

    def last(self) -> About | None:
        """For the frame that ends the attempt. It gives up on what is still to come."""
        for name in list(self.summary.waiting)[:1]:
            lost = f"the device had not computed {name!r:.80} by the end, so the summary lacks its last value"
            self._warner.warn("summary on device", lost, in_run=True)
        if self._gatherer is not None:
            self._gatherer.give_up()
        return self._info()

    def _info(self) -> About | None:
        info = None if self._gatherer is None else self._gatherer.news()
        return None if info is None else About(info=info)

    def first(self) -> About | None:
        """For the frame that names the run."""
        return About(tags=self._tags) if self._tags else None

    def take(self, *, at_once: bool) -> Iterator[About]:
        """Each is for a frame of its own."""
        if (info := self._info()) is not None:
            yield info
        if not at_once and clock() < self._next_changes:
            return
        news = [About(summary=part) for part in self._in_parts(self.summary.take_changes())]
        news += [About(config=part) for part in self._in_parts(self.config.take_changes())]
        if (defined := self._to_define) != self._sent_defined:
            self._sent_defined = defined
            news.append(About(defined=defined))
        if news:
            self._next_changes = clock() + _BETWEEN_CHANGES
        yield from news

    def _in_parts(self, changes: Changes) -> Iterator[Changes]:
        if changes.removed:
            yield Changes(removed=without_key(changes.removed, self._secret))
        items = iter(changes.values.items())
        while part := dict(islice(items, _NAMES_A_FRAME)):
            yield Changes(without_key(part, self._secret))


def _fault_in_definition(pattern: Any, x: Any, best: Any) -> str | None:
    if not _is_name(pattern):
        return f"it takes a metric's name or a pattern such as 'val/*', not {pattern!r:.60}"
    if x is not None and not _is_name(x):
        return f"x is the name of another metric, not {x!r:.60}"
    if best is not None and not (isinstance(best, str) and best in ("min", "max")):
        return f"best is 'min' or 'max', not {best!r:.60}"
    return None


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and 0 < len(name) <= MAX_NAME_CHARS
