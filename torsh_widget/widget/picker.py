"""The stored runs that the user can switch to or add, and what a pick does."""

from collections.abc import Mapping
from functools import partial

from ..errors import TorshWidgetError
from ..run.catalogue import runs_beside, runs_in
from ..run.run import Run, state_of
from .chosen import Chosen
from .lineup import Lineup
from .offer import Offer
from .wanted import MOST_OPEN


class Picker:
    def __init__(self, chosen: Chosen, *, is_root_given: bool) -> None:
        self._chosen, self._is_root_given = chosen, is_root_given
        self._offer = Offer()

    def offer(self, lineup: Lineup, search: str) -> list[tuple[str, str]]:
        """A key and the name of each run that can be picked, the newest first: a relay's, or a folder's."""
        root = self._chosen.root
        return self._offer.renew(
            runs_in(root) if self._is_root_given else runs_beside(lineup.states, root), search
        )

    def about_offer(self, lineup: Lineup) -> dict[str, object]:
        return self._offer.about({*self._chosen.known(), *(row.key for row in lineup.listing.rows)})

    def switch_to(self, key: str) -> None:
        if (listed := self._offer.get(key)) is not None:
            self._chosen.keep([self._chosen.found_or_opened(listed)])

    def add(self, key: str) -> None:
        chosen = self._chosen
        if (listed := self._offer.get(key)) is None:
            return
        if any(str(listed.target) in sweep.rows for sweep in chosen.sweeps):
            chosen.removed = chosen.removed - {str(listed.target)}
        elif not chosen.find(listed):
            self._check_room()
            chosen.keep([*chosen.all, chosen.found_or_opened(listed)])

    def remove(self, key: str, lineup: Lineup, open_runs: Mapping[str, Run]) -> None:
        chosen, rows = self._chosen, lineup.listing.rows
        if len(rows) > 1 and any(row.key == key for row in rows):
            chosen.removed = chosen.removed | {key}
            chosen.keep([source for source in chosen.all if source is not open_runs.get(key)])

    def add_attempt(self, key: str, attempt: int, open_runs: Mapping[str, Run]) -> None:
        chosen = self._chosen
        if chosen.attempts.get((key, attempt)) in chosen.all:
            return
        sweep = next((sweep for sweep in chosen.sweeps if key in sweep.rows), None)
        if sweep is not None:
            opened = partial(sweep.open_attempt, key, attempt)
        elif key in open_runs:
            opened = partial(_attempt_of, open_runs[key], attempt)
        else:
            return
        self._check_room()
        chosen.add_attempt(key, attempt, opened())

    def _check_room(self) -> None:
        if len(self._chosen.runs) >= MOST_OPEN:
            raise TorshWidgetError(f"A Monitor draws up to {MOST_OPEN} runs. Remove one first.")


def _attempt_of(run: Run, attempt: int) -> Run:
    """A second view of what the run takes in, so it needs no reading and no thread."""
    state = state_of(run).of_attempt(attempt)
    if (missing := state.missing_attempt()) is not None:
        raise missing
    return Run(state, None)
