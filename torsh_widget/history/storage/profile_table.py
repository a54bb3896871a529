"""The sampled lines of one worker, kept as rows so that they can leave memory."""

from functools import lru_cache
from struct import pack
from typing import Any, NamedTuple, TypeVar

from ...errors import FormatError
from ...protocol import definitions
from ...protocol.content import Block
from ...protocol.limits import MAX_NAME_CHARS
from ...protocol.profile import MOST_LINE_TIMES, ProfileWindow
from .chunks import Cache
from .table import Table

COLUMNS = ("last step", "place", "microseconds", "samples", "steps")  # a row's own step is its window's first
_MOST_PLACES = 20_000
_MOST_REMEMBERED = 256

Question = tuple[int, int, float]  # it begins with a range of steps
Answer = TypeVar("Answer")


class Place(NamedTuple):
    """Where a sample found a thread."""

    where: str
    phase: str | None
    kind: int  # one of those in `protocol/profile.py`


class SavedPlaces(NamedTuple):
    places: list[Place]
    longest: int
    windows: int


class ProfileTable:
    """One row for each line of each window. Raises `FormatError` for a window that makes no sense."""

    def __init__(self, rank: int, cache: Cache, saved: SavedPlaces | None = None) -> None:
        self.rows = Table((rank, True, COLUMNS), cache)
        # `longest` is the most steps from a window's first to its last.
        self.places, self.longest, self.windows = saved or SavedPlaces([], 0, 0)
        self._numbers = {place: number for number, place in enumerate(self.places)}
        self._answers: dict[Question, Any] = {}

    def recall(self, question: Question) -> Any:
        """What was remembered, unless a window has come for those steps since."""
        return self._answers.get(question)

    def remember(self, question: Question, answer: Answer) -> Answer:
        if len(self._answers) >= _MOST_REMEMBERED:
            del self._answers[next(iter(self._answers))]
        self._answers[question] = answer
        return answer

    def saved(self) -> SavedPlaces:
        return SavedPlaces(self.places, self.longest, self.windows)

    def add(self, window: ProfileWindow) -> None:
        lines, values = _unpacked(window.lines), []
        if not window.times or window.last_step < window.first_step:
            raise FormatError("a window has no samples, or no steps")
        if any(one.line >= len(lines) or len(one.phase or "") > MAX_NAME_CHARS for one in window.times):
            raise FormatError("a window's times do not match its lines")
        for one in window.times:
            place = Place(lines[one.line], one.phase, one.kind)
            values += [window.last_step, self._number_of(place), one.microseconds, one.samples, window.steps]
        self._answers = {
            asked: known for asked, known in self._answers.items() if asked[1] < window.first_step
        }
        rows = len(window.times)
        steps, times = pack("<q", window.first_step) * rows, pack("<d", window.time) * rows
        self.rows.extend([Block(COLUMNS, steps, times, pack(f"<{len(values)}d", *values))], rows)
        self.longest, self.windows = max(self.longest, window.last_step - window.first_step), self.windows + 1

    def _number_of(self, place: Place) -> int:
        if (number := self._numbers.get(place)) is None:
            if len(self.places) >= _MOST_PLACES:
                raise FormatError(f"a worker has named {_MOST_PLACES:,} lines")
            number = self._numbers[place] = len(self.places)
            self.places.append(place)
        return number


@lru_cache(maxsize=64)
def _unpacked(packed: bytes) -> tuple[str, ...]:
    lines = definitions.unpack(packed, MOST_LINE_TIMES * MAX_NAME_CHARS)[0]
    if not isinstance(lines, tuple):
        raise FormatError("a window's lines are no names")
    return lines
