"""When each row was logged."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ...errors import ignoring
from ...protocol.limits import LATEST_TIME
from .. import spellings
from .iso_times import IsoTimes, are_iso_times
from .reader import Floats, ParseReport, RowGroup

_SERIAL_DAYS = 32_874, 73_051  # the years 1990 to 2099, as a spreadsheet counts them
_SHORT_DATE = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(?:\d{4}|\d\d)(?!\d)")
_TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)?", re.IGNORECASE)
_RAY_TIME = re.compile(r"_(\d\d)-(\d\d)-(\d\d)$")
_LOGGING_MILLISECONDS = re.compile(r"(?<=:\d\d),(?=\d+$)")


class TimeParser:
    def __init__(self, report: ParseReport) -> None:
        self._report = report
        self._is_day_first: bool | None = None
        self._undated: set[str] = set()

    def take_times(self, group: RowGroup) -> Floats:
        """Unix seconds, or NaN. The column that gave them is taken out of the group."""
        if group.times is not None:
            return np.where((group.times > 0) & (group.times < LATEST_TIME), group.times, np.nan)
        size = len(group.lines)
        for spelling in spellings.TIMES[: 1 if group.is_exact else None]:
            name = spelling if group.is_exact else spellings.find([spelling], [*group.numbers, *group.texts])
            if name in group.numbers and name is not None:
                values = group.numbers[name].values
                unit = spellings.units_a_second(np.sort(values)[len(values) // 2])
                if unit or group.is_exact:
                    seconds = group.spread(name) / (unit or 1)
                    del group.numbers[name]
                    return np.where((seconds > 0) & (seconds < LATEST_TIME), seconds, np.nan)
                self._note_serial_days(group, name)
            elif isinstance(parsed := group.texts.get(name or ""), IsoTimes):
                return parsed.seconds
            elif name is not None and group.texts.get(name) and (texts := _with_dates(group, name)):
                times = np.full(size, np.nan)
                times[list(texts)] = self._parse(
                    name, list(texts.values()), [group.lines[row] for row in texts]
                )
                return times
        return np.full(size, np.nan)

    def _note_serial_days(self, group: RowGroup, name: str) -> None:
        """Warns of a spreadsheet's dates. Only the first number counts, as a duration may grow as large."""
        rows, values = group.numbers[name]
        if name not in self._undated and _SERIAL_DAYS[0] <= values[0] < _SERIAL_DAYS[1]:
            cause = (
                f"{values[0]:g} in {name!r} may be a spreadsheet's date or a duration, so it stays a metric. "
                "For times, write YYYY-MM-DD."
            )
            self._report.remark("dates", group.lines[rows[0]], cause)
        self._undated.add(name)

    def _parse(self, name: str, texts: list[str], lines: list[int]) -> Floats:
        if not are_iso_times(texts):
            if not self._knows_order(texts, lines):
                return np.full(len(texts), np.nan)
            texts = [_LOGGING_MILLISECONDS.sub(".", _RAY_TIME.sub(r" \1:\2:\3", text)) for text in texts]
        moments = pd.Series(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce").as_unit("us"))
        if (others := moments.isna()).any():
            with ignoring(Warning):
                rest = [text for text, is_other in zip(texts, others, strict=True) if is_other]
                moments[others] = pd.to_datetime(
                    rest, format="mixed", dayfirst=bool(self._is_day_first), utc=True, errors="coerce"
                ).as_unit("us")
        seconds = pd.DatetimeIndex(moments).to_numpy("datetime64[us]").astype(np.int64) / 1e6
        unread = np.flatnonzero((seconds <= 0) | (seconds > LATEST_TIME))
        if len(unread):
            first = unread[0]
            self._report.skip(lines[first], f"with no date in {name!r}", len(unread), "cell", texts[first])
        seconds[unread] = np.nan
        return seconds

    def _knows_order(self, texts: list[str], lines: list[int]) -> bool:
        dates = [
            (date, line) for text, line in zip(texts, lines, strict=True) if (date := _SHORT_DATE.match(text))
        ]
        for date, _ in dates:
            if self._is_day_first is None and (date[2] == "." or max(int(date[1]), int(date[3])) > 12):
                self._is_day_first = int(date[3]) <= 12
        doubtful = [(date, line) for date, line in dates if int(date[1]) != int(date[3])]
        if self._is_day_first is None and doubtful:
            date, line = doubtful[0]
            cause = (
                f"{date[0]!r} may give the day or the month first, so times were left out. Write YYYY-MM-DD."
            )
            self._report.remark("dates", line, cause)
            return False
        return True


def _with_dates(group: RowGroup, name: str) -> Mapping[int, str]:
    """A time of day needs the date from another column. Alone it may as well be a duration."""
    texts = group.texts[name]
    first = next(iter(texts.values()))
    if not _TIME_OF_DAY.fullmatch(first):
        return texts if len(re.findall(r"\d", first)) > 4 else {}
    dates = group.texts.get(spellings.find(["date"], group.texts) or "", {})
    return {row: f"{dates[row]} {text}" for row, text in texts.items() if row in dates}
