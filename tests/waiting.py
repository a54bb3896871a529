import time


def wait_until(condition, timeout=60, what=None):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what() if what else condition}")
        time.sleep(0.02)
    return value
