"""The runs that one target stands for, at little cost when it is asked again."""

import difflib
import glob
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ... import wording
from ...errors import TorshWidgetError
from ...protocol import folders
from ...sources.files.detect import is_log
from ...sources.files.run_search import FoundRun, first_runs_under, runs_under
from ...transport.addresses import address_and_run, is_address
from ..opening import locator, not_found
from .members import changed_at
from .on_relay import RelayLink
from .places import Place
from .targets import Named, is_pattern, matcher

_QUICK = 0.05  # seconds of work
_REST = 20  # times as long as it took
_MOST_NAMED = 5
_SHORTENED = re.compile(r"%-[0-9a-f]{16}\Z")  # the folder of a very long name, which only the run can tell


class Found(NamedTuple):
    places: Sequence[Place] = ()
    pattern: re.Pattern[str] | None = None  # which the runs' names must fit
    is_awaited: bool = False  # one run was asked for, so it has a row even before it exists
    missing: Callable[[], str] = str  # what to say if there is none


class Listing:
    def __init__(self, target: Named | Path | None, home: str, link_to: Callable[[str], RelayLink]) -> None:
        """None is every run in `home`, which is a folder or a relay's address."""
        self._link_to = link_to
        self._target = target
        self._home = (target.home if isinstance(target, Named) else None) or home
        self.found = Found()
        self._is_settled = False
        self._searches: dict[object, tuple[float, list[Place]]] = {}
        self._entries: tuple[int | None, list[Place]] = None, []  # that fit a pattern, and the folder's time

    @property
    def bare_address(self) -> str | None:
        """Set if the target may be a worker as well as a relay."""
        if isinstance(self._target, Named) and is_address(self._target.text):
            address, name = address_and_run(self._target.text)
            return address if name is None else None
        return None

    def look(self) -> None:
        """Raises `TorshWidgetError`, and then keeps what it had found."""
        if not self._is_settled:
            self.found = self._find()

    def end_rests(self) -> None:
        self._searches = {}

    def _searched(self, what: object, search: Callable[[], list[Place]]) -> list[Place]:
        """A search that takes long is made more rarely."""
        rest_until, places = self._searches.get(what, (0.0, []))
        if time.monotonic() >= rest_until:
            began = time.thread_time()
            places = search()
            work = time.thread_time() - began
            self._searches[what] = time.monotonic() + (_REST * work if work > _QUICK else 0.0), places
        return places

    def _find(self) -> Found:
        target, home = self._target, self._home
        if isinstance(target, Path):
            return self._at(target, target) or Found(
                [Place(str(target), target.name)], None, True, lambda: not_found(target, Path(home))
            )
        if target is not None and is_address(target.text):
            return self._on_relay(*address_and_run(target.text), is_row=target.is_row)
        if is_address(home):
            return self._on_relay(home, target and target.text, is_row=bool(target and target.is_row))
        root = Path(home)
        if target is None:
            return self._fitting("*", root)._replace(missing=str)
        name = target.text
        try:
            folder = locator(name, root)()
        except TorshWidgetError:  # its row says why it cannot be read
            own = folders.run_folder(root, name)
            folder = own if _may_be_run(str(own)) else Path(os.path.abspath(os.path.expanduser(name)))
        if folder is not None:
            self._is_settled = True
            return Found([Place(str(folder), name)], None, True, lambda: not_found(name, root))
        # A table of logs that has lost its mark names them from their folder.
        for path in [name, str(root / name)] if target.is_row else [name]:
            if found := self._at(Path(os.path.abspath(os.path.expanduser(path))), name):
                return found
        if is_pattern(name) and not target.is_row:
            return self._fitting(name, root)
        return Found(
            [Place(str(folders.run_folder(root, name)), name)], None, True, lambda: _no_run(name, root)
        )

    def _at(self, path: Path, given: str | Path) -> Found | None:
        if os.path.isfile(path):
            if not is_log(path):
                raise TorshWidgetError(not_found(given, path))
            self._is_settled = True
            return Found([Place(str(path), "/".join(path.parts[-2:]), is_log=True)], is_awaited=True)
        places = self._searched(path, lambda: _places_under(path))
        self._is_settled = [(place.where, place.is_log) for place in places] == [(str(path), False)]
        return Found(places, missing=lambda: f"There is no run in {path}.") if places else None

    def _fitting(self, pattern: str, root: Path) -> Found:
        """Runs by their names, and failing that, logs in that folder or files and folders by their paths."""
        fits, changed = matcher(pattern), changed_at(root)
        if changed is None or changed != self._entries[0]:
            names = {folder: folders.run_name(folder) for folder in _entries_of(root)}
            self._entries = (
                changed,
                [
                    Place(os.path.join(root, folder), name)
                    for folder, name in names.items()
                    if fits.match(name) or _SHORTENED.search(folder)
                ],
            )
        places = self._entries[1]
        if not any(_may_be_run(place.where) for place in places):
            has_runs = any(map(_may_be_run, _paths_in(root)))
            logs = [] if has_runs else self._searched(root, lambda: _places_under(root))
            places = [place for place in logs if fits.match(place.name)]
            may_be_paths = not places and self._target is not None
            if may_be_paths and (by_path := self._searched(pattern, lambda: _by_path(pattern))):
                return Found(by_path)
        return Found(places, fits, missing=lambda: _no_match(pattern, _names_in(root), f"in {root}"))

    def _on_relay(self, address: str, name: str | None, *, is_row: bool) -> Found:
        link, where = self._link_to(address), f"on the relay at {address}"
        listed = link.listed()

        def place(folder: str, name: str) -> Place:
            return Place(f"{address}/{name}", name, relay_folder=folder)

        def missing() -> str:
            return _no_match(name, list(map(folders.run_name, listed)), where) if name else ""

        if name is not None:
            own = next(
                (folder for folder in folders.folder_spellings(name) if folder in link.next_older), None
            )
            if own is not None or is_row or not is_pattern(name):
                return Found([place(own or folders.folder_name(name), name)], None, True, missing)
        fits, names = matcher(name or "*"), {folder: folders.run_name(folder) for folder in reversed(listed)}
        places = [place(one, own) for one, own in names.items() if fits.match(own) or _SHORTENED.search(one)]
        return Found(places, fits, missing=missing)


def _places_under(folder: Path) -> list[Place]:
    if not (os.path.isdir(folder) and (first_runs_under(folder) or is_log(folder))):
        return []
    runs = runs_under([folder]) or [FoundRun(folder)]  # its events may have other names
    return [_place_of(run, folder) for run in runs]


def _place_of(run: FoundRun, top: Path) -> Place:
    if not run.is_log:
        return Place(str(run.path), folders.run_name(run.path.name))
    name = top.name if run.path == top else run.path.relative_to(top).as_posix()
    return Place(str(run.path), wording.well_formed(name), is_log=True, without=tuple(map(str, run.without)))


def _by_path(pattern: str) -> list[Place]:
    """Each is named from the last folder that the pattern spells out."""
    if "\0" in pattern:
        return []
    whole = Path(os.path.expanduser(pattern))
    fixed = next(folder for folder in (*whole.parents, Path()) if not is_pattern(str(folder)))
    top = Path(os.path.abspath(fixed))
    paths = [Path(os.path.abspath(path)) for path in glob.iglob(str(whole))]
    return [_place_of(run, top) for run in runs_under(path for path in paths if path.is_relative_to(top))]


def _entries_of(root: Path) -> list[str]:
    try:
        return [name for name in os.listdir(root) if name != "lost+found"]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise TorshWidgetError(f"Cannot list the runs in {root}: {error.strerror}.") from None


def _paths_in(root: Path) -> list[str]:
    return [os.path.join(root, name) for name in _entries_of(root)]


def _may_be_run(folder: str) -> bool:
    try:
        return bool(folders.journals_in(Path(folder)))
    except OSError:  # its row says why it cannot be read
        return True


def _names_in(root: Path) -> list[str]:
    with suppress(TorshWidgetError):
        return [folders.run_name(folder.name) for folder in folders.run_folders(root)]
    return []


def _no_run(name: str, root: Path) -> str:
    group = f"{name.removesuffix('/')}/"
    if any(known.startswith(group) for known in _names_in(root)):
        return f"There is no run named {name!r} in {root}. Did you mean {group + '*'!r}?"
    return not_found(name, root)


def _no_match(pattern: str, known: list[str], where: str) -> str:
    """`known` has the newest first."""
    words = re.sub(r"[*?]", "", pattern)[:200]
    # Each name is cut to about what the pattern spells out, or a long one would never seem near.
    starts = {name[: len(words) + 1].casefold(): name for name in reversed(known)}
    holding = [name for name in known if words.casefold() in name.casefold()]
    near = holding or [starts[start] for start in difflib.get_close_matches(words.casefold(), starts)]
    if near:
        hint = f"Near it: {', '.join(map(repr, near[:_MOST_NAMED]))}."
    elif known:
        hint = f"The newest there: {', '.join(map(repr, known[:_MOST_NAMED]))}."
    else:
        hint = "There are no runs there."
    return f"No run {'matches' if is_pattern(pattern) else 'is named'} {pattern!r:.200} {where}. {hint}"


def holds_several(path: Path) -> bool:
    """Whether a folder is one of runs, and not one run or one log that `attach` takes as it is."""
    runs = first_runs_under(path) if os.path.isdir(path) else []
    return len(runs) > 1 or any(not run.is_log and run.path != path for run in runs)


def has_match(pattern: str, root: Path) -> bool:
    fits = matcher(pattern)
    return any(fits.match(folders.run_name(name)) for name in _entries_of(root)) or bool(_by_path(pattern))
