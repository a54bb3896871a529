"""The errors and warnings that users can expect."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


class TorshWidgetError(Exception):
    """An expected failure. The message gives the cause and the remedy."""


class RunNotFoundError(TorshWidgetError):
    """No run is stored under that name or in that folder."""


class KeyRefusedError(TorshWidgetError):
    """A worker and this process do not share the same secret."""


class FormatError(TorshWidgetError, ValueError):
    """Data is malformed, or was written by a newer release."""


class TorshWidgetWarning(UserWarning):
    """Something was skipped or lost, and the work went on."""


class MissingExtraError(TorshWidgetError, ImportError):
    """Also an ImportError, since importing an integration can raise it."""


def require(module: str, extra: str, purpose: str, besides: str = "") -> Any:
    """Import a module that only an extra installs. `besides` ends the message of a failure."""
    try:
        return import_module(module)
    except ImportError as error:
        cause = f"{purpose} needs {module.partition('.')[0]} ({error})."
        raise MissingExtraError(f"{cause} Run: pip install 'torsh-widget[{extra}]'{besides}") from None


@contextmanager
def ignoring(category: type[Warning]) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", category)
        yield
