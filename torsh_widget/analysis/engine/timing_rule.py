"""The base of the rules that judge steps' times in windows."""

from abc import abstractmethod
from dataclasses import dataclass, replace

from typing_extensions import Self

from .page import Page
from .rule import StepRule
from .step_times import StepTimes


@dataclass(frozen=True)
class TimingRule(StepRule):
    """Where only some steps are timed, a window runs on until it has enough of them, even across pages.

    So a last window that is short is judged as it stands, and judged anew with the next page.
    """

    before_short_window: tuple[int, Self] | None = None  # its first step, and the rule as it stood there

    @abstractmethod
    def after(self, page: Page) -> Self:
        """As it stands after a page that begins with a window."""

    def times_of(self, page: Page) -> StepTimes:
        return page.times

    def advanced(self, page: Page) -> Self:
        rule = self
        if self.before_short_window is not None:
            first, rule = self.before_short_window
            if page.begins_attempt:
                rule = replace(self, before_short_window=None)
            else:
                page = page.part(first, page.last)
        if (first_short := self.times_of(page).windows.short_from) is None:
            return rule.after(page)
        if first_short > page.first:
            rule = rule.after(page.part(page.first, first_short - 1))
        return replace(rule.after(page.part(first_short, page.last)), before_short_window=(first_short, rule))
