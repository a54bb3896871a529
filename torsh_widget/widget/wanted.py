"""Which runs of the sweeps to open, where there are too many to open all."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..dashboard import standings
from ..dashboard.listing import rows_now
from ..dashboard.sampling import sample_of_groups
from ..run.sweep.row import RunRow
from .chosen import Chosen
from .lineup import Lineup
from .sweep import Sweep

MOST_OPEN = 100
MOST_IN_REPORT = 300  # more, as a report cannot fetch those that another filter or grouping needs


class Wishes(NamedTuple):
    """What the page shows. Runs go by the keys of their rows."""

    opened: str = ""
    left_out: frozenset[str] = frozenset()  # not drawn, for any reason
    hidden: frozenset[str] = frozenset()  # unticked or filtered out
    group_by: tuple[str, ...] = ()
    headline: tuple[str, ...] = ()


def for_screen(chosen: Chosen, lineup: Lineup, wishes: Wishes, kept: str) -> dict[str, Sweep]:
    """Each with its sweep, the opened one first. The run `kept` stays open in any case."""
    found = _candidates(chosen, wishes)
    given = [key for key in lineup.listing.keys if not any(key in sweep.runs for sweep in chosen.sweeps)]
    room = max(MOST_OPEN - len(set(given) - wishes.left_out), 0) if chosen.runs else MOST_OPEN
    keys = set(found)
    if len(found) > room:
        sample = _sample(found, given, lineup, wishes) if wishes.group_by else set()
        others = [key for key in _by_urgency(found, wishes) if key not in sample]
        keys = sample.union(others[: max(room - len(sample & keys), 0)])
    keys |= {wishes.opened, kept}
    return {key: found[key] for key in sorted(found, key=lambda key: key != wishes.opened) if key in keys}


def for_report(chosen: Chosen, lineup: Lineup, wishes: Wishes) -> dict[str, Sweep]:
    """The runs that a report has beyond the open ones: the best, those in trouble, then the next best."""
    found, is_open = _candidates(chosen, wishes), set(lineup.listing.keys)
    best = standings.best(lineup.listing.rows, wishes.headline)
    rows = [row for row in standings.ranked(lineup.listing.rows) if row.key in found]
    rows.sort(key=lambda row: (best is None or row is not best.row, not standings.trouble(row)))
    keys = [row.key for row in rows if row.key not in is_open]
    return {key: found[key] for key in keys[: max(MOST_IN_REPORT - len(is_open), 0)]}


def _candidates(chosen: Chosen, wishes: Wishes) -> dict[str, Sweep]:
    found = chosen.only_in_sweeps()
    if chosen.relay is None or not wishes.opened:
        return found
    # A relay's other runs are not fetched for one who only watches the newest.
    idle = chosen.relay.rows.keys() - chosen.relay.runs.keys() - {wishes.opened}
    return {key: sweep for key, sweep in found.items() if key not in idle}


def _sample(found: Mapping[str, Sweep], given: Sequence[str], lineup: Lineup, wishes: Wishes) -> set[str]:
    """The page picks the same runs, but cannot say so while a cell is running."""
    rows = {key: sweep.rows[key] for key, sweep in found.items()}
    # A sweep does not read the runs that are open and live, whose settings may have changed.
    fresh = {key for key in lineup.listing.keys if key in given or (key in rows and rows[key].is_live)}
    rows |= {row.key: row for row in rows_now(lineup.listing, lineup.states) if row.key in fresh}
    return sample_of_groups(list(rows.values()), wishes.group_by, wishes.hidden, MOST_OPEN)


def _by_urgency(found: Mapping[str, Sweep], wishes: Wishes) -> list[str]:
    """Those that the page draws, then those that are open anyway. The live and the best come first."""
    rows = [sweep.rows[key] for key, sweep in found.items()][::-1]

    def urgency(row: RunRow) -> tuple[bool, ...]:
        is_unwanted = row.key in wishes.left_out
        return is_unwanted, is_unwanted and row.key not in found[row.key].runs, not row.is_live

    return [row.key for row in sorted(standings.ranked(rows), key=urgency)]
