"""Recording for a script that does not know of it, and so can state neither its name nor its steps."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..metric_names import is_evaluation
from ..protocol import folders
from ..protocol.claims import drop_claim
from ..protocol.media import media_file_name
from .options import publisher_options
from .outbox import LOGGED, clock
from .publisher import Publisher, session_of
from .steps.schedule import LoaderPass
from .values.flatten import Flattened


def held_publisher() -> Publisher:
    """It measures, but leaves no trace unless `Bystander.start` is called."""
    pub = Publisher.__new__(Publisher)
    pub._open(publisher_options(None, {})).is_held = True
    return pub


class Bystander:
    """Adds to a Publisher whose steps a watch or a callback counts, and never moves that count."""

    def __init__(self, pub: Publisher) -> None:
        self.pub = pub
        self._session = session = session_of(pub)
        self.warner, self.schedule, self.timer = session.warner, session.schedule, session.begin_timing()
        self.place = session.options.rank, session.options.world

    @property
    def is_open(self) -> bool:
        return self._session.is_recording

    @property
    def has_failed(self) -> bool:
        return self._session.has_failed

    def follow_training(self) -> None:
        """It has reopened a run that this process trained, so a failure from now on is that training's."""
        self._session.only_follows_training = True

    @property
    def journal(self) -> Path | None:
        return self._session.journal

    def start(self, name: str, step: int) -> None:
        """A held Publisher becomes an attempt of this run, and the step under way gets this number."""
        session, root = self._session, self._session.options.folder
        session.options = replace(session.options, name=name, folder=folders.run_folder(root, name))
        self.pub._name = name
        self.timer.renumber_first_step(step)
        session.start()

    def close(self, error: BaseException | None = None) -> None:
        self._session.is_held = False
        self._session.close(error)

    def withdraw(self) -> None:
        """Close, and take this worker's files out of the run's folder."""
        self.close()
        if (journal := self._session.journal) is None:
            return
        folder = journal.parent
        with suppress(OSError, StopIteration):
            me = next(one for one in folders.journals_in(folder) if str(one) == journal.name)
            for path in (journal, journal.with_suffix(".endpoint"), folder / media_file_name(me.stream)):
                path.unlink(missing_ok=True)
            if all(one.attempt != me.attempt for one in folders.journals_in(folder)):
                drop_claim(folder, me.attempt)
                folder.rmdir()

    def step_of(self, names: Mapping[str, Any]) -> int:
        """Where `log` would put these."""
        if (step := self.timer.step) is None:
            return self.schedule.start_step
        if (watched := self.timer.watched) is None:
            return step
        return max(step + watched.steps_to_log(any(map(is_evaluation, names))), self.schedule.start_step)

    def put(self, values: Mapping[str, Any], step: int) -> None:
        """No name has a meaning here, so not even `step` or `epoch` moves anything."""
        session, now = self._session, clock()
        flat = Flattened(values, self.warner)
        if flat.numbers:
            session.outbox.put(step, now, flat.numbers, LOGGED)
        if (on_device := flat.deferred()) is not None:
            session.outbox.put_deferred(step, now, on_device, LOGGED)
        if flat.media:
            for item in session.queue_media(flat.media, now):
                item.step = step
            session.outbox.note_news()

    def begin_pass(self, length: int | None) -> LoaderPass:
        return LoaderPass(self.schedule, length)
