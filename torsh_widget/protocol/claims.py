"""The file by which the first worker of an attempt takes its number, so that two jobs cannot share one."""

import os
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from .endpoint import Endpoint, are_of_two_launches
from .folders import SILENT_SECONDS, journals_in, next_attempt


class Claim(msgspec.Struct):
    rank: int
    world: int
    process: Endpoint  # it has no address yet
    version: int = 1


class Claimed(NamedTuple):
    attempt: int
    has_rival: bool  # another job started at the same moment


def _path(folder: Path, attempt: int) -> Path:
    return folder / f"attempt{attempt}.claim"


def read_claim(folder: Path, attempt: int) -> Claim | None:
    try:
        return msgspec.json.decode(_path(folder, attempt).read_bytes(), type=Claim)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def drop_claim(folder: Path, attempt: int) -> None:
    _path(folder, attempt).unlink(missing_ok=True)


def claim_attempt(folder: Path, mine: Claim) -> Claimed:
    """Workers that start together see the same journals, and only their claims tell their jobs apart."""
    me, has_rival = mine.process, False
    attempt = next_attempt(folder, mine.rank, mine.world, me.launch, me.marks)
    while (first := read_claim(folder, attempt) or _stake(folder, attempt, mine)) is not None:
        is_foreign = are_of_two_launches(first.process.marks, me.marks)
        if first.rank != mine.rank and first.world == mine.world and not is_foreign:
            break
        if _is_abandoned(folder, attempt, first):
            with suppress(OSError):
                _path(folder, attempt).unlink()
            _stake(folder, attempt, mine)
            break
        has_rival |= (is_foreign or first.rank == mine.rank) and _is_starting(folder, attempt, first)
        attempt += 1
    return Claimed(attempt, has_rival)


def _stake(folder: Path, attempt: int, claim: Claim) -> Claim | None:
    """Gives the claim that came first, if another did. A link makes the file appear whole, also on NFS."""
    draft = folder / f".{secrets.token_hex(8)}.part"
    try:
        draft.write_bytes(msgspec.json.encode(claim))
        os.link(draft, _path(folder, attempt))
    except FileExistsError:
        return read_claim(folder, attempt)
    except OSError:  # a file system with no links leaves the choice to the journals alone
        pass
    finally:
        with suppress(OSError):
            draft.unlink()
    return None


def is_being_started(folder: Path) -> bool:
    """Whether a worker has claimed the next attempt, and has yet to write its journal."""
    attempt = max((journal.attempt for journal in journals_in(folder)), default=-1) + 1
    return (claim := read_claim(folder, attempt)) is not None and _is_starting(folder, attempt, claim)


def _is_starting(folder: Path, attempt: int, claim: Claim) -> bool:
    if (is_alive := claim.process.is_alive()) is False or (is_alive and claim.process.pid == os.getpid()):
        return False
    with suppress(OSError):
        return time.time() - _path(folder, attempt).stat().st_mtime < SILENT_SECONDS
    return False


def _is_abandoned(folder: Path, attempt: int, claim: Claim) -> bool:
    """Whether its worker died before it wrote a journal, or its journals were deleted."""
    is_starting = _is_starting(folder, attempt, claim)
    return not is_starting and all(journal.attempt != attempt for journal in journals_in(folder))
