"""Plain lines of text for the user."""

import logging
import sys
import time
from contextlib import suppress

from ..wording import printable

PROGRAM = "torsh-widget"

# Errors are worded for Python's callers.
_OPTIONS = {
    "pass dir=": "pass --dir",
    " or as key=": "",
    'attach with format="json"': 'use tw.attach(address, format="json") in Python',
}


def in_terminal_words(message: str) -> str:
    for python, terminal in _OPTIONS.items():
        message = message.replace(python, terminal)
    return message


def say(message: str) -> None:
    print(printable(message), flush=True)


def complain(message: str) -> None:
    print(f"{PROGRAM}: {printable(message)}", file=sys.stderr, flush=True)


def log(message: str) -> None:
    line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {printable(message)}\n"
    with suppress(OSError):  # a server outlives its terminal, and its log's disk
        print(line, end="", file=sys.stderr, flush=True)


class LogLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log(record.getMessage())
