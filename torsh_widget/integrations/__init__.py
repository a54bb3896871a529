"""Adapters for training frameworks. Importing this package imports none of them.

Only the names in a module's `__all__` are public. The other modules are what the adapters share.
"""

from .fits import log

__all__ = ["log"]
