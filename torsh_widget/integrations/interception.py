"""Standing between one object and the callers of one of its methods, where a framework has no hook."""

from collections.abc import Callable
from functools import update_wrapper
from operator import getitem
from typing import Any

__all__: list[str] = []


class Interception:
    """Calls of `owner.method` go to `around(original, *arguments)`. The owner's class is left alone."""

    def __init__(self, owner: object, method: str, around: Callable[..., Any]) -> None:
        self._original = getattr(owner, method)
        self._around: Callable[..., Any] | None = around
        self._attributes, self._method = vars(owner), method
        self._was_attribute = method in self._attributes
        self._attributes[method] = update_wrapper(self, self._original, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._around is None:
            return self._original(*args, **kwargs)
        return self._around(self._original, *args, **kwargs)

    def remove(self) -> None:
        """If something else has wrapped the method since, this stays, and passes calls through."""
        self._around = None
        if self._attributes.get(self._method) is self:
            if self._was_attribute:
                self._attributes[self._method] = self._original
            else:
                del self._attributes[self._method]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is the method itself. A spawned loader worker is often sent the whole trainer."""
        return getitem, ((self._original,), 0)
