"""A few runs' speed and results side by side. The page makes the leaderboard itself, from `row_parts.py`."""

from collections.abc import Callable, Sequence

import numpy as np

from ... import metric_names as names, wording
from ...analysis.figures import Figures, latest_mean
from ...history.best_end import best_end
from ...history.epoch_steps import training_step
from ...history.summaries.logged import Logged
from ...run.condition import condition
from ...run.headline import rate_scope
from ...run.summed_ranks import figure_shortfall
from ..scene import AWAITS_HISTORY, Content, RunView, Scene
from .catalogue import all_metrics, shown_metrics
from .learning import loss_metric, named, validation_metric

ABSENT = "–"
_MOST_RUNS = 8
_MOST_SCORES = 6  # beside the losses and what the Metrics tab plots
_MOST_RATES = 3


def comparison(scene: Scene) -> Content:
    runs = scene.views_as_given
    if not len(runs) == len(scene.colours) <= _MOST_RUNS:
        return Content("Runs", data={"results": None})
    rows, note = _results(scene, runs)
    heads = [(run.label, run.colour) for run in runs]
    return Content("Runs", data={"results": {"runs": heads, "rows": rows, "note": note}})


def _results(scene: Scene, runs: Sequence[RunView]) -> tuple[list[list[str]], str]:
    """The rows, and what they leave out."""
    if not all(run.state.shows_the_present for run in runs):
        return [["status", *(condition(run.state).word for run in runs)]], AWAITS_HISTORY[0]
    nows = [run.state.progress() for run in runs]
    rows = [
        ["status", *(condition(run.state).word for run in runs)],
        ["steps", *(ABSENT if now.steps_done is None else f"{now.steps_done:,}" for now in nows)],
        ["ranks", *(str(run.state.liveness().world or ABSENT) for run in runs)],
        *_speeds(runs, [now.figures for now in nows]),
    ]
    losses = [loss_metric(run.history) for run in runs]
    validations = [validation_metric(run.history) for run in runs]
    # A loss that is only a part, such as `g_loss`, must not pass for the whole.
    kinds = {names.loss_label(loss) for loss in losses if loss}
    rows += _last_and_best(min(kinds) if len(kinds) == 1 else "loss", runs, losses)
    held_out = {names.validation_label(loss) for loss in validations if loss}
    rows += _last_and_best(min(held_out) if len(held_out) == 1 else "held-out loss", runs, validations)
    rates = _learning_rates(runs)
    for label, metrics in rates.items():
        rows += _last_and_highest(label, runs, metrics)

    measured = {name for run in runs for name in run.history.measured}.difference(scene.choices.metrics)
    others = [
        name
        for name in all_metrics(scene)
        if name not in measured
        and any(
            name in run.history.metrics and name not in roles
            for run, *roles in zip(runs, losses, validations, *rates.values(), strict=True)
        )
    ]
    listed = {*shown_metrics(scene), *[name for name in others if best_end(name)][:_MOST_SCORES]}
    for name in filter(listed.__contains__, others):
        rows += _last_and_best(name, runs, [named(name)(run.history) for run in runs])

    notes = []
    if len(kinds) > 1:
        notes.append(f"The losses are, in order: {', '.join(loss or ABSENT for loss in losses)}.")
    if len(held_out) > 1:
        notes.append(
            f"The held-out losses are, in order: {', '.join(loss or ABSENT for loss in validations)}."
        )
    if left_out := len(set(others) - listed):
        them = "it" if left_out == 1 else "them"
        remedy = "" if scene.is_report else f" Pick {them} on the Metrics tab to add {them}."
        notes.append(f"Not listed: {wording.count(left_out, 'more metric')}.{remedy}")
    return [row for row in rows if set(row[1:]) != {ABSENT}], " ".join(notes)


def _learning_rates(runs: Sequence[RunView]) -> dict[str, list[str | None]]:
    """Each run's metric, by the label of their row. A log often has no other trace of this setting."""
    main = [run.history.role(names.LEARNING_RATE) for run in runs]
    spellings = set(filter(None, main))
    rates = {min(spellings) if len(spellings) == 1 else "learning rate": main} if spellings else {}
    logged = {name for run in runs for name in run.history.metrics}
    for name in sorted(filter(names.is_learning_rate, logged - spellings))[: _MOST_RATES - len(rates)]:
        rates[name] = [named(name)(run.history) for run in runs]
    return rates


def _speeds(runs: Sequence[RunView], figures: Sequence[Figures]) -> list[list[str]]:
    rates = [now.samples_per_second or None for now in figures]
    times = [now.step_ms or None for now in figures]
    balances = [None if now.balance is None else 100 * now.balance for now in figures]
    shortfalls = [figure_shortfall(run.history, now) for run, now in zip(runs, figures, strict=True)]
    rate_cells = [
        f"{cell} ({some})" if some and cell != ABSENT else cell
        for cell, some in zip(_cells(rates, wording.number, ""), shortfalls, strict=True)
    ]
    scope = next(filter(None, (rate_scope(run.state) for run in runs)), "")
    return [
        [f"samples/s{scope}, last", *rate_cells],
        ["step time, last", *_cells(times, lambda ms: wording.duration(ms / 1000), " ms")],
        ["balance, last", *_cells(balances, lambda share: wording.percent(share / 100), "%")],
    ]


def _cells(values: Sequence[float | None], usual: Callable[[float], str], unit: str) -> list[str]:
    """In the usual wording, unless that makes different values look alike."""
    known = [value for value in values if value is not None]
    digits = wording.digits_to_tell_apart(known)
    texts = {value: wording.number(value, digits) + unit for value in known}
    if len(set(map(usual, known))) >= len(set(texts.values())):
        texts = {value: usual(value) for value in known}
    return [ABSENT if value is None else texts[value] for value in values]


def _last_and_best(label: str, runs: Sequence[RunView], metrics: Sequence[str | None]) -> list[list[str]]:
    bests = [
        _extreme(run, name, run.state.best_end(name or "")) for run, name in zip(runs, metrics, strict=True)
    ]
    return _last_and(label, runs, metrics, "best", bests)


def _last_and_highest(label: str, runs: Sequence[RunView], metrics: Sequence[str | None]) -> list[list[str]]:
    """Schedules that decay to nothing end alike, so the peak tells them apart."""
    peaks = [_extreme(run, name, "max") for run, name in zip(runs, metrics, strict=True)]
    return _last_and(label, runs, metrics, "highest", peaks)


def _last_and(
    label: str,
    runs: Sequence[RunView],
    metrics: Sequence[str | None],
    which: str,
    bests: Sequence[tuple[float, int] | None],
) -> list[list[str]]:
    """The two rows share their digits, so that they can be compared too."""
    lasts = [latest_mean(run.history, metric) for run, metric in zip(runs, metrics, strict=True)]
    values = [*(last for last in lasts if last is not None), *(best[0] for best in bests if best)]
    digits = wording.digits_to_tell_apart(values)
    last_cells = [ABSENT if last is None else wording.number(last, digits) for last in lasts]
    best_cells = [f"{wording.number(b[0], digits)} at step {b[1]:,}" if b else ABSENT for b in bests]
    return [[f"{label}, last", *last_cells], [f"{label}, {which}", *best_cells]]


def _extreme(run: RunView, metric: str | None, end: str | None) -> tuple[float, int] | None:
    """The value and its step at the end "min" or "max". It may be among those that are still to be read."""
    if metric is None or end is None or run.state.lacks_past:
        return None
    buckets, _ = run.summaries.buckets(Logged(metric), run.summaries.span, 512)
    if not buckets["count"].any():
        return None
    best = (np.nanargmin if end == "min" else np.nanargmax)(buckets[end])
    return float(buckets[end][best]), training_step(run.history, metric, int(buckets[f"{end}_step"][best]))
