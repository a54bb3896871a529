"""Which runs stand for their groups where not all can be drawn. `static/runs.js` picks the same ones."""

from collections.abc import Collection, Sequence

from ..run.sweep.row import RunRow
from ..run.sweep.table import setting_named
from .row_parts import lot_of
from .standalone.groups import groups_of


def sample_of_groups(
    rows: Sequence[RunRow], group_by: Sequence[str], hidden: Collection[str], most: int
) -> set[str]:
    """The groups take turns, and each gives its runs in the order of their lots. Empty with no groups."""
    known = {name for row in rows for name in row.config}
    # The page too goes on without a setting that no run has.
    settings = [name for name in group_by if setting_named(name, known) is not None]
    turns = []
    for group in groups_of(rows, settings) if settings else ():
        drawn = sorted((lot_of(key), key) for key in group.keys if key not in hidden)
        turns += [(turn, lot, key) for turn, (lot, key) in enumerate(drawn)]
    return {key for _, _, key in sorted(turns)[:most]}
