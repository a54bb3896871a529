"""What a run's folder tells of the workers that have written there."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..errors import FormatError
from ..protocol.claims import read_claim
from ..protocol.content import Goodbye
from ..protocol.endpoint import Endpoint, Marks, are_of_two_launches
from ..protocol.folders import JournalName, journals_in
from ..protocol.seeking import last_frame


@dataclass
class StoredWorker:
    """One journal's worker. Each file is read once, and only if it is asked about."""

    name: JournalName
    folder: Path

    @cached_property
    def path(self) -> Path:
        return self.folder / str(self.name)

    @cached_property
    def endpoint(self) -> Endpoint | None:
        if (endpoint := Endpoint.read(self.path)) is not None:
            return endpoint
        claim = read_claim(self.folder, self.name.attempt)  # its worker may be starting just now
        return claim.process if claim is not None and claim.rank == self.name.rank else None

    @cached_property
    def goodbye(self) -> Goodbye | None:
        with suppress(OSError, FormatError), self.path.open("rb") as file:
            frame, _ = last_frame(file)
            return None if frame is None else frame.body().goodbye
        return None

    @cached_property
    def has_process(self) -> bool | None:
        """None where that cannot be seen, as on another host."""
        return None if self.endpoint is None else self.endpoint.is_alive()

    @property
    def has_finished(self) -> bool:
        return self.goodbye is not None and self.goodbye.error is None

    @property
    def may_be_running(self) -> bool:
        return self.has_process is not False and self.goodbye is None

    def is_of_another_launch(self, marks: Marks) -> bool:
        return self.endpoint is not None and are_of_two_launches(self.endpoint.marks, marks)

    def written_at(self) -> float:
        with suppress(OSError), self.path.open("rb"):  # opening refreshes NFS
            return self.path.stat().st_mtime
        return 0.0


def stored_workers(folder: Path) -> list[StoredWorker]:
    """The oldest attempt first. A folder that cannot be read has none."""
    with suppress(OSError):
        return [StoredWorker(name, folder) for name in journals_in(folder)]
    return []
