"""Hearing of a library's calls, with no way for a fault of ours to reach the script."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

from .boot.sitecustomize import say

_Action = TypeVar("_Action", bound=Callable[..., Any])

_reported: set[str] = set()


@cache
def say_once(message: str) -> None:
    say(message)


def harmless(action: _Action) -> _Action:
    """A fault is told once, and the result is then None."""

    @wraps(action)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return action(*args, **kwargs)
        except Exception as error:
            if action.__qualname__ not in _reported:
                _reported.add(action.__qualname__)
                say(f"{action.__qualname__} failed, so the run may lack values. Training goes on: {error!r}")
            return None

    return cast(_Action, guarded)


def before(owner: object, method: str, action: Callable[..., None]) -> None:
    """`action` is given the first argument of each call."""
    original, action = getattr(owner, method), harmless(action)

    @wraps(original)
    def preceded(first: Any, /, *args: Any, **kwargs: Any) -> Any:
        action(first)
        return original(first, *args, **kwargs)

    setattr(owner, method, preceded)


def after(owner: object, method: str, action: Callable[..., None]) -> None:
    """Likewise, once the call has succeeded."""
    original, action = getattr(owner, method), harmless(action)

    @wraps(original)
    def followed(first: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(first, *args, **kwargs)
        action(first)
        return result

    setattr(owner, method, followed)
