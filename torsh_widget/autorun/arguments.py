"""The settings that a script has parsed from its command line."""

from argparse import Namespace
from typing import Any

from .frames import locals_of, module_of, stack


def parsed_arguments() -> dict[str, Any]:
    """Those in the variables of the main script and of its calls under way."""
    frames = [one for one in stack() if module_of(one) in ("__main__", "__mp_main__")]
    settings: dict[str, Any] = {}
    for frame in reversed(frames):
        for value in (*frame.f_globals.copy().values(), *locals_of(frame).values()):
            if issubclass(type(value), Namespace):  # `isinstance` would wake a lazy object
                settings |= vars(value)
    return settings
