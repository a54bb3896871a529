"""Keeping a run up to date: the thread, and the routes by which data reaches it."""

from .feed import Feed
from .journals import JournalRoute
from .logs import LogRoute

__all__ = ["Feed", "JournalRoute", "LogRoute"]
