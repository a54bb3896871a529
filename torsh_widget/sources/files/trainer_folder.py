"""A Hugging Face Trainer's output folder, in which each launch writes its events to a folder of its own."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...worker.values.config import read_config
from .subfolders import Folder

_MODEL = "model_config/text_summary"
SETTINGS_TAGS = "args/text_summary", _MODEL
_HOLD_LAUNCHES = "runs", "logs"
_SIGNS = "trainer_state.json", "training_args.bin", "checkpoint-*/trainer_state.json"
_LARGEST = 1 << 20


def has_launches(folder: Path) -> bool:
    """PyTorch's own writer names its folders as a Trainer does, but there each is another run."""
    with suppress(OSError):
        has_events = any(any(folder.glob(f"{name}/*/*tfevents*")) for name in _HOLD_LAUNCHES)
        return has_events and any(any(folder.glob(sign)) for sign in _SIGNS)
    return False


def without_launch(folder: Folder) -> Folder:
    """`folder` is a path from the output folder."""
    return folder[2:] if folder and folder[0] in _HOLD_LAUNCHES else folder


def without_secrets(text: bytes) -> bytes:
    """Settings are also shown as text, which may go into a report."""
    with suppress(ValueError, RecursionError):
        if isinstance(told := json.loads(text), dict) and (kept := read_config(told).settings) != told:
            return json.dumps(kept, indent=2, ensure_ascii=False).encode(errors="replace")
    return text


def settings_in(tag: str, text: bytes) -> dict[str, Any]:
    """Named as the callback names them. Other jobs write any text under these tags."""
    with suppress(ValueError, RecursionError):
        if len(text) <= _LARGEST and isinstance(told := json.loads(text), dict):
            if tag == _MODEL:
                told = {"model": {name: told[name] for name in told if name not in ("id2label", "label2id")}}
            return read_config(told).settings
    return {}
