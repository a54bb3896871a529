"""The command's loop."""

import os
import signal
import time
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing

from ... import wording
from ...analysis.thresholds import Thresholds
from ...errors import TorshWidgetError
from ...transport.addresses import is_address
from ..messages import in_terminal_words, log, say
from .delivery import Delivery
from .memory import MemoryFile
from .recipient import Recipient
from .run_watch import RunWatch
from .service import Service, silenced_libraries, stated_urls

_LOOK_EVERY = 0.5
_LAST_SEND = 10.0  # seconds that a message on its way is given when the command is stopped
_TRIES_ONCE = 3


class _StopSignals:
    """A stop between sending a message and noting that would send it again. A second signal does not wait."""

    def __init__(self) -> None:
        self._has_come = False
        self._handlers = {one: signal.signal(one, self._note) for one in (signal.SIGINT, signal.SIGTERM)}

    def _note(self, *_: object) -> None:
        self._has_come = True
        self.close()

    def wait(self, seconds: float) -> bool:
        time.sleep(0 if self._has_come else seconds)
        return self._has_come

    def close(self) -> None:
        for one, handler in self._handlers.items():
            signal.signal(one, handler)


def notify(options: Namespace, started: float) -> int:
    if not all(urls := stated_urls(options.to)):
        raise TorshWidgetError("There is no URL to send to. Pass --to URL, or set TORSH_WIDGET_NOTIFY.")
    with silenced_libraries(), closing(_StopSignals()) as stopping, ExitStack() as cleanup:
        services = [Service(url, number) for number, url in enumerate(urls, 1)]
        watch = RunWatch(options.target, options.dir, Thresholds(**dict(options.threshold)))
        cleanup.callback(watch.runs.close)
        target = _whole_target(options.target, watch.runs.home)
        files = [cleanup.enter_context(closing(MemoryFile(target, url))) for url in urls]
        deliveries: list[Delivery] = []
        cleanup.callback(_stop, deliveries)
        for service, file in zip(services, files, strict=True):
            deliveries.append(Delivery(service, Recipient(file, started, service.label, urls)))
        watch.listeners += [delivery.recipient for delivery in deliveries]

        problems = _look(watch, deliveries, [])
        labels = wording.joined([service.label for service in services], "and")
        say(f"Telling {labels} of {target}: {wording.count(_begun(watch), 'run')} so far.")
        if not problems and (missing := watch.runs.missing()):
            say(in_terminal_words(missing))
        if options.once:
            return _finish(watch, deliveries, problems, stopping)
        while not stopping.wait(_LOOK_EVERY):
            problems = _look(watch, deliveries, problems)
    return 0


def _whole_target(target: str | None, home: str) -> str:
    if target is not None and (is_address(target) or os.path.isabs(target)):
        return target
    return f"{'every run' if target is None else repr(target)} in {home}"


def _begun(watch: RunWatch) -> int:
    return sum(row.status != "waiting" for row in watch.runs.rows())


def _look(watch: RunWatch, deliveries: Sequence[Delivery], known_problems: list[str]) -> list[str]:
    problems = watch.look()
    for problem in problems:
        if problem not in known_problems:
            log(in_terminal_words(problem))
    if known_problems and not problems:
        log("The runs can be read again.")
    for delivery in deliveries:
        delivery.recipient.end_look(was_whole=not (watch.runs.problem or watch.is_holding_back))
        delivery.wake()
    return problems


def _finish(
    watch: RunWatch, deliveries: Sequence[Delivery], problems: list[str], stopping: _StopSignals
) -> int:
    while watch.is_holding_back and not stopping.wait(_LOOK_EVERY):
        problems = _look(watch, deliveries, problems)
    while any(one.recipient.owed() and one.failures < _TRIES_ONCE for one in deliveries):
        if stopping.wait(0.02):
            break
    return 1 if watch.runs.problem or any(delivery.recipient.owed() for delivery in deliveries) else 0


def _stop(deliveries: Sequence[Delivery]) -> None:
    for delivery in deliveries:
        delivery.stop()
    deadline = time.monotonic() + _LAST_SEND
    for delivery in deliveries:
        delivery.join(max(deadline - time.monotonic(), 0))
        delivery.recipient.save()
        if owed := len(delivery.recipient.owed()):
            log(f"Kept {wording.count(owed, 'message')} for {delivery.service.label} until the next start.")
