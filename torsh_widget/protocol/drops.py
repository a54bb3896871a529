"""Counting what was malformed or over a limit."""

from .. import wording

_LONGEST_EXAMPLE = 120


class DropCounts:
    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], tuple[int, str]] = {}

    def add(self, noun: str, cause: str, count: int = 1, example: str = "") -> None:
        """`cause` is one of a few fixed phrases. What varies goes in `example`; the first is kept."""
        earlier, first = self._counts.get((noun, cause)) or (0, example[:_LONGEST_EXAMPLE])
        self._counts[noun, cause] = earlier + count, first

    def entries(self) -> list[tuple[str, str, int, str]]:
        """The arguments with which `add` gives these counts."""
        return [(*kind, *count) for kind, count in self._counts.items()]

    def text(self) -> str:
        """One sentence, or none. Safe from another thread."""
        parts = [
            f"{wording.count(count, noun)} {cause}".strip() + (f" ({example})" if example else "")
            for (noun, cause), (count, example) in self._counts.copy().items()
        ]
        return f"Dropped {'; '.join(parts)}." if parts else ""
