"""The `torsh-widget` command. Each command imports what it needs, so that `--help` is quick."""

import io
import os
import sys
from collections.abc import Sequence

from ..errors import TorshWidgetError
from .arguments import parser
from .terminal import complain

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code: int | None = options.command(options)
        sys.stdout.flush()
    except TorshWidgetError as error:
        complain(str(error))
        return 1
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:  # as under `| head`; the interpreter flushes once more at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    return code or 0
