"""Windows of sampled lines for simulated jobs, as large as a real job's."""

import msgspec

from torsh_widget.protocol import definitions
from torsh_widget.protocol.profile import LineTime, ProfileWindow

SLOW_LINE = "/home/user/project/data.py:88 in __getitem__"
_SAMPLES_A_SECOND = 5
_MODEL = [f"/home/user/project/model.py:{line} in forward" for line in range(100, 150, 5)]
_LINES = [SLOW_LINE, "/home/user/project/train.py:61 in main", *_MODEL]
_PACKED = definitions.pack_names(msgspec.msgpack.encode(_LINES))


def window(first: int, last: int, time: float, data: float, compute: float, wait: float) -> ProfileWindow:
    """The times are milliseconds in all of these steps."""
    parts = [(0, "data", data), (1, "wait", wait), (1, "backward", compute * 2 / 3)]
    parts += [(2 + index, "forward", compute / 3 / len(_MODEL)) for index in range(len(_MODEL))]
    times = [
        LineTime(line, phase, round(1000 * spent), max(round(spent * _SAMPLES_A_SECOND / 1000), 1))
        for line, phase, spent in parts
    ]
    return ProfileWindow(first, last, last - first + 1, time, _PACKED, times)
