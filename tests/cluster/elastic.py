"""For torchrun. Logs steps FIRST to STOP. If it may be restarted, one rank dies halfway the first time."""

import os
import signal
import sys
import time
from pathlib import Path

import torsh_widget as tw

first, stop, mark = map(int, sys.argv[1:4])
rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
restarts = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
is_doomed = restarts < int(os.environ["TORCHELASTIC_MAX_RESTARTS"])
root = Path(os.environ["TORSH_WIDGET_DIR"])

# Each start has an empty folder, as a container has.
with tw.Publisher("job", dir=root / f"{restarts}-{rank}") as pub:
    for step in range(first + 10 * restarts, stop // 2 if is_doomed else stop):
        pub.log(loss=step / 7 + (mark + restarts), step=step)
    pub.flush()
    while is_doomed:
        if rank == world - 1 and (root.parent / "die").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.02)
