"""Adapters for training frameworks. Importing this package imports none of them.

Only the names in a module's `__all__` are public. The other modules are what the adapters share.
"""

__all__: list[str] = []
