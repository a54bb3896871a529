"""The values that an update's backward passes stand for. Only one that is known to be the loss is `loss`."""

import math
from collections import defaultdict
from collections.abc import Hashable
from itertools import count

from ... import metric_names as names
from .losses import Calls, Site, Value, merged

UNAPPLIED = "unapplied_loss"
_MOST_NAMES = 64


class LossNames:
    def __init__(self) -> None:
        self._names: dict[Hashable, str] = {}
        self._shares: set[float] = set()  # by which micro-batches were weighted to add up to one batch
        self._summed: set[str] = set()

    def values(self, calls: dict[Site, Calls], optimizer: int, *, has_rivals: bool) -> dict[str, Value]:
        """`has_rivals` says that other optimizers may have other losses."""
        losses = self._losses(calls)
        values: dict[str, Value] = {}
        for site, one in losses.items():
            is_alone = len(losses) == 1 and (not has_rivals or site.variable == names.LOSS)
            name, value = self._name(site, optimizer, is_alone, values), self._batch_value(one)
            if name is None:
                continue
            if value is None or name in self._summed:
                self._summed.add(name)
                name, value = f"{name}_sum", one.total
            values[name] = value
        return values

    def mean(self, calls: dict[Site, Calls]) -> Value | None:
        """Of the losses whose gradients were cleared with no update."""
        plain = [one for site, one in calls.items() if not site.kind]
        if not plain:
            return None
        whole = merged(plain)
        value = self._batch_value(whole)
        return whole.total / len(whole.scalings) if value is None else value

    def _losses(self, calls: dict[Site, Calls]) -> dict[Site, Calls]:
        """A loop may have one line for the last micro-batch and one for the others, as under `no_sync`."""
        alike: dict[Hashable, list[Site]] = defaultdict(list)
        for site in calls:
            alike[site._replace(line=0)].append(site)
        losses: dict[Site, Calls] = {}
        for sites in alike.values():
            whole = merged([calls[site] for site in sites])
            is_one = len(sites) == 1 or self._weight(whole) is not None
            losses |= {sites[-1]: whole} if is_one else {site: calls[site] for site in sites}
        return losses

    def _weight(self, calls: Calls) -> float | None:
        """What the weights of the micro-batches add up to, if they were weighted to make one batch."""
        for factors in zip(*(scaling.factors for scaling in calls.scalings), strict=False):
            is_even = len(set(factors)) == 1
            if len(factors) > 1 and math.isclose(sum(factors), 1, rel_tol=1e-5):
                if is_even:
                    self._shares.add(factors[0])
                return 1.0
            if is_even and factors[0] in self._shares:  # an epoch's last step may have fewer
                return sum(factors)
        return None

    def _batch_value(self, calls: Calls) -> Value | None:
        if (weight := self._weight(calls)) is not None:
            return calls.total if weight == 1 else calls.total / weight
        if len(calls.scalings) == 1:
            return calls.total
        if calls.share_a_forward or any(one.factors or one.is_unclear for one in calls.scalings):
            return None
        return calls.total / len(calls.scalings)

    def _name(self, site: Site, optimizer: int, is_alone: bool, used: dict[str, Value]) -> str | None:
        """A name stays with its line, so that a curve keeps one meaning."""
        known = self._names.get(key := (site, optimizer))
        if known is not None and known not in used and f"{known}_sum" not in used:
            return known
        if len(self._names) >= _MOST_NAMES:
            return None
        if is_alone and set(self._names.values()) <= {site.kind or names.LOSS}:
            name = site.kind or names.LOSS
        else:
            word = site.variable if site.variable not in ("", names.LOSS) else f"line_{site.line}"
            stem = word if "loss" in word.lower() and not site.kind else f"{site.kind or names.LOSS}_{word}"
            numbered = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
            name = next(one for one in numbered if one not in self._names.values())
        self._names[key] = name
        return name
