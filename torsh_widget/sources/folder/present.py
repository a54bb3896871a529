"""The newest frames of long journals, which are shown while their past is being read."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

from ...protocol.batches import FrameBatch
from ...protocol.frames import NO_STEPS, Frame
from ...protocol.journal import JournalReader
from ...protocol.seeking import tails
from ..sink import Sink
from .journals import JournalFile

_ALL_TAILS = 1 << 20
_SHORTEST_TAIL, _LONGEST_TAIL = 4 << 10, 128 << 10
_FURTHEST = 16  # times a tail's length, that it goes back for rows
_HEARTBEAT_BYTES = 32  # a job that is slow to start begins with many


class Present:
    """Follows the ends of journals. What is amiss in them is left for the whole reading to tell."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._readers: dict[int, JournalReader] = {}
        self.batches: list[FrameBatch] = []  # of the tails, in case their journals go before they are read

    def follow(self, journals: Iterable[JournalFile], count: int) -> None:
        length = min(max(_ALL_TAILS // max(count, 1), _SHORTEST_TAIL), _LONGEST_TAIL)
        with self._sink.held():
            for journal in journals:
                journal.check_writer()
                with suppress(OSError), journal.path.open("rb", buffering=0) as file:
                    self._read(journal, file, length)
                self._sink.note_process(journal.stream, journal.has_writer)
                if journal.is_relayed:
                    self._sink.note_relayed(journal.stream, was_missed=False)

    def _read(self, journal: JournalFile, file: BinaryIO, length: int) -> None:
        age = 0.0
        if (reader := self._readers.get(journal.stream)) is None:
            age = journal.age()
            # The first rows tell whether steps and epochs are counted from 0.
            for frame in islice(
                JournalReader(piece_bytes=_SHORTEST_TAIL).read(file), length // _HEARTBEAT_BYTES
            ):
                self._sink.take(frame, age)
                if _has_rows(frame):
                    break
            reader = self._readers[journal.stream] = JournalReader(_start_of_tail(file, length))
        for batch in reader.read_batches(file):
            if isinstance(batch, FrameBatch):
                self._sink.take_batch(batch, age)
                self.batches.append(batch)


def _start_of_tail(file: BinaryIO, length: int) -> int:
    """Far enough back for some rows, unless the job has logged none for very long."""
    start, size = 0, file.seek(0, os.SEEK_END)
    for start, frames, _ in tails(file, length):
        with_rows = sum(map(_has_rows, frames))
        if with_rows >= 2 or (frames and size - start >= _FURTHEST * length):
            break
    return start


def _has_rows(frame: Frame) -> bool:
    return (frame.min_step, frame.max_step) != NO_STEPS
