"""What a job tells of itself that belongs to no step. Stored runs depend on these fields: only add."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

MAX_SUMMARY_NAMES = 10_000
MAX_DEFINITIONS = 1000

End = Literal["min", "max"]


class Changes(Struct, omit_defaults=True):
    """To a mapping. For each name, the frame with the highest number counts."""

    values: dict[str, Any] = {}
    removed: list[str] = []


class MetricDefinition(Struct, frozen=True, omit_defaults=True):
    """One field is set, so that each can be the newest by itself."""

    pattern: str
    x: str | None = None
    best: End | None = None


class Info(Struct, frozen=True, omit_defaults=True):
    """What made an attempt. It comes in parts, as each is learned."""

    command: str | None = None
    cwd: str | None = None
    script: str | None = None
    notebook: str | None = None
    git_root: str | None = None
    git_commit: str | None = None
    git_branch: str | None = None
    git_diff: str | None = None
    git_untracked: list[str] | None = None
    git_warning: str | None = None
    python: str | None = None
    packages: dict[str, str] | None = None
    host: str | None = None
    devices: list[str] | None = None
    launcher: str | None = None
    job_id: str | None = None


class About(Struct, omit_defaults=True):
    summary: Changes | None = None
    config: Changes | None = None  # to that of the stream's first frame
    defined: Annotated[list[MetricDefinition], Meta(max_length=MAX_DEFINITIONS)] = []  # all, the newest last
    tags: list[str] = []
    info: Info | None = None
