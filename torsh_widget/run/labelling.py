"""Reading and changing a run's tags and note, in its folder or on its relay."""

import time
from contextlib import closing
from pathlib import Path

from ..errors import TorshWidgetError
from ..protocol.folders import journals_in
from ..protocol.labels import Change, Labels, read_labels
from ..protocol.relabelling import relabel
from ..sources.relay.questions import call, relabel_on
from ..sources.sink import Sink


class Labeller:
    """A folder's file is read at each question, so a loaded run sees another process's change too."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._known = Labels()

    def read(self) -> tuple[Labels, str]:
        """The labels as they were last read, and why they cannot be read now."""
        if (folder := self._sink.report.folder) is None:
            return self._sink.report.labels, ""
        try:
            if (labels := read_labels(folder)) != self._known and self._is_still_in(folder):
                self._known = labels
        except TorshWidgetError as error:
            return self._known, str(error)
        return self._known, ""

    def store(self, change: Change, name: str) -> None:
        report = self._sink.report
        if report.folder is not None:
            if not self._is_still_in(report.folder):
                raise TorshWidgetError(
                    f"The run {name!r} is no longer in {report.folder}. If it was renamed, open it again."
                )
            relabel(report.folder, change)
        elif report.relay is not None and report.relay_folder is not None and self._streams():
            with closing(call(*report.relay)) as client:
                labels = relabel_on(client, report.relay_folder, self._streams()[0], change)
            self._sink.note_labels(labels, time.monotonic())
        else:
            raise TorshWidgetError(self.obstacle())

    def obstacle(self) -> str:
        """Why the run has no place for labels; empty if it has one."""
        report = self._sink.report
        if report.route == "log":
            return "Another tool's log cannot have tags or a note: torsh_widget writes nothing beside it."
        if report.route == "json":
            return "A JSON stream has no place for tags or a note. Tag its recording: see run.record(name)."
        if not self._streams():
            return "The run has not started, so it cannot have tags or a note yet."
        if report.folder is None and report.relay_folder is None:
            return "A worker's address gives no place for tags or a note. Open the run by its name."
        return ""

    def _streams(self) -> list[int]:
        with self._sink.held():
            return list(self._sink.history.streams)

    def _is_still_in(self, folder: Path) -> bool:
        """Another run may have taken the name of one that was renamed or deleted."""
        try:
            stored, own = {journal.stream for journal in journals_in(folder)}, self._streams()
        except OSError as error:
            raise TorshWidgetError(f"Cannot read the run's folder {folder}: {error.strerror}.") from None
        return not stored.isdisjoint(own or stored)
