"""The Publisher's advice in the terms of a script that has only a stand-in, and so no `tw`."""

import re
from collections.abc import Callable

_RANGE = r'State (the range, as in tw\.Image|value_range="labels").*'
_LAYOUT = r"State (it|the axes), as in tw\.Image.*"


def _rewording(*changes: tuple[str, str]) -> Callable[[str], str]:
    def reword(message: str) -> str:
        for pattern, replacement in changes:
            message = re.sub(pattern, replacement, message)
        return message

    return reword


in_terms_of_wandb = _rewording(
    (_RANGE, "Scale it to bytes (uint8), which are drawn as they are"),
    (r"State value_range= if they share one, or else log", "Scale them to bytes (uint8), or log"),
    (_LAYOUT, "Log a list with a wandb.Image for each picture, whose axes are height, width and colour"),
    (r"Wrap it in tw\.Text\(\.\.\.\)", "Log it as one string"),
    (r"\btw\.(Image|Histogram|Table)\b", r"wandb.\1"),
)

in_terms_of_a_writer = _rewording(
    (r"Wrap it in tw\.", "Use tw."),
    (r"Log a list of them: \[tw\.Text.*", "Join them first"),
    (_RANGE, "Scale it to values from 0 to 1"),
    (r"\btw\.Image\b", "add_image"),
    (r"\btw\.Histogram\b", "add_histogram"),
    (r"\btw\.(Text|Table)\b", "add_text"),
)
