"""The settings and final results that `add_hparams` and its like write into an event file."""

from typing import Any

from .placeholders import is_plainly_placeholder, may_be_placeholder
from .settings import safe_settings

PLUGIN = "hparams"


class Hparams:
    """Collects one file's settings, and tells its final results from its curves.

    `add_hparams` declares some names, and writes one value for each into a file of its own. Other writers
    declare names in the same way and then log curves under them.
    """

    def __init__(self) -> None:
        self.settings: dict[str, Any] = {}
        self.has_curves = False
        self._awaited: set[str] = set()
        self._declared_at: dict[str, int] = {}  # by tag, the last record that declared it

    def take(self, data: Any, record: int) -> None:
        """`data` is an `HParamsPluginData`."""
        declared = [info.name.tag for info in data.experiment.metric_infos]
        self._awaited.update(declared)
        self._declared_at |= dict.fromkeys(declared, record)
        settings = {}
        for name, setting in sorted(data.session_start_info.hparams.items()):
            if (kind := setting.WhichOneof("kind")) in ("number_value", "string_value", "bool_value"):
                value = getattr(setting, kind)
                is_whole = kind == "number_value" and value.is_integer() and abs(value) < 2**53
                settings[name] = int(value) if is_whole else value
        self.settings |= safe_settings(settings)

    def is_placeholder(self, tag: str, value: float, record: int) -> bool:
        """For a curve's value at step 0. Lightning writes its placeholders first, and then declares them."""
        if tag not in self._declared_at:
            return False
        is_declared_later = record < self._declared_at[tag]
        return may_be_placeholder(value) if is_declared_later else is_plainly_placeholder(tag, value)

    def note_values(self, tags: set[str]) -> None:
        self.has_curves = self.has_curves or not tags <= self._awaited
        self._awaited -= tags
