"""A worker's exception as a finding tells it. PyTorch wraps those that come from a DataLoader's workers."""

import re

from ..history.stream import Stream
from .endings import error_of

_LONGEST_ERROR = 300
_WRAPPER = re.compile(r"[\w.]+: Caught \w+ in (.+?)\.\nOriginal Traceback")
_FRAME = re.compile(r'^ +File ".+", line \d+.*\n( .*\n)*', re.MULTILINE)
_DEAD_WORKER = re.compile(r"RuntimeError: DataLoader worker \(pid.*\) (is killed by|exited unexpectedly)")
_SIGNAL = re.compile(r"DataLoader worker \(pid \d+\) is killed by signal: (Killed|Bus error|\w+)")
_OUT_OF_MEMORY = "the out-of-memory killer in the host's log, and try fewer workers or smaller batches"
_BY_SIGNAL = {
    "Killed": f"look for {_OUT_OF_MEMORY}",
    "Bus error": "its batches may have filled /dev/shm, so enlarge that, or try fewer workers",
    "Terminated": "see what sent it SIGTERM",
}


def error_text(stream: Stream) -> str:
    """On one line. Of a wrapped exception it gives the original, which comes last."""
    text, place = error_of(stream), ""
    if wrapper := _WRAPPER.match(text):
        whole = _traceback(stream) or text  # the error itself may have been cut short
        if frames := list(_FRAME.finditer(whole)):
            text, place = whole[frames[-1].end() :], f", in {wrapper[1][:100]}"
    text = " ".join(text.split())
    return (text if len(text) <= _LONGEST_ERROR else f"{text[:_LONGEST_ERROR]}…") + place


def advice_on_dead_loader(stream: Stream) -> str | None:
    """Set if a DataLoader's worker died. That is raised at whichever line the rank had reached."""
    if not _DEAD_WORKER.match(error_of(stream)):
        return None
    if (signal := _SIGNAL.search(error_of(stream) + _traceback(stream))) is None:
        return f"see the job's output for why the worker ended, or else look for {_OUT_OF_MEMORY}"
    return _BY_SIGNAL.get(signal[1], "look for a crash of native code in the dataset, with num_workers=0")


def _traceback(stream: Stream) -> str:
    return (stream.goodbye and stream.goodbye.traceback) or ""
