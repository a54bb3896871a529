"""One logged item as a viewer knows it before its content is fetched."""

from typing import NamedTuple


class MediaEntry(NamedTuple):
    """Equal entries have equal content, so one can be the key of a cache."""

    name: str
    kind: str
    step: int
    rank: int
    time: float
    stream: int
    offset: int
    size: int
    checksum: int
