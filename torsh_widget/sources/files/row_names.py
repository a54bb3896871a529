"""Which metrics each row has."""

import numpy as np

from .reader import Integers, RowGroup, sharing_rows


class RowNames:
    """Gives a row's metrics by its index. Rows with the same metrics are of one kind."""

    def __init__(self, group: RowGroup, keys: set[str | None]) -> None:
        """The columns in `keys` are no metrics."""
        kinds = np.zeros(len(group.lines), np.int64)
        by_kind: list[tuple[str, ...]] = [()]
        metrics = {name: column for name, column in group.numbers.items() if name not in keys}
        # Each set of columns parts the rows that have it from the other rows of their kind.
        for names in sharing_rows(metrics):
            rows = metrics[names[0]].rows
            before = kinds[rows]
            if (before == before[0]).all():
                parted, kinds[rows] = before[:1], len(by_kind)
            else:
                parted, places = np.unique(before, return_inverse=True)
                kinds[rows] = len(by_kind) + places
            by_kind += [(*by_kind[kind], *names) for kind in parted.tolist()]
        is_used = np.zeros(len(by_kind), bool)
        is_used[kinds] = True
        self.by_kind = [by_kind[kind] for kind in np.flatnonzero(is_used).tolist()]
        self.kinds: Integers = (np.cumsum(is_used) - 1)[kinds]
        self.has_number = kinds > 0
        if not self.has_number.all():
            for name in group.numbers.keys() - metrics.keys():
                self.has_number[group.numbers[name].rows] = True

    def __getitem__(self, row: int) -> tuple[str, ...]:
        return self.by_kind[self.kinds.item(row)]
