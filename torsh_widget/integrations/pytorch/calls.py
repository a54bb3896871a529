"""The hooked calls that are under way: forwards and optimizer steps."""

import sys
from types import FrameType
from typing import NamedTuple

_HOOK_RUNNERS = ("torch.nn.modules.module", "torch.optim.optimizer")


class HookedCall(NamedTuple):
    kind: str  # "forward", "evaluation" or "optimizer"
    of: int  # the id of the module or optimizer
    frame: FrameType | None

    @classmethod
    def begin(cls, kind: str, owner: object) -> "HookedCall":
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame.f_globals.get("__name__") not in _HOOK_RUNNERS:
            frame = frame.f_back
        return cls(kind, id(owner), frame)

    def is_running(self) -> bool:
        """An interrupt, or an error in the optimizer, skips the hook that would end the call."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame is not self.frame:
            frame = frame.f_back
        return frame is not None
