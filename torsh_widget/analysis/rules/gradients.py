"""Do the ranks' gradients agree: roughly before synchronisation, and exactly after it?"""

from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from typing_extensions import Self

from ... import metric_names as names, wording
from ...history.points import Floats, Steps
from ..engine import phrases
from ..engine.checks import Check, check, has_peers
from ..engine.episodes import Episodes, Evidence
from ..engine.page import Page
from ..engine.rule import Job, StepRule
from ..engine.windows import Indices, total
from ..finding import Finding
from ..reductions import known_count, known_mean, largest, quantile, smallest
from ..stages import Stages, stages_at

_NOISE_VALUES = 20
_NOISE_MARGIN = 5
_RECENT_VALUES = 8
_LEAST_SAMPLES = 3  # so many at the threshold open a finding
_HOLDING_FRACTION = 0.75  # an episode that has begun goes on at this fraction of the threshold
_FARTHEST = 50.0  # a logarithm that stands for a norm of zero


def _compared(page: Page, metric: str) -> tuple[Steps, Floats, Stages]:
    """The finite norms at the steps where at least two ranks of a stage have one."""
    grid, stages = page.grid(metric), stages_at(page.history, page.first)
    norms = np.abs(grid.finite)
    rows = largest(stages.each(known_count, norms)) > 1
    return grid.steps[rows], norms[rows], stages


def _of_replicas(page: Page, steps: Steps) -> NDArray[np.bool_]:
    """At which steps the ranks may hold one model. Where `watch` knows it, it adds a synchronised norm."""
    if not len(steps):
        return np.ones(0, dtype=bool)
    is_watched = np.isin(steps, page.grid(names.STEP_MEMORY).steps)
    is_watched &= np.isin(steps, page.grid(names.phase_metric("backward")).steps)
    synchronised = np.concatenate([page.grid(name).steps for name in (names.NORM_AFTER, names.NORM_SHARD)])
    return ~is_watched | np.isin(steps, synchronised)


def _beyond_recent(norms: Floats, peers: Floats) -> Floats:
    """How far each norm is outside its peers' recent range, as a logarithm. `peers` begins that much earlier.

    Near a loss of zero, an easy batch has next to no gradient, which makes an ordinary one look large.
    """
    recent = [peers[back : back + len(norms)] for back in range(_RECENT_VALUES + 1)]
    nearest = np.clip(norms, reduce(np.fmin, recent), reduce(np.fmax, recent))
    return np.minimum(np.abs(np.log(norms / nearest)), _FARTHEST)


@dataclass(frozen=True)
class GradientOutliers(StepRule):
    alignment = 1
    # A norm at the threshold weighs 2, and more the further out it is: norms are often sampled sparsely.
    episodes: Episodes = field(default_factory=lambda: Episodes(enough=5, patience=1))
    last: Floats | None = None  # each rank's log norm
    recent: Floats | None = None  # its peers' latest norms
    changes: Floats = field(default_factory=lambda: np.full(_NOISE_VALUES, np.nan))  # from sample to sample
    judged: int = 0  # steps of the attempt

    def advanced(self, page: Page) -> Self:
        steps, norms, stages = _compared(page, names.NORM_BEFORE)
        comparable = _of_replicas(page, steps)
        steps, norms = steps[comparable], norms[comparable]
        judged = page.counted(self.judged, len(steps))
        if not len(steps):
            return replace(self, judged=judged)
        peers = stages.among_peers(quantile, norms)
        # Of two ranks the larger is named, unless the other has no gradient at all.
        peers = np.where(peers > 0, peers, stages.among_peers(largest, norms))
        apart = np.clip(np.log(norms / peers), -_FARTHEST, _FARTHEST)
        logs = np.log(np.where(norms > 0, norms, np.nan))
        change = np.diff(logs, axis=0, prepend=np.nan if self.last is None else self.last[None])
        changes = np.concatenate([self.changes, known_mean(np.abs(change))])
        least = np.log(page.limits.gradient_ratio)
        threshold = np.full((len(steps), 1), least)
        suspects = np.flatnonzero((np.abs(apart) >= least / 2).any(axis=1))
        noise = quantile(sliding_window_view(changes, _NOISE_VALUES)[suspects])
        threshold[suspects, 0] = np.fmax(_NOISE_MARGIN * noise, least)
        distance = np.nan_to_num(np.abs(apart) / threshold)

        def evidence_of(column: int, which: Indices) -> Evidence:
            first = float(norms[which[0], column]), float(peers[which[0], column])
            return Evidence.between(steps[which[[0, -1]]], {"apart": total(apart[which, column])}, first)

        earlier = np.full((_RECENT_VALUES, norms.shape[1]), np.nan) if self.recent is None else self.recent
        recent = np.concatenate([earlier, peers])
        beyond = np.nan_to_num(_beyond_recent(norms, recent) / threshold)
        # However easy one batch is, it is no fault.
        beyond = np.where((apart < 0) & (norms > 0), np.minimum(beyond, 1), beyond)
        weights = np.where(beyond >= 1, 2 * beyond, 0).astype(np.intp)
        episodes = self.episodes.advanced(weights, distance >= _HOLDING_FRACTION, evidence_of)
        last, changes = logs[-1].copy(), changes[-_NOISE_VALUES:].copy()
        recent = recent[-_RECENT_VALUES:].copy()
        return replace(self, episodes=episodes, last=last, recent=recent, changes=changes, judged=judged)

    def checks(self, job: Job) -> list[Check]:
        outliers = check(
            "odd gradients",
            "gradient_outlier",
            has_data=self.episodes.seen > 0,
            has_enough=self.judged >= _LEAST_SAMPLES,
            limits=[job.limits.gradient_ratio],
        )
        return [outliers] if has_peers(job.history) else []

    def findings(self, job: Job) -> list[Finding]:
        found, ranks = [], job.history.ranks
        for evidence in self.episodes.counted(job.is_running):
            rank = ranks[evidence.column]
            own, peers = map(wording.number, evidence.first_detail)
            side = "above" if evidence.sums["apart"] > 0 else "below"
            text = (
                f"rank {rank}'s own gradient norm {'is' if evidence.active else 'was'} far {side} "
                f"the others' {phrases.when(evidence)} ({own} against {peers}): "
                "check its share of the data, its loss scaling and its device"
            )
            found.append(phrases.finding("gradient_outlier", evidence, text, ranks=[rank]))
        return found


@dataclass(frozen=True)
class Desync(StepRule):
    alignment = 1
    episodes: Episodes = field(default_factory=lambda: Episodes(enough=1, patience=10))
    judged: int = 0  # steps of the attempt

    def advanced(self, page: Page) -> Self:
        steps, norms, stages = _compared(page, names.NORM_AFTER)
        share = page.limits.desync_share
        low, high = stages.each(smallest, norms), stages.each(largest, norms)
        in_stage = high - low > share * high
        differ = np.asarray(in_stage.any(axis=1))

        def evidence_of(_: int, which: Indices) -> Evidence:
            row = which[0]
            stage = in_stage[row].argmax()
            own = np.where(stages.places == stage, norms[row], np.nan)
            usual = quantile(own)
            odd, known = np.abs(own - usual) > share / 2 * usual, ~np.isnan(own)
            has_majority = 2 * odd.sum() < known.sum()
            ranks = [page.ranks[place] for place in np.flatnonzero(odd if has_majority else known)]
            first = ranks, has_majority, float(low[row, stage]), float(high[row, stage])
            return Evidence.between(steps[which[[0, -1]]], {}, first)

        episodes = self.episodes.advanced(differ.astype(np.intp), differ, evidence_of)
        return replace(self, episodes=episodes, judged=page.counted(self.judged, len(steps)))

    def checks(self, job: Job) -> list[Check]:
        has_data, limits = self.episodes.seen > 0, [job.limits.desync_share]
        desync = check("desync", "desync", has_data=has_data, has_enough=self.judged > 0, limits=limits)
        return [desync] if has_peers(job.history) else []

    def findings(self, job: Job) -> list[Finding]:
        found = []
        for evidence in self.episodes.counted(job.is_running):
            ranks, has_majority, low, high = evidence.first_detail
            who = f", with {phrases.ranks(ranks)} apart" if has_majority else ""
            text = (
                f"gradient norms {'differ' if evidence.active else 'differed'} between ranks after "
                f"synchronisation {phrases.when(evidence)} (from {low:.4g} to {high:.4g}{who}), "
                "so the replicas drift apart: call the wrapped model, not its .module, and check no_sync"
            )
            found.append(phrases.finding("desync", evidence, text, severity="error", ranks=ranks))
        return found
