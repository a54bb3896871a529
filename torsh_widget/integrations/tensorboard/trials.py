"""Which `add_hparams` calls are one trial. The folder's run shows one, and each other gets a run."""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from ...metric_names import is_evaluation
from ...worker.interface import Publisher, is_disabled, publisher_options, unused_name
from ..trackers.aliases import add_alias, find_run
from ..trackers.unserved import warner
from .course import Course


@dataclass
class Trial:
    settings: dict[str, Any] = field(default_factory=dict)
    results: dict[str, Any] = field(default_factory=dict)
    name: str | None = None  # its `run_name`

    @property
    def has_results(self) -> bool:
        """Scripts declare their results before training, as 0 or -1."""
        return any(result not in (0, -1) for result in self.results.values())

    def contradicts(self, other: "Trial") -> bool:
        if None not in (self.name, other.name) and self.name != other.name:
            return True
        return any(repr(self.settings.get(key, one)) != repr(one) for key, one in other.settings.items())

    def is_repeated_by(self, other: "Trial") -> bool:
        """As in TensorBoard, calls with one `run_name` are one trial."""
        is_named = self.name is not None and self.name == other.name
        return not (is_named or self.results.keys().isdisjoint(other.results))

    def add(self, other: "Trial") -> None:
        self.settings |= other.settings
        self.results |= other.results
        self.name = self.name or other.name


class Trials:
    """Those of one folder. Each may have a writer or a process of its own, so the run keeps count."""

    def __init__(self, folder: str, course: Course) -> None:
        self._folder, self._course = folder, course
        self._shown, self._count, self._run = Trial(), 1, ""  # as stored
        self._given = Trial()  # what these writers have given the run
        self._has_given = False  # in this attempt
        self._passed_on: Trial | None = None  # it got a run of its own, and may yet train in the folder's

    def note_attempt(self, pub: Publisher) -> None:
        pub.config.update(self._given.settings)
        pub.summary.update(self._given.results)

    def note_end(self) -> None:
        self._has_given = False

    def note_tags(self, pub: Publisher, tags: Collection[str]) -> None:
        if not self._course.has_trained and not all(map(is_evaluation, tags)):
            self._course.has_trained = True
            if (trial := self._passed_on) is not None:
                self._load()
                self._make_room(pub)
                self._show(pub, Trial(trial.settings))
        if not self._given.results.keys().isdisjoint(tags):  # a result whose curve goes on was a placeholder
            self._load()
            for name in self._given.results.keys() & tags:
                del self._given.results[name], pub.summary[name]
                self._shown.results.pop(name, None)
            self._store()

    def record(self, trial: Trial, publisher: Callable[[], Publisher]) -> None:
        self._load()
        course = self._course
        goes_on, has_trained, course.goes_on, course.has_trained = (
            course.goes_on,
            course.has_trained,
            None,
            False,
        )
        is_repeat = self._shown.is_repeated_by(trial) and (self._shown.has_results or not has_trained)
        if is_repeat and goes_on and repr(self._shown.settings) == repr(trial.settings):
            warner.warn(
                "hparams again",
                "add_hparams was called again with the same settings as the training went on, so the "
                "run keeps the newest results. To keep each call's, give each a run_name=",
            )
        elif is_repeat or self._shown.contradicts(trial):
            if self._has_given or (trial.has_results and not has_trained):
                self._count += 1
                self._give_run_to(trial, self._count)
                self._passed_on = None if self._has_given else trial
                self._store()
                return
            self._make_room(publisher())
        self._show(publisher(), trial)

    def _make_room(self, pub: Publisher) -> None:
        """The run's curves are another trial's now."""
        if self._shown.has_results:
            self._give_run_to(self._shown, self._count)
            self._count += 1
        for name in self._shown.settings:
            del pub.config[name]
        for name in self._shown.results:
            del pub.summary[name]
        self._shown, self._given = Trial(), Trial()

    def _show(self, pub: Publisher, trial: Trial) -> None:
        self._given.add(trial)
        self._shown.add(trial)
        self._run, self._has_given, self._passed_on = pub.name, True, None
        pub.config.update(trial.settings)
        pub.summary.update(trial.results)
        self._store()

    def _give_run_to(self, trial: Trial, number: int) -> None:
        if not is_disabled():
            me, wanted = publisher_options(None, {}), f"{self._run}/{trial.name or f'trial-{number}'}"
            with Publisher(unused_name(me.folder, wanted, me.rank, me.world), config=trial.settings) as pub:
                pub.summary.update(trial.results)

    def _alias(self) -> str:
        """Every rank may make the same call."""
        return f"trials of rank {publisher_options(None, {}).rank} in {self._folder}"

    def _load(self) -> None:
        if not is_disabled() and (found := find_run(publisher_options(None, {}).folder, self._alias())):
            with suppress(ValueError, TypeError):
                shown, count = json.loads(found.text)
                self._shown, self._count, self._run = Trial(**shown), int(count), found.name

    def _store(self) -> None:
        if not is_disabled():
            text = json.dumps([asdict(self._shown), self._count])
            add_alias(publisher_options(None, {}).folder, self._run, self._alias(), text)
