"""Libraries that only an extra installs."""

from importlib import import_module
from typing import Any

from .errors import TorshWidgetError


class MissingExtraError(TorshWidgetError, ImportError):
    """Also an ImportError, since importing an integration can raise it."""


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]} ({error}). Run: pip install 'torsh-widget[{extra}]'"
        ) from None
