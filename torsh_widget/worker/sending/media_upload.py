"""How much of a media file a relay has, and how much of the rest to send at a time."""

import math

from .stored_media import StoredMedia

_LEAST_BYTES, _MOST_BYTES = 8 << 10, 1 << 20
_LONGEST_DELAY = 0.1  # seconds by which a piece may hold up the next frames


class MediaUpload:
    def __init__(self, file: StoredMedia) -> None:
        self.file = file
        self.size = 0  # as the relay was last told
        self.have = 0  # as it answered
        self.is_refused = False  # the relay is too old to store media

    @property
    def lacking(self) -> int:
        return max(self.size - self.have, 0)

    @property
    def is_due(self) -> bool:
        return self.lacking > 0 and not self.is_refused


class PieceSize:
    """Follows the link's speed, since frames share the connection and wait for the piece before them."""

    def __init__(self) -> None:
        self.bytes = _LEAST_BYTES
        self._round_trip = math.inf

    def adapt(self, seconds: float, sent: int) -> None:
        """A question with so many bytes of media, or with none, took so long to answer."""
        self._round_trip = min(self._round_trip, seconds)
        delay = seconds - self._round_trip
        if sent and delay > _LONGEST_DELAY:
            self.bytes = max(int(min(sent, self.bytes) * _LONGEST_DELAY / delay), _LEAST_BYTES)
        elif sent >= self.bytes and delay < _LONGEST_DELAY / 2:
            self.bytes = min(2 * self.bytes, _MOST_BYTES)
