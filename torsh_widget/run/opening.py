"""Opening a run, live or once, from whatever names it."""

import difflib
import os
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import pandas as pd

from ..errors import RunNotFoundError, TorshWidgetError
from ..protocol import folders
from ..protocol.folders import PathLike
from ..sources.feed import Feed
from ..sources.files.detect import is_log
from ..sources.files.follower import LogFollower
from ..sources.files.log import Log
from ..sources.folder.media import FolderMedia
from ..sources.folder.route import FolderRoute
from ..sources.json.route import JsonRoute
from ..sources.relay.questions import PATIENCE
from ..sources.relay.route import RelayRoute
from ..sources.route import Route
from ..sources.sink import Sink
from ..sources.workers.route import AddressRoute
from ..transport.addresses import address_and_run, check_address, is_address
from ..transport.keys import stated_secret
from .attempts import checked_attempt
from .catalogue import read_folder
from .run import Run
from .state import RunState

Target = PathLike | Sequence[str] | pd.DataFrame | None


def attach(
    target: Target = None,
    *,
    dir: PathLike | None = None,
    key: str | None = None,
    format: str | None = None,
    attempt: int | None = None,
) -> Run:
    """Follow a job live, from its first step: before it starts, while it runs, or after.

    `target` is a run's name, its folder, a log that another tool writes, a DataFrame, a worker's
    address or a list of addresses. None is the newest run. A relay's address gives its newest run,
    and `tcp://HOST:PORT/name` a named one. With `format="json"`, the addresses are plain PUB sockets
    that send JSON records. `attempt` follows one attempt by itself, which may be the next one to start.
    """
    secret, (addresses, name) = stated_secret(key), _addresses(target)
    _check_format(format, addresses, name, key)
    attempt = checked_attempt(attempt)
    if isinstance(target, pd.DataFrame):
        return _loaded(read_log(Log(target), attempt))
    if addresses:
        route = _remote_route(addresses, name, secret, dir, is_json=format is not None)
    else:
        route = _stored_route(target, folders.checked_root(dir), secret)
    return _attached(route, attempt)


def follow_folder(folder: Path, secret: str | None, attempt: int | None) -> Run:
    """For a run of a sweep. Its row came from its journal, so a refused key must not blank it."""
    return _attached(_stored_route(folder, folder.parent, secret, key_must_work=False), attempt)


def _attached(route: Route, attempt: int | None) -> Run:
    state, feed = _follow(route, attempt)
    run = Run(state, feed)
    # A relay's other journals may still be on their way.
    is_missing = state.missing_attempt(may_be_next=True) and feed.catch_up(PATIENCE)
    if is_missing and (error := state.missing_attempt(may_be_next=True)):
        run.close()
        raise error
    return run


def refused(target: object, error: TorshWidgetError) -> Run:
    """A run that could not be opened. The widget shows its error, and `wait` raises it."""
    sink = Sink(str(target))
    sink.report.error = error
    return Run(RunState(sink), None)


def awaited(name: str, sentence: str) -> Run:
    """Stands in for runs that are yet to come."""
    sink = Sink(name)
    sink.report.waiting_for = sentence
    return Run(RunState(sink), None)


def follow_log(log: Log, attempt: int | None, path: Path) -> Run:
    sink = Sink(log.name)
    sink.report.origin = str(path)
    return Run(*_follow(FolderRoute(sink, lambda: None, None, LogFollower(sink, lambda: log)), attempt))


def follow_on_relay(address: str, folder: str, name: str, secret: str | None, attempt: int | None) -> Run:
    """By its folder, since a name does not lead to every one."""
    return Run(*_follow(RelayRoute(_remote_sink(address, name), address, folder, secret), attempt))


def _remote_sink(address: str, name: str | None) -> Sink:
    sink = Sink(name or address)
    sink.report.origin = address.removeprefix("tcp://")
    sink.report.waiting_for = f"Waiting for an answer from {address}."
    return sink


def _follow(route: Route, attempt: int | None = None) -> tuple[RunState, Feed]:
    state = RunState(route.sink, attempt)
    feed = Feed(route, state.after_round, state.liveness)
    state.save = lambda: feed.route.save()  # the feed may change its route
    feed.start()
    return state, feed


def _remote_route(
    addresses: list[str], name: str | None, secret: str | None, dir: PathLike | None, is_json: bool = False
) -> Route:
    sink = _remote_sink(addresses[0], name)
    if name is not None:
        return RelayRoute(sink, addresses[0], folders.folder_name(name), secret)
    if is_json:
        return JsonRoute(sink, addresses)
    return AddressRoute(sink, addresses, secret, FolderMedia(folders.checked_root(dir), None))


def _check_format(format: object, addresses: list[str], name: str | None, key: str | None) -> None:
    if format is None:
        return
    if not isinstance(format, str) or format != "json":
        raise TorshWidgetError(
            f'format={format!r:.60} is not supported. Use "json" for a plain PUB socket, else leave it out.'
        )
    if not addresses:
        raise TorshWidgetError(
            "format=\"json\" needs an address such as 'tcp://HOST:PORT', or a list of them. A JSON file "
            "needs no format."
        )
    if name is not None:
        raise TorshWidgetError('format="json" takes an address with no name: only a relay has named runs.')
    if key is not None:
        raise TorshWidgetError('format="json" takes no key: a plain PUB socket is not encrypted.')


def _stored_route(target: object, root: Path, secret: str | None, *, key_must_work: bool = True) -> Route:
    name = None if target is None else _name_or_path(target)
    if name is not None and os.path.dirname(name) and os.path.isfile(name) and not is_log(Path(name)):
        raise RunNotFoundError(not_found(name, root))
    sink = Sink("newest run" if name is None else str(name))
    sink.report.waiting_for = _waiting_for(name, root)
    is_bare = isinstance(name, str) and not (os.path.dirname(name) or "." in name)
    locate = locator(name, root)

    def find_folder() -> Path | None:
        if (folder := locate()) is not None:
            sink.report.origin = str(folder)
        return folder

    def find_log() -> Log | None:
        if name is None or (log := _log_at(name)) is None:
            return None
        sink.report.origin = str(_absolute(name))
        return log

    log = None if name is None else LogFollower(sink, find_log, is_a_guess=is_bare)
    return FolderRoute(sink, find_folder, secret, log, key_must_work=key_must_work)


def load(target: PathLike | pd.DataFrame, *, dir: PathLike | None = None, attempt: int | None = None) -> Run:
    """Read a run once, by its name or its folder, or from another tool's log or a DataFrame.

    `attempt` gives one attempt by itself: 0 is the first, and -1 the last. No thread is started and no
    socket opened.
    """
    attempt = checked_attempt(attempt)
    if isinstance(target, pd.DataFrame):
        return _loaded(read_log(Log(target), attempt))
    if is_address(target) or isinstance(target, list | tuple):
        raise TorshWidgetError("load() reads stored runs. For an address, use attach().")
    root, name = folders.checked_root(dir), _name_or_path(target)
    if (folder := locator(name, root)()) is not None:
        return _loaded(read_folder(folder, attempt=attempt))
    if (log := _log_at(name)) is not None:
        return _loaded(read_log(log, attempt, _absolute(name)))
    raise RunNotFoundError(not_found(name, root))


def snapshot(target: str | None, *, dir: PathLike | None = None) -> Run:
    """As `load`, and also the newest run for None, and what a worker or a relay has by now.

    A log that is being written counts as running.
    """
    if target is None:
        root = folders.checked_root(dir)
        if (folder := locator(None, root)()) is None:
            raise RunNotFoundError(f"There are no runs in {root}.")
        return load(folder)
    if not is_address(target):
        name = _name_or_path(target)
        if locator(name, folders.checked_root(dir))() is None and (log := _log_at(name)) is not None:
            return _loaded(read_log(log, None, _absolute(name), may_be_running=True))
        return load(target, dir=dir)
    (state, feed), taken = _follow(_remote_route(*_addresses(target), stated_secret(None), dir)), -1
    with closing(feed):
        # Some frames are enough if no more come: the run's losses then say what is missing.
        while taken < state.report.frames_taken and state.report.error is None:
            taken = state.report.frames_taken
            if feed.catch_up(PATIENCE):
                break
        if state.report.error is None and not state.history.streams:
            raise RunNotFoundError(state.report.waiting_for.replace("Waiting for", "There is no sign of", 1))
    return _loaded(state)


def _loaded(state: RunState) -> Run:
    if state.report.error is not None:
        raise state.report.error
    if (missing := state.missing_attempt()) is not None:
        raise missing
    run = Run(state, None)
    run._warn_of_losses(stacklevel=4)
    return run


def _absolute(name: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(name)))


def _log_at(name: str | Path) -> Log | None:
    path = _absolute(name)
    return Log(path) if is_log(path) else None


def read_log(
    log: Log, attempt: int | None, path: Path | None = None, *, may_be_running: bool = False
) -> RunState:
    sink = Sink(log.name)
    sink.report.origin = str(path or "")
    LogFollower(sink, lambda: log).read_once(may_be_running=may_be_running)
    sink.freeze()
    return RunState(sink, attempt)


def _addresses(target: object) -> tuple[list[str], str | None]:
    """The addresses that a target gives, and the name of a relay's run."""
    if isinstance(target, list | tuple):
        if not target:
            raise TorshWidgetError("The list of addresses is empty.")
        return list(dict.fromkeys(check_address(str(address)) for address in target)), None
    if not is_address(target):
        return [], None
    address, name = address_and_run(str(target))
    return [address], name


def _name_or_path(target: object) -> str | Path:
    if isinstance(target, os.PathLike):
        return Path(os.path.expanduser(target)).absolute()
    if not isinstance(target, str) or not target:
        raise TorshWidgetError(
            f"A run is given by its name, its folder, a log or an address, not by {target!r:.60}."
        )
    return target


def locator(name: str | Path | None, root: Path) -> Callable[[], Path | None]:
    """A function that finds the run's folder once it exists. A string is a name before it is a path."""
    if name is None:
        return lambda: next(iter(folders.run_folders(root)), None)
    places = [name] if isinstance(name, Path) else [root / one for one in folders.folder_spellings(name)]
    if isinstance(name, str):
        places.append(_absolute(name))
    return lambda: next((place for place in places if _holds_run(place)), None)


def _holds_run(place: Path) -> bool:
    try:
        return bool(folders.journals_in(place))
    except PermissionError:
        raise TorshWidgetError(f"Cannot read {place}: permission denied.") from None
    except (OSError, ValueError):  # a name that cannot be a path
        return False


def _waiting_for(name: str | Path | None, root: Path) -> str:
    if name is None:
        return f"Waiting for a first run in {root}."
    if isinstance(name, Path):
        return f"Waiting for a run in {name}."
    hint = " An address starts with tcp://." if re.fullmatch(r"[\w.:/\[\]-]+:\d+/?", name) else ""
    return f"Waiting for a run named {name!r} in {root}.{hint}"


def not_found(name: str | Path, root: Path) -> str:
    if os.path.isfile(name):
        return f"{name} is a file. Give the run's name, or the folder that holds its journals."
    if isinstance(name, Path) or (os.path.dirname(name) and os.path.isdir(name)):
        return (
            f"There is no run in {name}: a run's folder holds .journal files, TensorBoard's events or a log."
        )
    known = [folders.run_name(folder.name) for folder in folders.run_folders(root)]
    if similar := difflib.get_close_matches(name, known):
        hint = f"Did you mean {similar[0]!r}?"
    else:
        hint = (
            f"The newest there: {', '.join(map(repr, known[:5]))}." if known else "There are no runs there."
        )
        hint += " If the job used another folder, pass dir= or set TORSH_WIDGET_DIR."
    return f"There is no run named {name!r} in {root}. {hint}"
