"""Libraries that only an extra installs."""

from importlib import import_module
from typing import Any

from .errors import TorshWidgetError


class MissingExtraError(TorshWidgetError, ImportError):
    """Also an ImportError, since importing an integration can raise it."""


def require(module: str, extra: str, purpose: str, besides: str = "") -> Any:
    """`besides` ends the error's message with what the extra cannot bring."""
    try:
        return import_module(module)
    except ImportError as error:
        cause = f"{purpose} needs {module.partition('.')[0]} ({error})."
        raise MissingExtraError(f"{cause} Run: pip install 'torsh-widget[{extra}]'{besides}") from None
