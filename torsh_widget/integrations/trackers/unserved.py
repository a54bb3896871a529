"""Calls of another tracker that have no counterpart here."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, NoReturn, TypeVar, cast

from ...errors import TorshWidgetError
from ...worker.interface import WarnOnce

warner = WarnOnce()  # for the whole process, so that a sweep is not told again in each trial

_Call = TypeVar("_Call", bound=Callable[..., Any])


def warn_unserved(call: str, outcome: str = "it does nothing") -> None:
    warner.warn(("unserved", call), f"{call} is not served, so {outcome}")


def guarded(call: _Call) -> _Call:
    """For a call that only records: a fault gives one warning, and training goes on."""

    @wraps(call)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        except Exception as error:
            return warner.unexpected(f"{call.__name__.lstrip('_')}()", error)

    return cast(_Call, run)


class Unserved:
    """Stands for such a call, and for all that comes of it. It is false and empty.

    It refuses to be a path, a number or an array, since a script would train on whatever it gave.
    """

    def __init__(self, name: str, is_result: bool = False) -> None:
        self._name, self._is_result = name, is_result

    def __call__(self, /, *args: Any, **kwargs: Any) -> "Unserved":
        if not self._is_result:
            warn_unserved(f"{self._name}()")
        return Unserved(self._name, is_result=True)

    def __getattr__(self, name: str) -> "Unserved":
        if name.startswith("_"):  # libraries probe for their protocols
            raise AttributeError(name)
        return self if self._is_result else Unserved(f"{self._name}.{name}")

    def __getitem__(self, key: object) -> "Unserved":
        return self

    def __setitem__(self, key: object, value: object) -> None:
        """As in `artifact.metadata["epoch"] = 3`."""

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __len__(self) -> int:
        return 0

    def __enter__(self) -> "Unserved":
        return self

    def __exit__(self, *exception: object) -> None:
        """As after `with artifact.new_file(name)`."""

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, Unserved) and instance._name == self._name

    def __or__(self, other: object) -> "Unserved":
        """As in the annotation `wandb.Artifact | None`."""
        return self

    __ror__ = __or__

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TorshWidgetError(
            f"The script needs a value from {self._name}(), which torsh_widget does not serve. Give it "
            "that value in another way, or keep the real library and start the job with `torsh-widget run`."
        )

    __fspath__ = __float__ = __int__ = __index__ = __array__ = _refuse

    def __repr__(self) -> str:
        return f"<{self._name}, which torsh_widget does not serve>"
