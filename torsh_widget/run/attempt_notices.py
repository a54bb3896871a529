"""What a reader should know of how a run's numbers were put together."""

from .. import metric_names as names, wording
from ..analysis.progress import logging_gaps, step_metric
from ..history.epoch_steps import counts_epochs, said_to_count_epochs, steps_in_doubt
from ..history.points import LAST
from ..history.restarts import first_step_of
from ..history.spans import Span, attempt_span
from ..history.store import History
from ..history.training_clock import abandoned_values, outdated_end
from .about import outdated_summary
from .hidden_curves import hidden_curve_notices
from .media_notices import how_to_open, listed_names, media_notices
from .overwritten import overwrite_text, overwrites
from .replaced_steps import kept_steps

_MOST_NAMES = 3


def worker_warnings(history: History) -> list[str]:
    """Each warning once, with its ranks. Those of an attempt that is wholly replaced no longer apply."""
    ranks: dict[str, list[int]] = {}
    for attempt in history.attempt_index.attempts:
        stream = attempt.stream
        if stream.warnings and attempt.superseded_from > (stream.plan.first_step or 0):
            for text in stream.warnings:
                ranks.setdefault(text, []).append(stream.rank)
    return [f"On {wording.rank_list(of_text)}, {text.rstrip('.')}." for text, of_text in ranks.items()]


def attempt_notices(history: History) -> list[str]:
    """Whether steps are missing between attempts, the newest replaced all before it, or only added to it."""
    index, missing = history.attempt_index, missing_steps(history)
    notices = [missing_steps_text(*gap) for gap in list(missing.items())[:1]]
    if len(missing) > 1:
        notices[0] += f" So are steps before {wording.count(len(missing) - 1, 'earlier attempt')}."
    starts = [(launch, step) for launch in index.trainings if (step := first_step_of(launch)) is not None]
    is_rerun = len(starts) > 1 and starts[-1][1] <= min(step for _, step in starts[:-1])
    if is_rerun and any(attempt_span(each, None, each.superseded_from + 1) for each in index.attempts):
        notices.append(
            f"This attempt began again at step {starts[-1][1]:,}, and replaces the earlier steps. "
            + _how_to_open(kept_steps(history, before_newest=True))
        )
    notices += hidden_curve_notices(history)
    overwritten = overwrites(history)
    for number, found in list(overwritten.items())[-_MOST_NAMES:]:
        has_remedy = any("pub.summary" in text for stream in index.launch(number) for text in stream.warnings)
        has_publisher = any(stream.hello and stream.hello.host for stream in index.launch(number))
        notices.append(overwrite_text(number, found, with_remedy=has_publisher and not has_remedy))
    launch = index.launches[-1] if index.launches else None
    if launch and index.trainings[-1] is not launch and index.numbers[-1] not in overwritten:
        adding = [attempt for attempt in index.attempts if attempt.stream in launch]
        added = sorted(
            {name for attempt in adding for table in attempt.tables_of(None) for name in table.names}
        )
        more = f" and {len(added) - _MOST_NAMES:,} more" if len(added) > _MOST_NAMES else ""
        if added:  # or else it only changed the summary or the settings, which has one plain meaning
            notices.append(
                f"The newest attempt has logged no training loss, so it only adds "
                f"{', '.join(map(repr, added[:_MOST_NAMES]))}{more} to the earlier steps. "
                f"To open it alone, pass attempt={index.numbers[-1]} to tw.load or tw.attach."
            )
    return notices + _outdated_curves(history) + media_notices(history) + outdated_summary(history)


def other_counts(history: History) -> list[str]:
    return _placed_counts(history) + _counts_in_doubt(history)


def _counts_in_doubt(history: History) -> list[str]:
    if not (metrics := steps_in_doubt(history)):
        return []
    return [
        f"The steps of {listed_names(sorted(metrics))} may count something other than the training's, such "
        "as epochs, or the values came late. Their times do not tell where they belong, so plots and "
        "findings have them at the steps that were logged."
    ]


def _placed_counts(history: History) -> list[str]:
    if not (by_epoch := counts_epochs(history).intersection(history.metrics)):
        return []
    what = "epochs" if by_epoch <= said_to_count_epochs(history) else "epochs or the like"
    return [
        f"The steps of {listed_names(sorted(by_epoch))} count {what}. Plots and findings have each value at "
        "the training's step after which it was logged."
    ]


def _outdated_curves(history: History) -> list[str]:
    ends = {metric: end for metric in abandoned_values(history) if (end := outdated_end(history, metric))}
    if not ends:
        return []
    spans = [span for span, _ in ends.values()]
    holders = (history.attempt_number(one.stream) for _, attempts in ends.values() for one in attempts)
    steps = _steps(min(first for first, _ in spans), max(last for _, last in spans))
    if counts_epochs(history).issuperset(ends):
        return [
            f"In {listed_names(ends)}, the values at {steps} are left from work that a restart abandoned: "
            f"only run.series and exports still have them. To open that work, {how_to_open(holders)}."
        ]
    return [
        f"The steps of {listed_names(ends)} count something other than the training's, such as epochs. The "
        f"values at {steps} are left from work that a restart abandoned: they are still in the curves, but "
        f"not in the header. To open that work, {how_to_open(holders)}."
    ]


def _how_to_open(replaced: dict[int, Span]) -> str:
    if not 0 < len(replaced) <= _MOST_NAMES:
        return "run.attempts lists their attempts. To open one, pass attempt=n to tw.load or tw.attach."
    choices = [
        f"attempt={number}" + (f" ({_steps(*span)})" if len(replaced) > 1 else "")
        for number, span in replaced.items()
    ]
    return f"To open those, pass {' or '.join(choices)} to tw.load or tw.attach."


def _steps(first: int, last: int) -> str:
    return f"step {first:,}" if first == last else f"steps {first:,}–{last:,}"


def missing_steps(history: History) -> dict[int, Span]:
    """The steps that no attempt logged, by the number of the attempt that began after them."""
    # The answer takes a look into every attempt, and stays until an earlier one gets more frames.
    known: dict[int, dict[int, Span]] = history.summary("missing steps", dict)
    frames = sum(len(stream.received) for launch in history.attempt_index.trainings[:-1] for stream in launch)
    if frames not in known:
        known.clear()
        known[frames] = _missing_steps(history)
    return known[frames]


def _missing_steps(history: History) -> dict[int, Span]:
    index, missing, later_start = history.attempt_index, {}, LAST
    for launch in reversed(index.trainings[1:]):
        if (start := first_step_of(launch)) is None or start >= later_start:
            continue  # it has no step that still counts
        later_start = start
        # The last step before a crash may have a loss and no time.
        metrics = {step_metric(history, start - 1), history.role(names.LOSS, start - 1)} - {None}
        if metrics and names.STEP_TIME not in metrics:  # the main loss may count epochs
            metrics.update(name for name in history.metrics if names.is_training_loss(name))
        spans = [history.span(metric, until=start - 1) for metric in metrics or [None]]
        last = max((span[1] for span in spans if span), default=start)
        # One logged step does not tell how often the job logs.
        if start - last > max(logging_gaps(history, start - 1), default=start - last):
            missing[index.number_of[launch[0]]] = last + 1, start - 1
    return missing


def missing_steps_text(attempt: int, steps: Span) -> str:
    first, last = steps
    which = f"Step {first:,} is" if first == last else f"Steps {first:,}–{last:,} are"
    return (
        f"{which} missing: the run had reached step {first - 1:,}, "
        f"and attempt {attempt} began at step {last + 1:,}."
    )
