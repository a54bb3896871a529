"""What a worker's wall time went to. Stored runs depend on these fields: add to them, never change them."""

from msgspec import Struct


class TimeUse(Struct, frozen=True, omit_defaults=True):
    """The newest counts."""
