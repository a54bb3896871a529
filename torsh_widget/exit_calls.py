"""Before Python 3.12, `sys.exit(1)` ends a script without making an exception, unless something catches it.

Every process under `torsh-widget run` may import this, so it imports nothing that is slow.
"""

import builtins
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def make_exits_visible() -> None:
    """Call it early, since `sys.exit(main())` looks the function up before it calls `main`."""
    if sys.version_info < (3, 12):
        sys.exit = _caught_on_the_way(sys.exit)
        if type(quitter := getattr(builtins, "exit", None)).__name__ == "Quitter":
            kind: Any = type(quitter)
            kind.__call__ = _caught_on_the_way(kind.__call__)


def _caught_on_the_way(leave: "Any") -> "Any":
    def call(*args: "Any", **kwargs: "Any") -> None:
        try:
            leave(*args, **kwargs)
        except SystemExit:
            raise

    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(call, name, getattr(leave, name, getattr(call, name)))
    return call
