"""Python runs this at the start of each process that a test starts.

Two fifths of the time of a brief PyTorch job go to searching the library's own objects for garbage.
"""

import atexit
import gc
import sys

gc.set_threshold(50_000)


@atexit.register
def skip_the_last_collections():
    """Registered first, so it runs last. Jobs without PyTorch end in the usual way."""
    if "torch" in sys.modules:
        gc.freeze()
