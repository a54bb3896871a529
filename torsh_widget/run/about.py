"""A run's settings, summary, tags and origin, from what each rank of each attempt has told."""

from collections.abc import Iterable
from typing import Any

from .. import wording
from ..history.reopening import has_crashed, has_finished, is_relaunch
from ..history.restarts import AttemptIndex, first_step_of
from ..history.store import History
from ..history.stream import Stream
from ..protocol.about import Info

_ALWAYS_IN_INFO = "command", "cwd", "git_commit"
_MOST_NAMED = 3
_SETTLED_FRAMES = 20  # after so many, a live rank's value is no longer just ahead of another's


def _highest_rank_first(launch: Iterable[Stream]) -> list[Stream]:
    """In this order, the lowest rank has the last word."""
    return sorted(launch, key=lambda stream: stream.rank, reverse=True)


def _from_last_training(history: History) -> list[list[Stream]]:
    """The newest attempt that took a step, and those that have only added to it since."""
    index = history.attempt_index
    stepped = [launch for launch in index.trainings if first_step_of(launch) is not None]
    return index.launches[index.launches.index(stepped[-1]) :] if stepped else index.launches


def config_of(history: History) -> dict[str, Any]:
    """The settings that made the results. An attempt that died with no step has made none."""
    index = history.attempt_index
    stepped = [launch for launch in index.trainings if first_step_of(launch) is not None]
    trained = {stream for launch in stepped or index.trainings for stream in launch}
    settled = trained.union(*(launch for launch in index.launches if not stepped or has_finished(launch)))
    counting = [stream for stream in index.streams if stream in settled]
    config = _settled_config(index, counting, trained)
    newest = index.launch(-1)
    if (
        settled.isdisjoint(newest)
        and stepped
        and not (has_crashed(newest) or is_relaunch(newest, stepped[-1]))
    ):
        # It is still open or was killed, so it may add names but change none.
        for stream in reversed(_highest_rank_first(newest)):
            config |= {
                name: value for name, value in stream.about.config.values.items() if name not in config
            }
    return config


def _settled_config(index: AttemptIndex, streams: list[Stream], trained: set[Stream]) -> dict[str, Any]:
    told = [s for s in streams if (s.hello and s.hello.config) or s.about.config.values]
    if not told:
        return {}
    first = min(told, key=lambda s: (s not in trained, -index.number_of[s], s.rank))
    config = first.about.config.applied_to(first.hello.config if first.hello else {})
    for stream in reversed(_highest_rank_first(index.launch(index.number_of[first]))):
        config |= {name: value for name, value in stream.about.config.values.items() if name not in config}
    for stream in _highest_rank_first(s for s in streams if index.number_of[s] > index.number_of[first]):
        config = stream.about.config.applied_to(config)
    return config


def summary_of(history: History) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    for launch in _from_last_training(history):
        removed = {name for stream in launch for name in stream.about.summary.numbers}
        summary = {name: value for name, value in summary.items() if name not in removed}
        for stream in _highest_rank_first(launch):
            summary |= stream.about.summary.values
    return summary


def summary_conflicts(history: History, *, is_frozen: bool) -> list[str]:
    """A sentence, if the ranks of an attempt gave different values for a name that counts."""
    differing: dict[str, tuple[Stream, Stream]] = {}
    for launch in _from_last_training(history):
        lowest: dict[str, Stream] = {}
        for stream in reversed(_highest_rank_first(s for s in launch if s.about.summary.numbers)):
            for name in stream.about.summary.numbers.keys() - lowest.keys():
                differing.pop(name, None)
            for name, value in stream.about.summary.values.items():
                pair = lowest.setdefault(name, stream), stream
                theirs = pair[0].about.summary.values[name]
                is_settled = is_frozen or all(_has_settled(one, name) for one in pair)
                if is_settled and value != theirs and repr(value) != repr(theirs):  # NaN is like NaN
                    differing.setdefault(name, pair)
    if not differing:
        return []
    name, pair = next(iter(differing.items()))
    values = " and ".join(f"{one.about.summary.values[name]!r:.40} on rank {one.rank}" for one in pair)
    return [
        f"The ranks' summaries differ in {_some(differing)}: {name!r:.60} is {values}. The lowest rank's "
        "value is shown. Combine the ranks' values first, or give each rank a name of its own."
    ]


def _has_settled(stream: Stream, name: str) -> bool:
    return stream.has_ended or stream.received.stop - stream.about.summary.numbers[name] > _SETTLED_FRAMES


def outdated_summary(history: History) -> list[str]:
    """A sentence, if a resumed run has ended without figures that an earlier attempt had."""
    index, counting = history.attempt_index, _from_last_training(history)
    if len(counting) == len(index.launches) or not all(stream.has_ended for stream in counting[-1]):
        return []
    told = {name for launch in counting for stream in launch for name in stream.about.summary.numbers}
    for launch in reversed(index.since_last_rerun[: -len(counting)]):
        if lacking := {name: None for s in launch for name in s.about.summary.values if name not in told}:
            number = index.number_of[launch[0]]
            return [
                f"The training went on after attempt {number}, so {_some(lacking)} of its summary is left "
                f"out. To see it, pass attempt={number} to tw.load or tw.attach."
            ]
    return []


def _some(names: Iterable[str]) -> str:
    shown = [f"{name!r:.60}" for name in names]
    more = [f"{len(shown) - _MOST_NAMED:,} more"] if len(shown) > _MOST_NAMED else []
    return wording.joined(shown[:_MOST_NAMED] + more, "and")


def tags_of(history: History) -> list[str]:
    launches = history.attempt_index.since_last_rerun
    streams = (stream for launch in launches for stream in reversed(_highest_rank_first(launch)))
    return list(dict.fromkeys(tag for stream in streams for tag in stream.about.tags))


def info_of(history: History) -> dict[str, Any]:
    """That of the newest attempt that trained."""
    return info_of_launch(next(iter(_from_last_training(history)), []))


def info_of_launch(launch: list[Stream]) -> dict[str, Any]:
    told: dict[str, Any] = dict.fromkeys(_ALWAYS_IN_INFO)
    streams = _highest_rank_first(launch)
    for stream in streams:
        told |= stream.about.info.values
    info = {name: told[name] for name in Info.__struct_fields__ if name in told}
    hosts = dict.fromkeys(
        filter(None, (stream.about.info.values.get("host") for stream in reversed(streams)))
    )
    return info | ({"hosts": list(hosts)} if len(hosts) > 1 else {})
