"""A service that Apprise reaches. Its URL is a secret, so nothing that Apprise says is passed on whole."""

import logging
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...errors import TorshWidgetError, require
from .message import Message

_VARIABLE = "TORSH_WIDGET_NOTIFY"
_BETWEEN_URLS = re.compile(r"[\s,]+(?=[\w+]+://)")
_HTTP_STATUS = re.compile(r"error=([1-5]\d\d)\.?$")
# A message that is given up too soon may yet arrive, and then arrives twice.
_PATIENCE = 60.0

_heard = threading.local()


def stated_urls(given: Sequence[str]) -> list[str]:
    texts = given or [os.environ.get(_VARIABLE, "")]
    return list(dict.fromkeys(url for text in texts for url in _BETWEEN_URLS.split(text.strip())))


class Service:
    def __init__(self, url: str, number: int) -> None:
        apprise = require("apprise", "notify", "The command notify")
        asset = apprise.AppriseAsset(app_id="torsh_widget", interpret_emojis=False, service_timeout=0)
        try:
            plugin = apprise.Apprise.instantiate(url, asset=asset)
        except Exception:  # its message may quote the URL
            plugin = None
        if plugin is None:
            raise TorshWidgetError(
                f"Apprise cannot use URL {number}: its service is unknown or lacks a package, or a part is "
                "missing. The URL is not shown, since it may hold a secret. See `apprise --details`."
            )
        if not re.search(r"[?&]rto=", url):
            plugin.socket_read_timeout = _PATIENCE
        self.label = f"service {number} ({plugin.service_name})"
        self._apprise = apprise.Apprise(plugin, asset=asset)

    def send(self, message: Message) -> str | None:
        """Returns the cause of a failure."""
        _heard.cause = "it did not take the message"
        try:
            is_sent = self._apprise.notify(message.body, message.title, message.level, body_format="text")
        except Exception as error:
            return f"Apprise raised {type(error).__name__}"
        return None if is_sent else str(_heard.cause)


class _Causes(logging.Handler):
    """Apprise gives the cause of a failure only to its log."""

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage() if record.name.startswith("apprise") else ""
        if status := _HTTP_STATUS.search(text):
            _heard.cause = f"HTTP status {status[1]}"
        elif "connection error" in text.lower():
            _heard.cause = "no connection, or no answer in time"


@contextmanager
def silenced_libraries() -> Iterator[None]:
    """The logs and warnings of Apprise and of the libraries under it quote URLs."""
    handlers, logging.root.handlers = logging.root.handlers, [_Causes(logging.WARNING)]
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        logging.root.handlers = handlers
