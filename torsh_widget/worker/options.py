"""A Publisher's arguments, checked and completed from the environment."""

import operator
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import TorshWidgetError
from ..protocol import folders
from ..protocol.about import Info
from ..protocol.labels import checked_tags
from ..protocol.limits import MAX_RANKS, MAX_STEP
from ..transport.addresses import Bind, stated_relay
from ..transport.keys import stated_secret
from . import launcher
from .naming import generated_name
from .values.config import read_config
from .values.flatten import as_text

STEP_LIMIT = MAX_STEP // 2


@dataclass(frozen=True)
class Options:
    name: str
    folder: Path = field(default_factory=Path)
    rank: int = 0
    world: int = 1
    node_id: str = ""
    start_step: int = 0
    total_steps: int | None = None
    total_epochs: int | None = None
    config: dict[str, Any] = field(default_factory=dict)
    config_warning: str | None = None
    bind: Bind = field(default_factory=Bind)
    secret: str | None = field(default=None, repr=False)
    relay: str | None = None
    stage: int | None = None
    tags: tuple[str, ...] = ()
    info: bool | Info = True  # or what a driver has learned of its own command and code


def publisher_options(name: str | None, given: dict[str, Any]) -> Options:
    """Takes the keywords of `Publisher`, and raises what it would. It opens and names nothing."""
    if name is not None and (not isinstance(name, str) or not name):
        raise ValueError(f"name must be a string that is not empty, not {name!r}")
    unread = dict(given)

    def take(option: str) -> Any:
        return unread.pop(option, None)

    def total(option: str) -> int | None:
        return None if (value := take(option)) is None else whole(option, value) or None

    rank, world = _place_in_job(take("rank"), take("world_size"))
    root = folders.runs_root(take("dir"))
    bind, node_id = take("bind") or os.environ.get("TORSH_WIDGET_BIND"), take("node_id")
    config = read_config(take("config"))
    options = Options(
        name=name or "",
        folder=folders.run_folder(root, name or ""),
        rank=rank,
        world=world,
        node_id=as_text(launcher.default_node_id(rank) if node_id is None else node_id),
        start_step=whole("start_step", unread.pop("start_step", 0)),
        total_steps=total("total_steps"),
        total_epochs=total("total_epochs"),
        config=config.settings,
        config_warning=config.warning,
        bind=Bind.parse(bind) if bind else Bind(),
        secret=stated_secret(take("key")),
        relay=stated_relay(take("relay")),
        stage=None if (stage := take("stage")) is None else whole("stage", stage, limit=MAX_RANKS),
        tags=_checked_tags(take("tags")),
        info=_checked_info(take("info")),
    )
    if unread:
        raise TypeError(f"Publisher got an unexpected keyword argument {next(iter(unread))!r}")
    return options


def _checked_tags(tags: Any) -> tuple[str, ...]:
    try:
        return () if tags is None else checked_tags(tags)
    except TorshWidgetError as error:
        raise ValueError(str(error)) from None  # as for every other bad argument


def _checked_info(info: Any) -> bool | Info:
    if info is not None and not isinstance(info, bool | Info):
        raise ValueError(f"info must be True or False, not {info!r:.60}")
    return launcher.is_on("TORSH_WIDGET_INFO") and (True if info is None else info)


def named(options: Options) -> Options:
    """With a generated name, if none was given. The `folder` is until then that of all runs."""
    if options.name:
        return options
    name = generated_name(options.folder, options.rank, options.world)
    return replace(options, name=name, folder=folders.run_folder(options.folder, name))


def whole(name: str, value: Any, least: int = 0, limit: int = STEP_LIMIT) -> int:
    try:
        number = int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
    except TypeError:
        raise ValueError(f"{name} must be a whole number, not {value!r:.60}") from None
    if not least <= number < limit:
        raise ValueError(f"{name} must be from {least:,} to {limit - 1:,}, not {number:,}")
    return number


def _place_in_job(rank: int | None, world_size: int | None) -> tuple[int, int]:
    launched_rank, launched_world = launcher.rank_and_world()
    rank = launched_rank if rank is None else whole("rank", rank, limit=MAX_RANKS)
    if world_size is None:
        return rank, launched_world
    world_size = whole("world_size", world_size, least=1, limit=MAX_RANKS + 1)
    if rank >= world_size:
        raise ValueError(f"rank {rank} does not fit a world_size of {world_size}: ranks count from 0")
    return rank, world_size
