import time


def wait_until(condition, timeout=60, what=None):
    """The first true value of `condition()`."""
    began = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - began) > timeout:
            raise AssertionError(f"timed out waiting for {what() if what else condition}")
        time.sleep(min(0.01 + waited / 20, 0.1))  # asking takes the cores from what is awaited
    return value
