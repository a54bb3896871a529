"""Which run an `init` stands for, and what a resumed one had."""

import struct
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ... import metric_names as names
from ...errors import FormatError
from ...protocol import folders
from ...protocol.about import Changes
from ...protocol.content import Block, Body, step_bounds
from ...protocol.journal import JournalReader
from ...worker.interface import coming_attempt, generated_name, publisher_options, unused_name
from ..trackers.aliases import add_alias, find_run, in_place_of
from ..trackers.unserved import warner
from .options import InitOptions, generate_id
from .summaries import Totals


@dataclass
class Earlier:
    """What the earlier attempts' journals hold."""

    next_step: int = 0
    config: dict[str, Any] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    totals: dict[str, Totals] = field(default_factory=dict)
    has_finished: bool = False

    def read(self, journal: Path) -> None:
        self.has_finished, highest, has_trained = False, -1, False
        with suppress(OSError, FormatError), journal.open("rb") as file:
            for body in (frame.body() for frame in JournalReader().read(file)):
                self._take_about(body)
                for block in body.blocks:
                    self._take_values(block)
                logged = [block for block in body.blocks if not block.measured]
                steps = [step_bounds(block)[1] for block in logged] + [item.step for item in body.media]
                highest = max([highest, *steps])
                has_trained |= any(names.is_training_loss(name) for block in logged for name in block.names)
        # An attempt that trained may have gone back to a checkpoint.
        self.next_step = highest + 1 if has_trained else max(self.next_step, highest + 1)

    def _take_about(self, body: Body) -> None:
        if body.hello is not None:
            self.config |= body.hello.config
        if body.about is not None:
            _apply(body.about.config, self.config)
            _apply(body.about.summary, self.summary)
        if body.goodbye is not None:
            self.has_finished = body.goodbye.error is None

    def _take_values(self, block: Block) -> None:
        values = struct.unpack(f"<{len(block.values) // 8}d", block.values)
        for place, name in enumerate(block.names):
            if not block.measured or name == names.EPOCH:
                totals = self.totals.setdefault(name, Totals(values[place], values[place]))
                for value in values[place :: len(block.names)]:
                    totals.add(int(value) if value.is_integer() else value)  # an epoch may go into `range`


def _apply(changes: Changes | None, values: dict[str, Any]) -> None:
    if changes is not None:
        values |= changes.values
        for name in changes.removed:
            values.pop(name, None)


def _earlier_in(folder: Path, rank: int, world: int) -> Earlier | None:
    """Other ranks of this job may have begun already, and they are not earlier."""
    attempt, chosen = coming_attempt(folder, rank, world), dict[int, folders.JournalName]()
    for journal in folders.journals_in(folder):
        if journal.attempt < attempt:
            chosen.setdefault(journal.attempt, journal)  # the lowest rank's, so that all ranks agree
    earlier = Earlier()
    for journal in chosen.values():
        earlier.read(folder / str(journal))
    return earlier if chosen else None


class Identity:
    """A run's name and id. With `is_recorded` false it leaves the folder of runs alone."""

    def __init__(self, options: InitOptions, *, is_recorded: bool) -> None:
        me = publisher_options(None, {})
        self._options, self._root, self._world, self.rank = options, me.folder, me.world, me.rank
        self.id = options.id or generate_id()
        self.earlier: Earlier | None = None
        self.full_name = f"{options.project}/{options.name or self.id}"
        self._wanted: str | None = None
        if is_recorded and not self._resume():
            wanted = options.name or options.id or generated_name(self._root, me.rank, me.world)
            self._wanted = f"{options.project}/{wanted}"
            self.full_name = unused_name(self._root, self._wanted, me.rank, me.world)

    @property
    def folder(self) -> Path:
        return folders.run_folder(self._root, self.full_name)

    def _by_id(self) -> str:
        return f"wandb {self._options.project}/{self.id}"

    def _by_place(self) -> str:
        return f"wandb {self._options.project} in {self._options.dir}"

    def _resume(self) -> bool:
        options = self._options
        if options.resume in (None, "never"):
            return False
        is_by_place = options.id is None and options.resume == "auto"
        found = find_run(self._root, self._by_place() if is_by_place else self._by_id())
        earlier = found and _earlier_in(folders.run_folder(self._root, found.name), self.rank, self._world)
        if found and earlier and not (is_by_place and earlier.has_finished):
            self.full_name, self.id, self.earlier = found.name, found.text, earlier
            return True
        if options.resume == "must":
            warner.warn(
                ("must resume", self.id),
                f"there is no run of the project {options.project!r} with the id {options.id!r} in "
                f"{self._root}, so a new one begins, and wandb.run.resumed is False",
            )
        return False

    def store(self) -> None:
        """Once the run has its folder."""
        add_alias(self._root, self.full_name, self._by_id(), self.id)
        if self._wanted is not None and self._wanted != self.full_name:
            add_alias(self._root, self.full_name, in_place_of(self._wanted))
        if self._options.resume == "auto" and self.rank == 0:
            add_alias(self._root, self.full_name, self._by_place(), self.id)
