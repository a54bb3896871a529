"""Keeping media out of a framework's metrics, which it prints, formats as numbers and stores as JSON."""

from collections.abc import Mapping, MutableMapping
from typing import Any

from ..worker.interface import holds_media

__all__: list[str] = []


def split_media(metrics: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The media, also those of nested dicts, and the rest. `metrics` stays as it is."""
    media, rest = {}, {}
    for name, value in metrics.items():
        if isinstance(value, Mapping) and (parts := split_media(value))[0]:
            media[name] = parts[0]
            if parts[1]:
                rest[name] = parts[1]
        elif holds_media(value):
            media[name] = value
        else:
            rest[name] = value
    return media, rest


def take_media(metrics: MutableMapping[str, Any]) -> dict[str, Any]:
    """Removes the media from `metrics`, and returns them."""
    media, rest = split_media(metrics)
    for name in media:
        if name in rest:
            metrics[name] = rest[name]
        else:
            del metrics[name]
    return media
