"""Other tools' settings, without what a Publisher would cut from its config."""

import re
from collections.abc import Mapping
from typing import Any

from ...worker.values.config import read_config


def safe_settings(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Call this before the names get a prefix, which would hide one such as `token` from the rule."""
    settings = read_config(flat).settings
    return {name: value for name, value in settings.items() if _is_kept_when_nested(name, value)}


def _is_kept_when_nested(name: str, value: Any) -> bool:
    """Lightning and Ray join nested names, and the rule judges each level."""
    parts = re.split(r"[/.]", name)
    for part in reversed(parts):
        value = {part: value}
    kept: Any = read_config(value).settings
    for part in parts:
        if not isinstance(kept, dict) or part not in kept:
            return False
        kept = kept[part]
    return True
