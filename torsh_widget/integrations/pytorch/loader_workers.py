"""Having a DataLoader's worker processes sample their own lines."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from torch.utils.data import dataloader

from ...worker.interface import SampledStart

Age = Callable[[], float | None]

_ages: list[Age] = []  # of the samplers that want the workers' lines
_originals: dict[object, object] = {}  # by the wrapper that is in its place


def sample_workers(age: Age) -> Callable[[], None]:
    """Until the result is called, loaders start their workers with a sampler, while `age` gives a number."""
    kind: Any = getattr(dataloader, "_MultiProcessingDataLoaderIter", None)
    if kind and not _originals:
        wrapper = _with_samplers(kind.__init__)
        _originals[wrapper], kind.__init__ = kind.__init__, wrapper
    _ages.append(age)

    def undo() -> None:
        with suppress(ValueError):
            _ages.remove(age)
        # If another library has wrapped the wrapper since, it stays, and passes calls through.
        if kind and not _ages and kind.__init__ in _originals:
            kind.__init__ = _originals.pop(kind.__init__)

    return undo


def _with_samplers(start: Callable[..., None]) -> Callable[..., None]:
    @wraps(start)
    def wrapper(iterator: object, loader: Any, *args: Any, **kwargs: Any) -> None:
        try:
            own, ages = loader.worker_init_fn, (known() for known in _ages[::-1])
            loader.worker_init_fn = SampledStart(own, next(age for age in ages if age is not None))
        except (StopIteration, AttributeError, OSError):  # not wanted, or no socket is to be had
            return start(iterator, loader, *args, **kwargs)
        try:
            return start(iterator, loader, *args, **kwargs)
        finally:
            loader.worker_init_fn = own

    return wrapper
