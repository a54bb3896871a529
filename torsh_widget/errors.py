"""The errors and warnings that users can expect."""


class TorshWidgetError(Exception):
    """An expected failure. The message gives the cause and the remedy."""


class RunNotFoundError(TorshWidgetError):
    """No run is stored under that name or in that folder."""


class KeyRefusedError(TorshWidgetError):
    """A worker and this process do not share the same secret."""


class FormatError(TorshWidgetError, ValueError):
    """Data is malformed, or was written by a newer release."""


class TorshWidgetWarning(UserWarning):
    """Something was skipped or lost, and the work went on."""
