"""Logged text."""

from typing import NamedTuple

from ...protocol.limits import MAX_ITEM_BYTES
from ...protocol.media import TextContent
from ...wording import well_formed
from ..values.media import Context, Refusal
from .base import Item, encode


class Text(Item):
    """Text for `Publisher.log`, such as what a model has generated. Bytes are read as UTF-8."""

    _kind = "text"

    def __init__(self, s: str | bytes) -> None:
        super().__init__(lambda: _take(s))


class TakenText(NamedTuple):
    given: str | bytes

    @property
    def nbytes(self) -> int:
        return len(self.given)

    def ready(self) -> bool:
        return True

    def encode(self, context: Context) -> bytes:
        return encode(TextContent(plain_text(self.given)))


def plain_text(given: str | bytes) -> str:
    """What is no UTF-8 is spelled out, as in `\\xff`. A subclass would not be encoded."""
    if isinstance(given, bytes):
        return given.decode(errors="backslashreplace")
    return well_formed(str.__str__(given))


def _take(given: object) -> TakenText:
    if not isinstance(given, str | bytes | bytearray):
        is_list = isinstance(given, list | tuple)
        remedy = (
            "Log a list of them: [tw.Text(s) for s in texts]" if is_list else "Decode it, or pass str(...)"
        )
        raise Refusal(f"tw.Text takes a string, not a {type(given).__name__}. {remedy}")
    if len(given) > MAX_ITEM_BYTES:
        raise Refusal(f"its text has over {MAX_ITEM_BYTES >> 20} MB. Log a part")
    return TakenText(bytes(given) if isinstance(given, bytearray) else given)
