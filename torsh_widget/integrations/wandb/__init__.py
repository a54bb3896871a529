"""A stand-in for wandb: `from torsh_widget.integrations import wandb`. It needs no account and no network."""

import atexit
import os
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from ...errors import TorshWidgetError
from ..trackers.unserved import Unserved, guarded, warn_unserved, warner
from ..trackers.wandb_metrics import Metric
from .artifacts import Artifact as Artifact
from .configs import Config, settings_in, settings_of_run
from .data_types import Histogram, Html, Image, Table
from .options import Settings, generate_id, init_options
from .runs import Run
from .summaries import Summary

__all__ = [
    "Histogram",
    "Html",
    "Image",
    "Table",
    "define_metric",
    "finish",
    "init",
    "log",
    "unwatch",
    "watch",
]

__version__ = "0.32.0"  # the release whose calls these follow

run: Run | None = None
config = Config()
summary = Summary()

_open: list[Run] = []


def init(
    entity: str | None = None,
    project: str | None = None,
    dir: str | os.PathLike[str] | None = None,
    id: str | None = None,
    name: str | None = None,
    notes: str | None = None,
    tags: Any = None,
    config: Any = None,
    **more: Any,
) -> Run:
    """Begin the run `project/name`, or resume one. It takes all the keywords of wandb's."""
    given = {"entity": entity, "project": project, "dir": dir, "id": id, "name": name, "notes": notes}
    options = init_options(given | {"tags": tags} | more)
    ours = [one for one in _open if one._process == os.getpid()]
    if ours and options.reinit in (False, "return_previous"):
        return ours[-1]
    if options.reinit != "create_new":
        for previous in ours:
            previous._end(None, is_by_user=False)
    settings, fixed = settings_of_run(
        config, more.get("config_include_keys"), more.get("config_exclude_keys")
    )
    if _unbound:
        settings = settings_in(_unbound.pop()) | settings
    begun = Run(options, Config(settings, fixed), _forget)
    _open.append(begun)
    if options.reinit != "create_new":
        globals().update(run=begun, config=begun.config, summary=begun.summary)
    return begun


_unbound = [config]  # what a script sets before its first `init`


def _forget(finished: Run) -> None:
    global run
    if finished in _open:
        _open.remove(finished)
    if run is finished:
        run = None


def _current(call: str) -> Run | None:
    if run is None:
        warner.warn(
            ("no wandb run", call),
            f"wandb.{call}() did nothing, since this process has no run. Call it between wandb.init() and "
            "wandb.finish()",
        )
    return run


def log(
    data: Mapping[str, Any], step: int | None = None, commit: bool | None = None, sync: Any = None
) -> None:
    if (current := _current("log")) is not None:
        current.log(data, step, commit)


def define_metric(name: str, *args: Any, **kwargs: Any) -> Metric | None:
    current = _current("define_metric")
    return None if current is None else current.define_metric(name, *args, **kwargs)


def watch(
    models: Any,
    criterion: Any = None,
    log: str | None = "gradients",
    log_freq: int = 1000,
    idx: int | None = None,
    log_graph: bool = False,
) -> None:
    if (current := _current("watch")) is not None:
        current.watch(models, criterion, log, log_freq, idx, log_graph)


def unwatch(models: Any = None) -> None:
    if run is not None:
        run.unwatch(models)


def finish(exit_code: int | None = None, quiet: bool | None = None) -> None:
    if run is not None:
        run.finish(exit_code)


join = finish


def login(*args: Any, **kwargs: Any) -> bool:
    """True, since scripts stop logging when it is not."""
    warn_unserved("wandb.login()", "no key is used or stored")
    return True


def agent(*args: Any, **kwargs: Any) -> None:
    warn_unserved("wandb.agent()", "no trial is run. Call your function for each config, in a loop")


class Error(TorshWidgetError):
    """For scripts that catch wandb's errors. The stand-in raises none of them."""


class _Errors:
    def __getattr__(self, name: str) -> type[Error]:
        if name.startswith("_"):
            raise AttributeError(name)
        return Error


def _module(name: str, **served: Any) -> Any:
    module = Unserved(f"wandb.{name}")
    vars(module).update(served)
    return module


errors, CommError, UsageError = _Errors(), Error, Error
util = _module("util", generate_id=generate_id)
wandb_run = _module("wandb_run", Run=Run)
sdk = _module(
    "sdk",
    wandb_run=wandb_run,
    Config=Config,
    Settings=Settings,
    lib=_module("sdk.lib", runid=_module("sdk.lib.runid", generate_id=generate_id)),
)


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return Unserved(f"wandb.{name}")


class _Module(ModuleType):
    """Hears of `wandb.config = {...}`. The script gets its own object back, as in wandb."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("config", "summary") and run is not None:
            run._adopt(name, value)
        elif name == "config":
            _unbound[:] = [value]


sys.modules[__name__].__class__ = _Module


@atexit.register
@guarded
def _complete_open_runs() -> None:
    """It runs before the Publishers' own ending, which knows whether the script failed."""
    for one in _open:
        if one._process == os.getpid():
            one._complete()
