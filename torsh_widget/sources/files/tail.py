"""Reading a file as it grows, in bytes or in lines."""

import codecs
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .reader import ParseReport, Progress, StartOver

LONGEST_LINE = 16 << 20
TOO_LONG = f"the line is longer than {LONGEST_LINE:,} characters, which is the limit."
_CHUNK = 1 << 19
_COMPARED_BYTES = 4096
_AS_WINDOWS_1252 = "torsh_widget.windows-1252"


class Tail:
    """Reads a growing file's new bytes. It keeps no descriptor open, so thousands can be followed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.offset = self.size = 0  # the size is that at the last read
        self._first = self._last = b""

    def chunks(self, size: int = _CHUNK) -> Iterator[bytes]:
        while chunk := self._next(size):
            yield chunk

    def _next(self, size: int) -> bytes:
        with self._path.open("rb") as file:
            first = file.read(len(self._first))
            file.seek(self.offset - len(self._last))
            if first != self._first or file.read(len(self._last)) != self._last:
                raise StartOver
            chunk, self.size = file.read(size), os.fstat(file.fileno()).st_size
        self.offset += len(chunk)
        self._first += chunk[: _COMPARED_BYTES - len(self._first)]
        self._last = (self._last + chunk[-_COMPARED_BYTES:])[-_COMPARED_BYTES:]
        return chunk


def text_decoder(head: bytes) -> codecs.IncrementalDecoder:
    """For UTF-8, UTF-16 or UTF-32, with or without a mark. Bytes that are not UTF-8 are Windows-1252.

    Detectors that go by statistics misread logs, which have few letters among their digits.
    """
    # A log that was truncated under its writer begins with zeros, which tell nothing.
    encoding = json.detect_encoding(head) if any(head[:4]) else "utf-8"
    return codecs.getincrementaldecoder(encoding)(_AS_WINDOWS_1252 if "utf-8" in encoding else "replace")


def _as_windows_1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS_1252, _as_windows_1252)


def split_lines(text: str) -> list[str]:
    """With their endings, which are LF, CRLF or CR and nothing else."""
    return io.StringIO(text, newline="").readlines()


class LineBatch:
    """Consecutive lines as one text, since a reader may have no need to part them."""

    def __init__(self, first: int, text: str) -> None:
        self.first = first  # the number of its first line
        self.text = text
        self.data = text.encode()
        self.is_whole = is_whole(text)
        codes = np.frombuffer(self.data, np.uint8)
        is_break = codes == ord("\n")
        if "\r" in text:
            is_return = codes == ord("\r")
            is_return[:-1] &= ~is_break[1:]
            is_break |= is_return
        self.height = int(np.count_nonzero(is_break)) + (not self.is_whole)

    def lines(self) -> list[str]:
        return split_lines(self.text)


class Lines:
    """Reads the new lines of a growing text file."""

    def __init__(self, path: Path, report: ParseReport) -> None:
        self._tail = Tail(path)
        self._report = report
        self._decoder: codecs.IncrementalDecoder | None = None
        self._count = 0
        self._unfinished = ""
        self._ended_on_return = self._took_unfinished = False

    def batches(self, is_final: bool) -> Iterator[LineBatch]:
        """New lines. Only the very last one can lack its ending."""
        for chunk in self._tail.chunks():
            if self._took_unfinished:
                raise StartOver
            self._report.progress = Progress(self._tail.offset, self._tail.size)
            self._decoder = self._decoder or text_decoder(chunk)
            text = self._decoder.decode(chunk)
            text = text.removeprefix("\n") if self._ended_on_return else text
            self._ended_on_return = text.endswith("\r")
            if len(self._unfinished) + len(text) > LONGEST_LINE:
                self._check_length(split_lines(self._unfinished + text)[0])
            if end := _end_of_last_line(text):
                batch = LineBatch(self._count + 1, self._unfinished + text[:end])
                self._count, self._unfinished = self._count + batch.height, text[end:]
                yield batch
            else:
                self._unfinished += text
        if is_final and self._unfinished and not self._took_unfinished:
            self._took_unfinished = True
            yield LineBatch(self._count + 1, self._unfinished)

    def _check_length(self, line: str) -> None:
        if len(line) > LONGEST_LINE:
            raise self._report.refusal(self._count + 1, TOO_LONG)


def _end_of_last_line(text: str) -> int:
    end = text.rfind("\n") + 1
    return max(end, text.rfind("\r", end) + 1)


def is_whole(line: str) -> bool:
    return line.endswith(("\n", "\r"))
