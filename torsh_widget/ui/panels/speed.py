"""How fast is it going? Throughput, step time, communication against computation, and balance."""

import numpy as np

from ... import names
from ...analysis import timing
from ...history.points import LAST, Points, combine
from ...history.store import History
from .. import theme
from ..scene import Content, Scene
from .curves import Curve, Reader, draw_by_step, trend_note, trend_summary

SPEED_FINDINGS = ("straggler", "imbalance", "input_bound", "slowdown", "hang", "lost")
NO_STEPS = ("No step has been timed.", "for batch in pub.batches(loader):")
NO_WAITS = ("Waits for other ranks are not measured.", "tw.watch(pub, model, optimizer)")


def _mean_of(metric: str) -> Reader:
    return lambda history, first: history.across_ranks(metric, first).mean


def _throughput(history: History, first: int) -> Points:
    if names.THROUGHPUT not in history.metrics:
        steps, milliseconds, times = history.across_ranks(names.STEP_TIME, first).mean
        return Points(steps, 1000 / np.where(milliseconds > 0, milliseconds, np.nan), times)
    return history.across_ranks(names.THROUGHPUT, first).sum


def _last_whole_step(scene: Scene) -> int:
    """The newest steps lack the ranks that have yet to report, and their sum would dip."""
    workers = scene.live.workers
    owing = [w for w in workers if w.is_alive] or [w for w in workers if w.status != "finished"]
    spans = (scene.history.span(names.THROUGHPUT, [worker.stream.rank]) for worker in owing)
    return min((span[1] for span in spans if span), default=LAST)


class ThroughputPanel:
    kind = "lines"

    def __init__(self) -> None:
        self._last = LAST
        self._summary = trend_summary(self._read)

    def _read(self, history: History, first: int) -> Points:
        points = _throughput(history, first)
        return points.take(points.steps <= self._last)

    def content(self, scene: Scene) -> Content:
        history = scene.history
        has_samples = names.THROUGHPUT in history.metrics
        if not has_samples and names.STEP_TIME not in history.metrics:
            return Content("Throughput", empty=NO_STEPS)
        self._last = _last_whole_step(scene)
        # Steps held back for a rank come into view with its data, or when it is waited for no longer.
        columns = self._summary.columns(
            history, (has_samples, [worker.status for worker in scene.live.workers])
        )
        unit = "steps/s" if not has_samples else "samples/s" + " of all ranks" * scene.has_several_ranks
        content = Content("Throughput", note=trend_note(unit, self._summary))
        return draw_by_step(content, scene, [Curve("", theme.BLUE, columns)], SPEED_FINDINGS, from_zero=True)


class StepTimePanel:
    """Stands in for the heat map in a job of one process."""

    kind = "lines"

    def __init__(self) -> None:
        self._summary = trend_summary(_mean_of(names.STEP_TIME))

    def content(self, scene: Scene) -> Content | None:
        if scene.has_several_ranks:
            return None
        if names.STEP_TIME not in scene.history.metrics:
            return Content("Step time", empty=NO_STEPS)
        curve = Curve("", theme.BLUE, self._summary.columns(scene.history))
        content = Content("Step time", note=trend_note("ms", self._summary))
        return draw_by_step(content, scene, [curve], SPEED_FINDINGS, from_zero=True)


class CommunicationPanel:
    kind = "lines"

    def __init__(self) -> None:
        self._rank: int | None = None
        self._computing = trend_summary(_mean_of(names.COMPUTE_TIME))
        self._waiting = trend_summary(_mean_of(names.WAIT_TIME))
        self._rank_waiting = trend_summary(self._read_rank)

    def _read_rank(self, history: History, first: int) -> Points:
        return combine(
            [] if self._rank is None else [history.points(names.WAIT_TIME, self._rank, first)]
        ).mean

    def content(self, scene: Scene) -> Content:
        history, title = scene.history, "Compute and wait"
        if not timing.sees_waits(history):
            return Content(title, empty=NO_WAITS)
        curves = [
            Curve("compute", theme.BLUE, self._computing.columns(history)),
            Curve("wait", theme.ORANGE, self._waiting.columns(history)),
        ]
        self._rank = scene.choices.rank
        if self._rank is not None:
            columns = self._rank_waiting.columns(history, self._rank)
            curves.append(Curve(f"rank {self._rank}", theme.HIGHLIGHT, columns))
        return draw_by_step(
            Content(title, note="ms"), scene, curves, SPEED_FINDINGS, from_zero=True, band=False
        )


def _balance_percent(history: History, first: int) -> Points:
    points = timing.balance(history, first)
    return points._replace(values=points.values * 100)


class BalancePanel:
    kind = "lines"

    def __init__(self) -> None:
        self._summary = trend_summary(_balance_percent)

    def content(self, scene: Scene) -> Content:
        history = scene.history
        is_logged = names.BALANCE in history.metrics
        if not is_logged and not timing.sees_waits(history):
            return Content("Load balance", empty=NO_WAITS)
        curve = Curve("", theme.BLUE, self._summary.columns(history, is_logged))
        content = Content("Load balance", note="%, mean own time over the largest")
        return draw_by_step(content, scene, [curve], ("straggler", "imbalance"), from_zero=True)
