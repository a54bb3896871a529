"""The rows whose step cell is blank."""

import numpy as np

from .reader import RowGroup


class RestatedValues:
    """Finds what a row with no step only says again, such as a learning rate. That begins no new step."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[float, float]] = {}  # each column's last rank and value

    def by_row(self, group: RowGroup, step: str | None, rank: str | None) -> dict[int, set[str]]:
        restated: dict[int, set[str]] = {}
        if step is None:
            return restated
        is_blank, ranks = np.isnan(group.spread(step)), group.whole_parts(rank)
        has_blanks = is_blank.any()
        for name, (rows, values) in group.numbers.items():
            before, self._last[name] = self._last.get(name, (np.nan, np.nan)), (ranks[rows[-1]], values[-1])
            if has_blanks:
                cells = np.vstack([before, np.column_stack([ranks[rows], values])])
                order = np.argsort(cells[:, 0], kind="stable")
                previous = np.full_like(cells, np.nan)
                previous[order[1:]] = cells[order[:-1]]
                for row in rows[is_blank[rows] & (cells == previous)[1:].all(axis=1)].tolist():
                    restated.setdefault(row, set()).add(name)
        return restated
