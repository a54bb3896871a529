import warnings
from contextlib import contextmanager


@contextmanager
def every_warning():
    """Records them, repeats included."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught
