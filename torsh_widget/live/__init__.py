"""Keeping a run up to date: the thread, and the routes by which data reaches it."""

from .feed import Feed
from .journals import JournalRoute
from .json_sockets import JsonRoute
from .logs import LogRoute
from .relay import RelayRoute
from .route import Route
from .workers import AddressRoute, FolderRoute

__all__ = [
    "AddressRoute",
    "Feed",
    "FolderRoute",
    "JournalRoute",
    "JsonRoute",
    "LogRoute",
    "RelayRoute",
    "Route",
]
