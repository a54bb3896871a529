"""The route through plain PUB sockets that send JSON records."""

from collections.abc import Sequence

from ..errors import TorshWidgetError
from ..state import RunState
from .workers import AddressRoute


class JsonRoute(AddressRoute):
    def __init__(self, state: RunState, addresses: Sequence[str]) -> None:
        raise TorshWidgetError('format="json" is not supported yet.')
