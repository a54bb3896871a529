"""Whether a slow rank's GPU was held back."""

from collections.abc import Collection

from ..history.store import History


def throttling(history: History, ranks: Collection[int], steps: tuple[int, int]) -> str | None:
    """A next step that cites the clocks of these ranks' GPUs in a range of steps, if they explain it."""
    return None
