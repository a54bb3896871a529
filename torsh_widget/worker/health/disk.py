"""The room on the disk of the working directory, and how much this process has written."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from ... import metric_names as names
from . import procfs

# On these, Linux counts the bytes that go to files. Elsewhere the only count includes pipes and sockets.
_COUNTED = {"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "overlay", "nfs", "nfs4"}


class Disk:
    def __init__(self) -> None:
        self._folder: str | None = None
        self._counter = b"write_bytes:"

    def read(self) -> dict[str, float]:
        """In bytes. It stays with one folder, as a change of disk would look like a jump."""
        if self._folder is None:
            self._folder = os.getcwd()
            with suppress(OSError, ValueError):
                self._counter = b"write_bytes:" if _file_system(self._folder) in _COUNTED else b"wchar:"
        usage = shutil.disk_usage(self._folder)
        if not usage.total:  # some file systems have no size
            return {}
        figures: dict[str, float] = {names.DISK_LEFT: usage.free}
        with suppress(OSError, ValueError):
            figures[names.DISK_WRITTEN] = procfs.field(procfs.read("/proc/self/io"), self._counter)
        return figures


def _file_system(folder: str) -> str:
    """The kind of the innermost mount that holds a folder."""
    innermost, found = "", ""
    for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines():
        _, mount, kind, *_ = line.split()
        mount = mount.replace(r"\040", " ").rstrip("/") + "/"
        if f"{folder}/".startswith(mount) and len(mount) >= len(innermost):
            innermost, found = mount, kind
    return found
