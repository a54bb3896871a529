"""The hooked calls that are under way: forwards and optimizer steps."""

import sys
from types import FrameType

_HOOK_RUNNERS = ("torch.nn.modules.module", "torch.optim.optimizer", f"{__package__}.optimizer_hooks")
_OWN_FRAMES = 4  # this class's, the watcher's method, its guard and the hook


class HookedCall:
    __slots__ = ("frame", "kind", "of")

    def __init__(self, kind: str, owner: object) -> None:
        """`kind` is "forward", "evaluation" or "optimizer", and `owner` the module or the optimizer."""
        frame: FrameType | None = sys._getframe(_OWN_FRAMES)
        while frame is not None and frame.f_globals.get("__name__") not in _HOOK_RUNNERS:
            frame = frame.f_back
        self.kind, self.of, self.frame = kind, id(owner), frame

    def is_running(self) -> bool:
        """An interrupt, or an error in the optimizer, skips the hook that would end the call."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame is not self.frame:
            frame = frame.f_back
        return frame is not None
