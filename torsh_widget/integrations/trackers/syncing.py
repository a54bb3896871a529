"""`wandb.init(sync_tensorboard=True)`, by which a stand-in writer records to the stand-in wandb's run."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from ...worker.interface import Publisher


@dataclass(eq=False)
class Sync:
    """It serves one folder, since the same tag from two would be averaged."""

    publisher: Callable[[], Publisher | None]
    folder: str | None = None
    process: int = field(default_factory=os.getpid)


syncs: list[Sync] = []  # of the runs that are open


def sync_for(folder: str) -> Sync | None:
    for sync in reversed(syncs):
        if sync.process == os.getpid() and sync.folder in (None, folder):
            sync.folder = folder
            return sync
    return None
