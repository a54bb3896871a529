"""What `wandb.log` means: the step of each call, and its values as a Publisher takes them."""

import math
from collections.abc import Mapping
from typing import Any

from ...worker.interface import holds_media, library_of
from ...worker.media.histogram import Histogram
from ...worker.media.image import Image
from ...worker.media.table import Table
from ...worker.media.text import Text
from .unserved import Unserved, guarded, warn_unserved

_WANDBS_OWN = ("_step", "_runtime", "_timestamp", "_wandb")  # wandb overwrites these
LONGEST_PLAIN_ARRAY = 32  # wandb makes a histogram of a longer one
_DEEPEST = 32


class StepCounter:
    """Counts as wandb does. A call for an earlier step, which wandb drops, leaves the count alone."""

    def __init__(self, step: int = 0) -> None:
        self.step = step  # the one that is open

    def place(self, step: int | None, commit: bool | None) -> int:
        """The step of the next call."""
        placed = self.step if step is None else step
        if placed >= self.step:
            ends_step = step is None if commit is None else commit
            self.step = placed + 1 if ends_step else placed
        return placed


class WandbType:
    """The base of the stand-in's own media types."""

    def _item(self) -> object:
        """What a Publisher takes in its place."""
        raise NotImplementedError


def logged_values(data: Mapping[Any, Any], prefix: str = "", depth: int = 0) -> dict[str, Any]:
    """Under flat names. The Publisher warns of whatever is still no number and no item."""
    values: dict[str, Any] = {}
    for key, value in data.items():
        name = f"{prefix}{key}"
        if name in _WANDBS_OWN:
            continue
        if type(value) is float or type(value) is int:
            values[name] = value
        elif isinstance(value, Mapping) and depth < _DEEPEST:
            values |= logged_values(value, f"{name}/", depth + 1)
        elif (converted := _take_value(value)) is not None:
            values[name] = converted
    return values


@guarded
def _take_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        items = [_as_item(one) for one in value]
        if holds_media(items) or all(item is None for item in items):
            return [item for item in items if item is not None] or None
        return value
    if (item := _as_item(value)) is not value or item is None:
        return item
    return Histogram(value) if math.prod(getattr(value, "shape", ())) > LONGEST_PLAIN_ARRAY else value


def _as_item(value: Any) -> Any:
    """The value itself if it is none of the media, and None if it is left out."""
    if isinstance(value, WandbType):
        return value._item()
    if isinstance(value, str):
        return Text(value)
    if isinstance(value, Unserved):
        return None
    libraries = library_of(value)
    if "wandb" in libraries:
        return _of_real_wandb(value)
    if "matplotlib" in libraries or "PIL" in libraries or is_pyplot(value):
        return Image(value.gcf() if is_pyplot(value) else value)
    return Table(value) if "pandas" in libraries and hasattr(value, "columns") else value


def is_pyplot(value: object) -> bool:
    """wandb takes the module for its current figure."""
    return getattr(value, "__name__", None) == "matplotlib.pyplot"


def _of_real_wandb(value: Any) -> object:
    kinds = {base.__name__ for base in type(value).__mro__}
    if "Image" in kinds:
        return Image(value.image, getattr(value, "_caption", None))
    if "Histogram" in kinds:
        return Histogram(counts=value.histogram, edges=value.bins)
    if "Table" in kinds:
        return Table(value.data, value.columns)
    if "Html" in kinds:
        return Text(value.html)
    warn_unserved(f"wandb.{type(value).__name__}", "only wandb has it")
    return None
