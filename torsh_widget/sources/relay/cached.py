"""Keeping what was fetched from a relay in the cache, and going on from there."""

from collections.abc import Callable

from ...history.whole import WholeHistory
from ...protocol.checksums import Checksums
from ...protocol.relay import Piece
from ..journal_cache import JournalCache
from .fetch_plan import FetchPlan

Fetch = Callable[[list[Piece]], list[bytes]]

_CHECKED_BYTES = 2 << 20  # of all the run's journals, besides both ends of each
_PIECES_A_QUESTION = 16  # so that a slow link answers in time


class RelayCache(JournalCache):
    def history(self, plan: FetchPlan, fetch: Fetch) -> WholeHistory:
        """The one that was saved, with the plan set to go on from there, or else an empty one."""

        def are_unchanged(read: dict[str, Checksums]) -> bool:
            total = max(sum(checksums.size for checksums in read.values()), 1)
            wanted = [
                (checksums, Piece(int(name), *block))
                for name, checksums in read.items()
                for block in checksums.sample(_CHECKED_BYTES * checksums.size // total)
            ]
            for start in range(0, len(wanted), _PIECES_A_QUESTION):
                some = wanted[start : start + _PIECES_A_QUESTION]
                for (checksums, piece), data in zip(some, fetch([piece for _, piece in some]), strict=True):
                    if not checksums.has(piece.start, data):
                        return False
            return all(int(name) in plan.journals for name in read)

        history, readers = self.open(plan.size, are_unchanged)
        for name, reader in readers.items():
            plan.resume(int(name), reader)
        return history

    def save_if_due(self, history: WholeHistory, plan: FetchPlan) -> None:
        is_level = (
            not (plan.has_gaps or plan.has_lost_bytes) and history.streams.keys() <= plan.journals.keys()
        )
        if is_level and self.is_due(history, lambda: plan.size):
            self.save(
                history, {str(stream): journal.main.reader for stream, journal in plan.journals.items()}
            )
