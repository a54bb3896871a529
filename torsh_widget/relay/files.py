"""Opening files in a folder that others can write to."""

import os


def open_no_link(path: str, flags: int) -> int:
    # Without O_NONBLOCK, a named pipe in a file's place would hold up the whole relay.
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0), 0o666)
