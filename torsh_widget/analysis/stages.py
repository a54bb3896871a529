"""Which ranks do the same work, as in a pipeline."""

from ..history.store import History


def peers_of(history: History, rank: int) -> list[int]:
    """The other ranks that do this one's work."""
    return [other for other in history.ranks if other != rank]
