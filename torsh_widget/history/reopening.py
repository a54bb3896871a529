"""Telling a job that reopened a finished run, as to evaluate it, from one that meant to train it again."""

from msgspec.structs import replace

from ..protocol.content import Goodbye
from .stream import Stream


def is_relaunch(launch: list[Stream], training: list[Stream]) -> bool:
    """Whether it states a length of training, or has all the names of the training's settings.

    A training with no settings is told by its script. Where nothing tells, a failure must not be hidden.
    """
    if any(stream.states_length for stream in launch):
        return True
    if known := _setting_names(training):
        return known <= _setting_names(launch)
    own, trained = _scripts(launch), _scripts(training)
    return has_crashed(launch) and not (own and trained and own.isdisjoint(trained))


def has_finished(launch: list[Stream]) -> bool:
    return all(stream.has_finished for stream in launch)


def has_crashed(launch: list[Stream]) -> bool:
    return any(stream.goodbye and stream.goodbye.error is not None for stream in launch)


def has_summary(launch: list[Stream]) -> bool:
    return any(stream.about.summary.values for stream in launch)


def leaves_training(launch: list[Stream], training: list[Stream], *, is_newest: bool) -> bool:
    """For an attempt with no sign of training: whether a finished training still speaks for the run.

    The newest may yet begin to train. If it is a relaunch that died, its failure is the run's.
    """
    if not training or not all(stream.goodbye for stream in training) or has_crashed(training):
        return False
    has_ended = has_crashed(launch) or all(stream.goodbye for stream in launch)
    return not is_newest or (has_ended and not is_relaunch(launch, training))


def hand_back_failures(oldest_first: list[Stream]) -> None:
    """A process that fails after its training's goodbye reopens the run, to tell of that failure."""
    for place, stream in enumerate(oldest_first):
        if (goodbye := stream.goodbye) is None or not goodbye.is_of_training or goodbye.error is None:
            continue
        own = [one for one in oldest_first[:place] if one.rank == stream.rank]
        # Frames come in any order, so it waits for the attempt just before it.
        if own and own[-1].attempt == stream.attempt - 1:
            training = next((one for one in reversed(own) if not one.only_told), own[-1])
            if training.has_finished or training.goodbye is None:
                training.goodbye = replace(goodbye, is_of_training=False)
            stream.goodbye = Goodbye(goodbye.time, is_of_training=True)


def has_handed_back(stream: Stream) -> bool:
    return stream.only_told and stream.has_finished and bool(stream.goodbye and stream.goodbye.is_of_training)


def _setting_names(launch: list[Stream]) -> set[str]:
    return {name for stream in launch if stream.hello for name in stream.hello.config}


def _scripts(launch: list[Stream]) -> set[str]:
    return {script for stream in launch if (script := stream.about.info.values.get("script"))}
