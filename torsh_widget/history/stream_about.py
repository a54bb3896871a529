"""What one worker has told that belongs to no step, whatever the order in which its frames came."""

from typing import Any

from msgspec import Struct, field, structs

from ..protocol.about import About, Changes, MetricDefinition


class Newest(Struct):
    """A mapping in which each name has the value of the frame with the highest number."""

    values: dict[str, Any] = {}
    numbers: dict[str, int] = {}  # also of the names that were removed

    def take(self, number: int, changes: Changes) -> None:
        for name in (*changes.removed, *changes.values):
            if number >= self.numbers.get(name, 0):
                self.numbers[name] = number
                if name in changes.values:
                    self.values[name] = changes.values[name]
                else:
                    self.values.pop(name, None)

    def applied_to(self, earlier: dict[str, Any]) -> dict[str, Any]:
        kept = {name: old for name, old in earlier.items() if name in self.values or name not in self.numbers}
        return kept | self.values


class StreamAbout(Struct):
    summary: Newest = field(default_factory=Newest)
    config: Newest = field(default_factory=Newest)
    info: Newest = field(default_factory=Newest)
    tags: list[str] = []
    defined: list[MetricDefinition] = []
    defined_number: int = -1

    def take(self, number: int, about: About) -> None:
        if about.summary is not None:
            self.summary.take(number, about.summary)
        if about.config is not None:
            self.config.take(number, about.config)
        if about.info is not None:
            known = {name: value for name, value in structs.asdict(about.info).items() if value is not None}
            self.info.take(number, Changes(known))
        if about.defined and number > self.defined_number:
            self.defined, self.defined_number = about.defined, number
        self.tags = about.tags or self.tags

    @property
    def has_changes(self) -> bool:
        return bool(self.summary.numbers or self.config.numbers)
