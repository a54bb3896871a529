"""Telling, from one thread's calls, which models and optimizers train together, and when others take over."""

import re
import weakref
from typing import Any, NamedTuple

from torch.nn import Module, Parameter
from torch.optim import Optimizer

from ...integrations.pytorch.optimizer_hooks import unhooked_kinds
from ...worker import launcher
from .. import endings
from ..frames import module_of, stack
from ..process import process
from . import optimizers
from .loaders import Pass
from .losses import Backwards, Calls, Site
from .scout import Scout
from .source import share_a_loop
from .training import Training, Unseen

# These step an optimizer to find a learning rate, or to have it make its state.
_REHEARSALS = re.compile(r"lightning(\.pytorch)?\.tuner\.|^torch_lr_finder|^torch\.distributed\.checkpoint")
_BACKWARDS_WITH_NO_UPDATE = 20  # after which the run begins all the same, and can say what is wrong
_SCOUTED_STEPS = 3
_BRIEF = 2  # steps; a training that another interrupts for no more takes turns with it


class _Fetch(NamedTuple):
    of: Pass
    batch: object
    seconds: float


class Loop:
    def __init__(self, scout: Scout) -> None:
        self._scout = scout
        self._run: Training | None = None
        self._trial: Training | None = None  # it has made no update, so it may prove to be no training
        self._interrupted: weakref.WeakKeyDictionary[Optimizer, Training] = weakref.WeakKeyDictionary()
        self._scouted: weakref.WeakSet[Optimizer] = weakref.WeakSet()
        self._scout_until = 0  # a count of updates
        self._updates = self._updates_before_scaler = 0
        self._backwards = Backwards()
        self._applied: dict[Site, Calls] | None = None  # a closure's first loss is that of the update
        self._is_cleared = False
        self._passes: dict[int, Pass] = {}  # by their iterators' ids
        self._in_hand: _Fetch | None = None  # for a training that has yet to be seen
        self._fetched: dict[Pass, int | None] = {}  # likewise, the samples of each pass's last batch
        self._last_fetch: tuple[Pass, int | None] | None = None  # with its samples
        self._has_fetched = False  # since the last update
        self._is_timed = self._may_plan = True  # the run's first step

    @property
    def _trainings(self) -> list[Training]:
        if self._run is not None and not self._run.recording.is_open:
            self._run = None
        return [one for one in (self._run, self._trial) if one is not None]

    def _look(self) -> None:
        self._scout_until = self._updates + _SCOUTED_STEPS
        self._scout.look()

    def note_optimizer(self, optimizer: Optimizer) -> None:
        self.note_loading(None)
        self._look()

    def note_loading(self, _: object) -> None:
        """The script is still setting up, so a forward so far only tried the model out."""
        if not self._backwards.count:
            self._drop_trial()

    def _drop_trial(self) -> None:
        if (trial := self._trial) is not None:
            self._trial = None
            trial.drop()
            if self._run is not None:
                self._run.watcher.claim_thread()

    def note_forward(self, module: Module) -> None:
        if (run := self._run) and not self._backwards.count and run.has(module) and run.has_started_over():
            run.recording.end(None)
        if any(one.has(module) for one in self._trainings):
            if self._run and self._trial and module.training and self._run.has(module):
                self._work_together(self._run, self._trial)
            return
        trainers = optimizers.holding(
            optimizers.ids_of(one for one in module.parameters() if one.requires_grad)
        )
        if not trainers or not process.may_record or _is_rehearsal():
            return
        if (run := self._run) is not None and self._belongs_to(run, trainers):
            run.add_model(module)
            run.expect([one for one in trainers if run.is_older(one)])
            return
        if self._trial is not None and any(
            one is not module for one in module.modules() if self._trial.has(one)
        ):
            self.note_loading(None)  # the model has been wrapped since
        if self._trial is None:
            self._begin_trial(module)
        else:
            self._trial.add_model(module)
        if self._trial is not None and unhooked_kinds():  # only the watch's own hooks see these step
            self._trial.expect(trainers)

    def _belongs_to(self, run: Training, trainers: list[Optimizer]) -> bool:
        """Whether these optimizers are the run's, or work within its iteration as a GAN's second one does."""
        if any(one is own for one in trainers for own in run.optimizers):
            return True
        is_same_batch = not self._has_fetched and run.epochs.training_pass is not None
        return any(map(run.is_older, trainers)) and (is_same_batch or run.recording.own_steps <= 1)

    def _begin_trial(self, model: Module) -> Training:
        endings.hide_own_frames()
        trial = self._trial = Training(model, self._record_update)
        if (fetch := self._in_hand) is not None:
            trial.watcher.note_earlier_fetch(fetch.of.iterator(), fetch.batch, fetch.seconds)
            for one, samples in self._fetched.items():
                # Those that are zipped, but not one at which the script only took a look before.
                if one is fetch.of or (one.iterator() and share_a_loop(one.lines, fetch.of.lines)):
                    trial.epochs.add_batch(one, samples)
        elif self._run and self._has_fetched and (last := self._last_fetch) and last[0].iterator():
            trial.epochs.add_batch(*last)  # it takes over from the run, so its turn was not foreseen
        return trial

    def _work_together(self, run: Training, trial: Training) -> None:
        """The run's model is called on the way to the trial's update, as a critic is for its actor's."""
        if older := [one for one in optimizers.holding(trial.parameter_ids()) if run.is_older(one)]:
            self._join_trial(run, trial)
            run.expect(older)

    def _join_trial(self, run: Training, trial: Training) -> None:
        models = trial.watcher.models
        self._drop_trial()
        for model in models:
            run.add_model(model)

    def note_scaling(self, loss: object) -> None:
        self._backwards.note_scaling(loss)

    def before_scaled_update(self) -> None:
        self._updates_before_scaler = self._updates

    def after_scaled_update(self) -> None:
        if self._updates == self._updates_before_scaler and (trainings := self._trainings):
            trainings[-1].planner.note_skip()

    def note_clearing(self, optimizer: Optimizer) -> None:
        training = next(reversed(self._trainings), None)
        own = [] if training is None else training.optimizers
        if own == [optimizer] or (not own and len(optimizers.existing()) == 1):
            self._is_cleared = True
        if all(optimizer is not one for one in own) and optimizer not in self._scouted:
            self._scouted.add(optimizer)  # it was made long ago, and its turn has come
            self._look()

    def before_backward(self, roots: object) -> None:
        training, backwards = next(reversed(self._trainings), None), self._backwards
        if backwards.calls and training is not None and training.watcher.is_updating:
            self._applied = self._applied or backwards.take()
        if backwards.calls and (self._is_cleared or (training is not None and training.gradients.are_gone)):
            calls = backwards.take()
            if training is not None and self._applied is None:
                training.record_unapplied(calls)
        self._is_cleared = False
        backwards.add(roots)

    def after_backward(self) -> None:
        self._in_hand = None if self._trial else self._in_hand
        if not (trainings := self._trainings):
            return
        trainings[-1].gradients.note(trainings[-1].watcher.models)
        if self._run is None and self._backwards.count == _BACKWARDS_WITH_NO_UPDATE:
            self._begin_run(trainings[0], None)

    def before_update(self, optimizer: Optimizer, *_: Any) -> None:
        trainings, run = self._trainings, self._run
        if any(one.watcher.is_updating for one in trainings):
            return  # it is a part of another optimizer
        if run is not None and self._trial is None and optimizer in run.optimizers:
            return
        if not process.may_record or _is_rehearsal():
            self._forget_backwards()
            return
        trial = self._trial
        is_trials = trial is not None and trial.trains_with(optimizer)
        if run is not None and (
            optimizer in run.optimizers or (run.trains_with(optimizer) and not is_trials)
        ):
            if trial is not None:
                self._join_trial(run, trial)
            self._add_to(run, optimizer)
        elif trial is not None and is_trials and trial.worker.place == launcher.rank_and_world():
            self._begin_run(trial, optimizer)
        elif run is not None and self._belongs_to(run, [optimizer]):
            run.expect([optimizer])  # its model is called in a compiled step
        elif run is not None and run.is_older(optimizer) and _has_bare_tensors(optimizer, beside=run):
            run.expect([optimizer])  # such as a temperature
        elif any(_has_bare_tensors(optimizer, beside=one) for one in trainings):
            self._backwards.take()  # it is made for one batch, as by an attack on the input
        else:
            self._begin_unseen(optimizer)

    def _add_to(self, run: Training, optimizer: Optimizer) -> None:
        """One that comes later replaces another, which the watch sees by itself."""
        if not run.optimizers and not run.watcher.optimizers:
            run.expect([optimizer, *optimizers.holding(run.parameter_ids())])
        elif run.is_older(optimizer):
            run.expect([optimizer])

    def _begin_unseen(self, optimizer: Optimizer) -> None:
        self._drop_trial()
        trial = self._begin_trial(Unseen(optimizer))
        self._begin_run(trial, optimizer, is_timed=not self._backwards.count)
        self._look()

    def _begin_run(self, trial: Training, optimizer: Optimizer | None, *, is_timed: bool = True) -> None:
        trainers = [*filter(None, [optimizer]), *optimizers.holding(trial.parameter_ids())]
        if not trainers or (watched := trial.worker.timer.watched) is None:
            return
        last, earlier = self._run, self._interrupted.pop(trainers[0], None)
        for one in last.optimizers if last else ():
            self._interrupted[one] = last  # type: ignore[assignment]
            self._scouted.discard(one)
        if optimizer is not None:
            trial.expect(trainers)
        self._run, self._trial = trial, None

        def begin() -> None:
            trial.begin_run(trial.optimizers or trainers[:1], earlier)

        watched.leave_out(begin)
        if not trial.is_run:
            self._run = None
            trial.drop()
            return
        if earlier is not None and last is not None and last.recording.own_steps <= _BRIEF:
            for model in last.watcher.models:
                trial.add_model(model)
        self._is_timed, self._may_plan = is_timed, optimizer is not None and earlier is None

    def _record_update(self, training: Training, index: int) -> None:
        calls, self._applied = self._applied or self._backwards.take(), None
        self._forget_backwards()
        if training.updated_at < 0:
            self._after_first_update(training)
        training.record_update(calls, index)
        self._updates += 1
        self._has_fetched = False
        if self._scout.is_looking and self._updates >= self._scout_until:
            self._scout.stop()
        if training.recording.own_steps == _BRIEF:
            process.look_for_peers_publisher(training.worker.place[1])

    def _after_first_update(self, training: Training) -> None:
        if not self._is_timed:
            training.worker.timer.leave_step_untimed()
        self._scout_until = self._updates + _SCOUTED_STEPS
        own = optimizers.ids_of(optimizers.tensors_of(training.optimizers[0]))
        others = (one for one in optimizers.existing() if one not in self._interrupted)
        training.has_other_optimizers = any(
            isinstance(tensor, Parameter) and id(tensor) not in own
            for one in others
            for tensor in optimizers.tensors_of(one)
        )
        if self._may_plan and (watched := training.worker.timer.watched) is not None:
            watched.leave_out(training.plan)

    def _forget_backwards(self) -> None:
        self._backwards.take()
        self._backwards.count, self._in_hand = 0, None
        self._fetched.clear()

    def before_fetch(self, iterator: Any) -> None:
        self._in_hand = None
        known = self._passes.get(id(iterator))
        if known is not None and known.iterator() is iterator and getattr(iterator, "_num_yielded", True):
            return
        self.note_loading(None)
        for key, one in list(self._passes.items()):
            if one.has_run_out or one.iterator() is None or one is known:
                self._end(self._passes.pop(key))
        self._passes[id(iterator)] = Pass(iterator)

    def after_fetch(self, iterator: Any, batch: object, seconds: float) -> None:
        if (of := self._passes.get(id(iterator))) is not None:
            for samples in of.take(batch):
                self._hand_over(of, samples)
                if self._scout.is_looking:
                    self._in_hand, self._fetched[of] = _Fetch(of, batch, seconds), samples

    def _hand_over(self, of: Pass, samples: int | None) -> None:
        self._has_fetched, self._last_fetch = True, (of, samples)
        for training in self._trainings:
            training.epochs.add_batch(of, samples)

    def end_pass(self, iterator: Any) -> None:
        if (of := self._passes.get(id(iterator))) is not None:
            for samples in (last := of.run_out()):
                self._hand_over(of, samples)
            if not last:
                self._end(of)

    def _end(self, ended: Pass) -> None:
        self._fetched.pop(ended, None)
        for training in self._trainings:
            training.epochs.end(ended)
            training.planner.note_pass_end()

    def note_saving(self, *_: object) -> None:
        if self._trainings and self._run is not None:
            self._run.note_saving()

    def conclude(self, error: BaseException | None) -> None:
        """The process is ending. A crash in the first step is a training's too."""
        if error is not None and self._trial is not None:
            self._begin_run(self._trial, None)
        self._drop_trial()


def _is_rehearsal() -> bool:
    return any(_REHEARSALS.search(module_of(frame)) for frame in stack())


def _has_bare_tensors(optimizer: Optimizer, beside: Training) -> bool:
    """Whether it is at work within the training of a model, on tensors that are in none."""
    has_parameters = any(isinstance(one, Parameter) for one in optimizers.tensors_of(optimizer))
    return not has_parameters and beside.unseen is None and bool(optimizers.holding(beside.parameter_ids()))
