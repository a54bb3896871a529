"""What `run.tags` gives: a list whose changes are stored with the run."""

from collections.abc import Callable, Iterable
from itertools import tee
from typing import Any, SupportsIndex

from typing_extensions import Self

from ..errors import TorshWidgetError
from ..protocol.labels import checked_tags
from .state import RunState


def set_tags(state: RunState, before: list[str], after: Iterable[str]) -> None:
    """Stores only the difference where that gives this order, so that another's change stays."""
    given, to_check = tee(after)
    checked_tags(tag for tag in to_check if not (isinstance(tag, str) and tag in before))
    wanted = list(dict.fromkeys(map(str.__str__, given)))
    kept = [tag for tag in before if tag in wanted]
    if wanted[: len(kept)] != kept:
        kept = []
    state.relabel(add=wanted[len(kept) :], remove=[tag for tag in before if tag not in kept])


def _stored(method: Callable[..., Any]) -> Any:
    def change(self: "TagList", /, *arguments: Any, **options: Any) -> Any:
        before = self._state.tags
        after = list(before)
        result = method(after, *arguments, **options)
        set_tags(self._state, before, after)
        list.__init__(self, self._state.tags)
        return self if result is after else result

    return change


class _UnknownTagError(TorshWidgetError, ValueError):
    """Also what a list raises."""


def _remove(tags: list[str], tag: str) -> None:
    if tag not in tags:
        raise _UnknownTagError(f"The run has no tag {tag!r:.60}. Its tags are {tags}.")
    tags.remove(tag)


class TagList(list[str]):
    """Each change is made to the tags as they are stored now, and this list then shows the result."""

    def __init__(self, state: RunState) -> None:
        super().__init__(state.tags)
        self._state = state

    append = _stored(list.append)
    insert = _stored(list.insert)
    remove = _stored(_remove)
    pop = _stored(list.pop)
    clear = _stored(list.clear)
    sort = _stored(list.sort)
    reverse = _stored(list.reverse)
    extend = _stored(lambda tags, more: tags.extend(checked_tags(more)))
    __setitem__ = _stored(list.__setitem__)
    __delitem__ = _stored(list.__delitem__)
    __imul__ = _stored(list.__imul__)

    def __iadd__(self, more: Iterable[str]) -> Self:  # type: ignore[override, misc]
        self.extend(more)
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[type[list[str]], tuple[list[str]]]:
        """A copy is a plain list."""
        return list, (list(self),)
