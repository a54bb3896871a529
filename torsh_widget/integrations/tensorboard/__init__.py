"""A stand-in for `torch.utils.tensorboard.SummaryWriter`. It needs neither TensorBoard nor PyTorch."""

import atexit
import os
import socket
import sys
import time
import weakref
from contextlib import suppress
from types import TracebackType
from typing import Any

import psutil
from typing_extensions import Self

from ...worker.interface import fatal_error, is_failure, publisher_options
from ..trackers.summary_calls import SummaryCalls
from ..trackers.unserved import Unserved, guarded, warner
from .log_dirs import Seat, writers

__all__ = ["SummaryWriter"]

_UNSERVED = ("export_scalars_to_json", "file_writer", "use_metadata")  # besides any other `add_*`

_made: "weakref.WeakSet[SummaryWriter]" = weakref.WeakSet()


class SummaryWriter(SummaryCalls):
    """Records to a run that is named after `log_dir`, from the first value on. It writes no event files."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        *,
        logdir: str | os.PathLike[str] | None = None,
        write_to_disk: bool = True,
    ) -> None:
        """`logdir` and `write_to_disk` are tensorboardX's."""
        publisher_options(None, {})  # a bad variable of ours raises on the user's line
        default = os.path.join("runs", f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}")
        self.log_dir = self.logdir = log_dir or logdir or default
        self.purge_step, self.max_queue = purge_step, max_queue
        self.flush_secs, self.filename_suffix = flush_secs, filename_suffix
        self._is_wanted = write_to_disk
        self._seat = Seat(os.fspath(self.log_dir), None if purge_step is None else max(int(purge_step), 0))
        self._copied_from: int | None = None  # a process in which it was recording
        self._process, self._error_at_start = os.getpid(), id(sys.exc_info()[1])
        writers.add(self._seat)
        _made.add(self)
        if write_to_disk and "://" not in str(self.log_dir):
            with suppress(OSError):  # scripts put their checkpoints there
                os.makedirs(self.log_dir, exist_ok=True)

    def get_logdir(self) -> str | os.PathLike[str]:
        return self.log_dir

    def _may_record(self) -> bool:
        if self._copied_from is not None:
            if self._copied_from in (parent.pid for parent in psutil.Process().parents()):
                self._is_wanted = False
                warner.warn(
                    "copied writer",
                    "this SummaryWriter is a copy of one that the parent process records with, so its "
                    "values are not recorded. Give this process a writer with a log_dir of its own",
                )
            self._copied_from = None
        return self._is_wanted

    def _record(self, values: dict[str, Any], step: int | None) -> None:
        if self._may_record():
            self._seat.record(values, step)

    def _record_trial(self, settings: dict[str, Any], results: dict[str, Any], name: str | None) -> None:
        if self._may_record():
            self._seat.record_trial(settings, results, name)

    @guarded
    def flush(self) -> None:
        self._seat.flush()

    @guarded
    def close(self) -> None:
        """The run ends with the last of its writers. A later value opens it again."""
        if id(error := sys.exc_info()[1]) != self._error_at_start:
            self._note_ending(error)
        self._seat.leave()

    @guarded
    def _note_ending(self, error: BaseException | None) -> None:
        if error is not None and is_failure(error) and self._is_wanted and self._process == os.getpid():
            self._seat.fail_if_unused(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("add_") or name in _UNSERVED:
            return Unserved(f"SummaryWriter.{name}")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        """A dataset or a checkpoint may refer to its writer."""
        return vars(self) | {"_copied_from": os.getpid() if self._seat.is_taken else self._copied_from}


@atexit.register
def _tell_of_early_crash() -> None:
    error = fatal_error()
    for writer in list(_made):
        writer._note_ending(error)
