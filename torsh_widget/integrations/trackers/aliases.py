"""Finding a run again by what another tracker knows it by: an id, or a folder of logs."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...protocol import folders


class Found(NamedTuple):
    name: str
    text: str  # what was stored with the alias


def _file_name(alias: str) -> str:
    return f"{hashlib.sha256(ascii(alias).encode()).hexdigest()[:16]}.alias"


def add_alias(root: Path, name: str, alias: str, text: str = "") -> None:
    """It lies in the run's folder, so it follows a new name and goes when the run is deleted."""
    with suppress(OSError, ValueError):  # the journal reports a disk that cannot be used
        path = folders.run_folder(root, name) / _file_name(alias)
        draft = path.with_name(f".{os.urandom(8).hex()}.part")
        draft.write_text(f"{text}\n{name}", encoding="utf-8")
        draft.replace(path)


def find_run(root: Path, alias: str) -> Found | None:
    """The run that was given this alias last."""
    with suppress(OSError, ValueError):
        path = max(root.glob(f"*/{_file_name(alias)}"), key=lambda path: path.stat().st_mtime_ns)
        text, _, name = path.read_text(encoding="utf-8").partition("\n")
        return Found(folders.run_name(path.parent.name, [name]), text)
    return None


def in_place_of(name: str) -> str:
    """The alias of a run that asked for this name when it was taken."""
    return f"in place of {name}"
