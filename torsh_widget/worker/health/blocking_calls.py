"""What a thread that stands still is blocked in, read from its frames, so that steps pay nothing."""

import linecache
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from ...protocol.content import DDP_CONSTRUCTOR, DDP_FORWARD, GRADIENT_SYNC
from .frames import Call, calls_of
from .stacks import is_library

_OURS = str(Path(__file__).parents[2]) + os.sep
_IN_TORCH = re.compile(r".*[/\\]torch[/\\](.+)\.py$")
_DDP = "nn/parallel/distributed"
_C10D = "distributed/distributed_c10d", "distributed/_functional_collectives"
_DDP_WAITS = {"_pre_forward", "_distributed_broadcast_coalesced"}  # they call native code that communicates
_SYNCS = {"_verify_param_shape_across_processes", "_sync_params_and_buffers"}
_LONGEST_NAME = 64


class BlockingCall(NamedTuple):
    collective: str = ""
    awaits_workers: bool = False  # a DataLoader's


def blocking_call(thread_id: int) -> BlockingCall:
    """A backward with no Python frame on top is given as the gradient sync, though it may be computing."""
    frames = _library_frames(thread_id)
    if not frames:
        return BlockingCall()
    calls = [(_torch_module(code.co_filename), code.co_name) for code, _ in frames]
    if ("utils/data/dataloader", "_try_get_data") in calls:
        return BlockingCall(awaits_workers=True)
    module, function = calls[0]
    public = [name for module, name in calls if module in _C10D and name[0] not in "_<"]
    if public or function in _SYNCS or (module == _DDP and function in _DDP_WAITS):
        if (_DDP, "__init__") in calls:
            return BlockingCall(DDP_CONSTRUCTOR)
        # The outermost is the one that the user called, such as `all_gather_object`.
        return BlockingCall(public[-1][:_LONGEST_NAME] if public else DDP_FORWARD if module == _DDP else "")
    if not _has_joined_a_group():
        return BlockingCall()
    if module.startswith("autograd/") and function in ("backward", "_engine_run_backward"):
        return BlockingCall(GRADIENT_SYNC)
    # The handle of an asynchronous collective is native, so only the line shows the call.
    code, number = frames[0]
    line = linecache.getline(code.co_filename, number or 0)
    may_hold_a_handle = module.startswith("distributed/") or not is_library(code.co_filename)
    return BlockingCall("Work.wait" if may_hold_a_handle and ".wait(" in line else "")


def _library_frames(thread_id: int) -> list[Call]:
    """From the innermost frame to the user's own, without the wrappers of `watch`."""
    frames = []
    for code, line in calls_of(thread_id):
        if not code.co_filename.startswith(_OURS):
            frames.append((code, line))
            if not is_library(code.co_filename):
                break
    return frames


def _torch_module(path: str) -> str:
    found = _IN_TORCH.match(path)
    return found[1].replace("\\", "/") if found else ""


def _has_joined_a_group() -> bool:
    is_initialized = getattr(sys.modules.get("torch.distributed"), "is_initialized", None)
    return bool(is_initialized and is_initialized())
