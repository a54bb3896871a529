"""Keeping a run up to date: the thread, and the two routes by which data reaches it."""

from .feed import Feed
from .journals import JournalRoute

__all__ = ["Feed", "JournalRoute"]
