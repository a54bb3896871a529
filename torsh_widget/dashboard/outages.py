"""The trouble of a link, which many runs may share and none is to blame for."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..run.condition import link_trouble
from ..run.state import RunState
from .listing import Listing

_ADDRESS = re.compile(r"\w+://\S*\w")
_BETWEEN_SENTENCES = re.compile(r"(?<=\.) ")


class Outage(NamedTuple):
    text: str
    keys: list[str]  # of the runs that it keeps news from


def outages(listing: Listing, states: Sequence[RunState]) -> list[Outage]:
    """One for each address, though each connection to it may have met another symptom."""
    troubles = {row.key: row.link_trouble for row in listing.rows}
    for key, state in zip(listing.keys, states, strict=True):
        if state.history.streams:  # one that was opened during the outage knows less than its row
            troubles[key] = link_trouble(state)
    found: dict[object, Outage] = {}
    for key, text in troubles.items():
        if text:
            found.setdefault(frozenset(_ADDRESS.findall(text)) or text, Outage(text, [])).keys.append(key)
    return list(found.values())


def untold(text: str, told: Sequence[Outage]) -> str:
    """What a complaint says beyond these outages."""
    said = " ".join(outage.text for outage in told)
    down = set(_ADDRESS.findall(said))
    sentences = _BETWEEN_SENTENCES.split(text)
    return " ".join(one for one in sentences if one not in said and down.isdisjoint(_ADDRESS.findall(one)))
