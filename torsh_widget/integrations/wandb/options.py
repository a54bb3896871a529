"""The arguments of `wandb.init`, completed from its `settings` and the environment."""

import os
import secrets
import string
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from ...errors import TorshWidgetError
from ...protocol.labels import MAX_TAGS, checked_tags
from ...worker.interface import is_set
from ..trackers.unserved import Unserved, warn_unserved, warner

# For each argument, its name in `wandb.Settings` and its variable.
_ELSEWHERE = {
    "entity": ("entity", "WANDB_ENTITY"),
    "project": ("project", "WANDB_PROJECT"),
    "dir": ("root_dir", "WANDB_DIR"),
    "id": ("run_id", "WANDB_RUN_ID"),
    "name": ("run_name", "WANDB_NAME"),
    "notes": ("run_notes", "WANDB_NOTES"),
    "tags": ("run_tags", "WANDB_TAGS"),
    "group": ("run_group", "WANDB_RUN_GROUP"),
    "job_type": ("run_job_type", "WANDB_JOB_TYPE"),
    "mode": ("mode", "WANDB_MODE"),
    "resume": ("resume", "WANDB_RESUME"),
    "resume_from": ("resume_from", "WANDB_RESUME_FROM"),
    "fork_from": ("fork_from", "WANDB_FORK_FROM"),
    "reinit": ("reinit", "WANDB_REINIT"),
    "sync_tensorboard": ("sync_tensorboard", "WANDB_SYNC_TENSORBOARD"),
}
_WRITERS = "torsh_widget.integrations.tensorboard"
_RESUMES = ("allow", "must", "never", "auto")


class Settings(SimpleNamespace):
    """Holds whatever it is given. Those that `init` also takes have their effect."""

    def __getattr__(self, name: str) -> None:
        if name.startswith("_"):
            raise AttributeError(name)


@dataclass(frozen=True)
class InitOptions:
    entity: str
    project: str
    dir: str
    id: str | None
    name: str | None
    notes: str | None
    tags: tuple[str, ...]
    group: str
    job_type: str
    mode: str
    resume: str | None
    rewind_to: int | None  # the last step that is kept
    reinit: object
    syncs_writer: bool


def generate_id(length: int = 8) -> str:
    """It leaves the script's random numbers alone, and a seed does not repeat it."""
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))


def usable_tags(tags: Any) -> tuple[str, ...]:
    usable: list[str] = []
    for tag in [tags] if isinstance(tags, str) else tags or ():
        try:
            usable += checked_tags(str(tag))
        except TorshWidgetError as error:
            warner.warn(("tag", str(tag)), f"a tag was left out. {error}")
    return tuple(dict.fromkeys(usable))[:MAX_TAGS]


def init_options(arguments: dict[str, Any]) -> InitOptions:
    settings = arguments.get("settings") or {}
    settings = settings if isinstance(settings, Mapping) else vars(settings)

    def given(name: str) -> Any:
        setting, variable = _ELSEWHERE[name]
        places = arguments.get(name), settings.get(setting), os.environ.get(variable) or None
        return next((one for one in places if one is not None and not isinstance(one, Unserved)), None)

    def text(name: str) -> str | None:
        return None if (value := given(name)) is None else str(value) or None

    tags = given("tags")
    if isinstance(tags, str) and tags == os.environ.get("WANDB_TAGS"):
        tags = [tag.strip() for tag in tags.split(",") if tag.strip()]
    run_id, resume, rewind_to = text("id"), given("resume") or None, None
    if resume is True:
        resume = "auto"
    elif resume is not None and resume not in _RESUMES:  # older releases took the id here
        run_id, resume = run_id or str(resume), "allow"
    if (moment := text("resume_from")) is not None:
        rewound, _, step = moment.partition("?_step=")
        with suppress(ValueError):
            rewind_to, run_id, resume = int(step), rewound, "must"
    if given("fork_from"):
        warn_unserved("wandb.init(fork_from=)", "the run begins empty")
    syncs_writer = bool(given("sync_tensorboard") or arguments.get("tensorboard"))
    if syncs_writer and _WRITERS not in sys.modules:
        warner.warn("sync", f"sync_tensorboard gets the values only of a SummaryWriter from {_WRITERS}")
    return InitOptions(
        entity=text("entity") or "",
        project=text("project") or "uncategorized",
        dir=os.path.abspath(text("dir") or "."),
        id=run_id,
        name=text("name"),
        notes=text("notes"),
        tags=usable_tags(tags),
        group=text("group") or "",
        job_type=text("job_type") or "",
        mode=text("mode") or ("disabled" if is_set("WANDB_DISABLED") else "online"),
        resume=resume,
        rewind_to=rewind_to,
        reinit=given("reinit"),
        syncs_writer=syncs_writer,
    )
