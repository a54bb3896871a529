"""Parts that are named by their content and point to each other, so that each is sent only once."""

import hashlib
from typing import Any, NamedTuple

from .. import parts

ROOT = "shelf"  # `static/opened.js` shares the parts that begin so among all runs


class Node(NamedTuple):
    name: str
    encoded: bytes
    children: tuple["Node", ...] = ()

    @property
    def size(self) -> int:
        return len(self.encoded) + sum(child.size for child in self.children)

    def as_parts(self) -> dict[str, bytes]:
        """Children first, as the page resolves a pointer when it decodes it."""
        found: dict[str, bytes] = {}
        for child in self.children:
            found |= child.as_parts()
        return found | {self.name: self.encoded}


def node_of(content: dict[str, Any], name: str = "") -> Node:
    """The nodes among its values, or in their lists, become pointers."""
    children: list[Node] = []

    def pointed(value: Any) -> Any:
        if isinstance(value, Node):
            children.append(value)
            return {"$piece": value.name}
        is_of_nodes = isinstance(value, list) and value and isinstance(value[0], Node)
        return list(map(pointed, value)) if is_of_nodes else value

    encoded = parts.encode({key: pointed(value) for key, value in content.items()})
    name = name or f"{ROOT}:{hashlib.blake2b(encoded, digest_size=9).hexdigest()}"
    return Node(name, encoded, tuple(children))
