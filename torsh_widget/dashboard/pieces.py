"""Each curve of several runs as a part of its own.

A piece is named by its content, so the page is sent only those that changed. See `static/loader.js`.
"""

import hashlib
from collections import Counter
from typing import Any

from msgspec.structs import replace

from . import parts
from .scene import Content

_Piece = tuple[str, bytes]


class Pieces:
    def __init__(self) -> None:
        self._of_parts: dict[str, dict[object, tuple[_Piece, object]]] = {}
        self._uses: Counter[str] = Counter()

    def encode(self, contents: dict[str, Any]) -> dict[str, bytes]:
        """The pieces, then the parts that point to them, then the pieces that the page may forget."""
        pieces: dict[str, bytes] = {}
        whole = {}
        for key, content in contents.items():
            before = self._of_parts.get(key, {})
            now: dict[object, tuple[_Piece, object]] = {}
            whole[key] = parts.encode(self._cut(content, before, now))
            self._of_parts[key] = now
            pieces |= dict(piece for piece, _ in now.values())
            self._uses.update(name for (name, _), _ in now.values())
            self._uses.subtract(name for (name, _), _ in before.values())
        unused = [name for name, uses in self._uses.items() if not uses]
        for name in unused:
            del self._uses[name]
        return pieces | whole | dict.fromkeys(unused, parts.GONE)

    def _cut(self, content: Any, before: dict[object, Any], now: dict[object, Any]) -> Any:
        if not (isinstance(content, Content) and isinstance(content.data, dict) and "curves" in content.data):
            return content
        pointers = []
        for curve in content.data["curves"]:
            # A curve is kept with its piece, so that no other array can come by the id of one of its own.
            identity = tuple((name, _identity(value)) for name, value in curve.items())
            now[identity] = before.get(identity) or (_piece(curve), curve)
            pointers.append({"$piece": now[identity][0][0]})
        return replace(content, data=content.data | {"curves": pointers})


def _piece(curve: dict[str, Any]) -> _Piece:
    encoded = parts.encode(curve)
    return f"piece:{hashlib.blake2b(encoded, digest_size=9).hexdigest()}", encoded


def _identity(value: object) -> object:
    return value if isinstance(value, str | int | None) else id(value)
