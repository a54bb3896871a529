"""What `wandb.init` returns."""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any

from typing_extensions import Self

from ...metric_names import LOGGED_EPOCH, is_training_loss
from ...protocol.labels import Change
from ...protocol.relabelling import relabel
from ...worker.interface import Publisher, WorkerHandle, is_disabled, traceback_to
from ..trackers.advice import in_terms_of_wandb
from ..trackers.syncing import Sync, syncs
from ..trackers.unserved import Unserved, guarded, warn_unserved, warner
from ..trackers.wandb_metrics import Metric, metric_of
from ..trackers.wandb_rows import StepCounter, logged_values
from .configs import Config
from .options import InitOptions, Settings, usable_tags
from .resuming import Earlier, Identity
from .summaries import Summary
from .watching import KINDS, ModelWatch

_GROUP, _JOB_TYPE = "wandb_group", "wandb_job_type"  # settings, so that runs can be grouped by them
_RERUN_ADVICE = "To resume, go on from wandb.run.step. To keep both in view, use another id"
_LAST_WAIT = 5.0  # seconds, for a device that may hang


class Run:
    """One process's part in a run.

    Only rank 0 records from the start. Any other does from its first value, since it may never have one.
    """

    url = project_url = sweep_url = None

    def __init__(self, options: InitOptions, config: Config, on_finish: Callable[["Run"], None]) -> None:
        self._options, self._on_finish, self._process = options, on_finish, os.getpid()
        self.entity, self.project = options.entity, options.project
        self.group, self.job_type = options.group, options.job_type
        self.disabled, self.offline = options.mode == "disabled", options.mode in ("offline", "dryrun")
        self.sweep_id = os.environ.get("WANDB_SWEEP_ID")
        self.start_time = time.time()
        self.config, self.summary = config, Summary(self._publisher)
        self._is_recorded = not (self.disabled or is_disabled())
        self._identity = identity = Identity(options, is_recorded=self._is_recorded)
        self.id, self.resumed = identity.id, identity.earlier is not None
        self._name = options.name or identity.full_name.removeprefix(f"{self.project}/")
        self._tags, self._notes = options.tags, options.notes
        self._pub: Publisher | None = None
        self._why_silent: str | None = None
        self._counter, self._watch, self._lock = StepCounter(), ModelWatch(), threading.RLock()
        self._in_step: set[str] = set()
        self._assigned: dict[str, Any] = {}
        self._may_roll_back, self._states_steps = self.resumed, False
        if identity.earlier is not None:
            self._go_on_from(identity.earlier)
        self.starting_step = self._counter.step
        vars(config)["_tell"] = self._note_settings
        self._sync = Sync(self._publisher)
        if options.syncs_writer:
            syncs.append(self._sync)
        if identity.rank == 0:
            self._publisher()

    def _go_on_from(self, earlier: Earlier) -> None:
        rewind_to = self._options.rewind_to
        self._counter.step = earlier.next_step if rewind_to is None else rewind_to + 1
        self.group = self.group or earlier.config.get(_GROUP, "")
        self.job_type = self.job_type or earlier.config.get(_JOB_TYPE, "")
        self.config.setdefaults({k: v for k, v in earlier.config.items() if k not in (_GROUP, _JOB_TYPE)})
        if rewind_to is None:
            self.summary._go_on_from(earlier.totals, earlier.summary)

    def _publisher(self) -> Publisher | None:
        if self._why_silent is not None or self._process != os.getpid():
            if self._is_recorded:
                why = self._why_silent or "this wandb run is a copy from another process"
                warner.warn(("silent run", why), f"{why}, so what it is given is not recorded")
            return None
        if self._pub is None and self._is_recorded:
            self._open()
        return self._pub

    def _open(self) -> None:
        placing = {name: value for name, value in ((_GROUP, self.group), (_JOB_TYPE, self.job_type)) if value}
        config = self.config._to_record(self.config.as_dict()) | placing
        self._pub = pub = Publisher(self._identity.full_name, config=config, tags=self._tags)
        self._identity.store()
        WorkerHandle(pub).expect_no_other_ranks()
        WorkerHandle(pub).tracker_steps().states_steps = self._states_steps
        WorkerHandle(pub).advise_on_rerun(_RERUN_ADVICE)
        WorkerHandle(pub).warner.reword = in_terms_of_wandb
        if self._options.rewind_to is not None and self.resumed:
            WorkerHandle(pub).supersede_from(self.starting_step)
        pub.summary.update({name: self.summary._values[name] for name in self.summary._stored})
        for metric in self.summary._definitions.all:
            metric.define_in(pub, epoch=LOGGED_EPOCH)
        if self._notes and self._identity.rank == 0:
            self._label(Change(note=str(self._notes)))

    @guarded
    def _label(self, change: Change) -> None:
        if self._pub is not None:
            relabel(self._identity.folder, change)

    def _note_settings(self, settings: dict[str, Any]) -> None:
        if self._pub is not None and (pub := self._publisher()) is not None:
            pub.config.update(settings)

    @guarded
    def _adopt(self, part: str, values: Any) -> None:
        """The script has put an object of its own in place of `wandb.config` or `wandb.summary`."""
        self._assigned.pop(part, None)
        if values is not getattr(self, part):
            getattr(self, part).update(values)
            self._assigned[part] = values

    @property
    def step(self) -> int:
        """The step that the next call with no `step=` goes to."""
        return self._counter.step

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        if self._is_recorded and name != self._name:
            stays = f"it stays {self._identity.full_name!r}. Pass name= to wandb.init()"
            warn_unserved("renaming a wandb run", stays)
        self._name = name

    @property
    def tags(self) -> tuple[str, ...]:
        return self._tags

    @tags.setter
    def tags(self, tags: Any) -> None:
        before, self._tags = self._tags, usable_tags(tags)
        dropped = tuple(tag for tag in before if tag not in self._tags)
        self._label(Change(add=self._tags, remove=dropped, job_tags=self._options.tags))

    @property
    def notes(self) -> str | None:
        return self._notes

    @notes.setter
    def notes(self, notes: str | None) -> None:
        self._notes = notes
        self._label(Change(note=str(notes or "")))

    @property
    def path(self) -> str:
        return "/".join(filter(None, (self.entity, self.project, self.id)))

    @property
    def dir(self) -> str:
        """A folder for the script's own files, laid out as wandb's. It is made when first asked for."""
        began = time.strftime("%Y%m%d_%H%M%S", time.localtime(self.start_time))
        within = os.path.join("wandb", f"run-{began}-{self.id}", "files")
        try:
            os.makedirs(folder := os.path.join(self._options.dir, within), exist_ok=True)
        except OSError:  # as wandb does
            os.makedirs(folder := os.path.join(tempfile.gettempdir(), within), exist_ok=True)
        return folder

    @property
    def settings(self) -> Settings:
        known = {"run_id": self.id, "run_name": self.name, "run_group": self.group, "run_tags": self.tags}
        return Settings(project=self.project, entity=self.entity, mode=self._options.mode, **known)

    def get_url(self) -> None:
        """A run has no page on the web."""

    def project_name(self) -> str:
        return self.project

    @guarded
    def log(
        self, data: Mapping[str, Any], step: int | None = None, commit: bool | None = None, sync: Any = None
    ) -> None:
        if not isinstance(data, Mapping):
            raise TypeError(f"wandb.log takes a dict, not a {type(data).__name__}")
        values, stated = logged_values(data), None if step is None else int(step)
        with self._lock:
            if self._may_roll_back and any(map(is_training_loss, values)):
                self._may_roll_back = False
                if stated is not None:  # the job may have gone back to a checkpoint
                    self._counter.step = min(self._counter.step, stated)
            if stated is not None and not self._states_steps:
                self._states_steps = True
                if self._pub is not None:
                    WorkerHandle(self._pub).tracker_steps().states_steps = True
            before = self._counter.step
            placed = self._counter.place(stated, commit)
            if placed > before:
                self._end_step(before)
            self._record(values | self._watch.take(), placed)
            self.summary._note_logged(values)
            if placed >= before:
                now = time.time()
                self.summary._values.update(_step=placed, _timestamp=now, _runtime=now - self.start_time)
                self.summary._note_others(data)
                self._in_step.update(values)
                if self._counter.step > placed:
                    self._end_step(placed)

    def _record(self, values: dict[str, Any], step: int) -> None:
        if values and (pub := self._publisher()) is not None:
            pub.log(values, step=step)

    def _end_step(self, step: int) -> None:
        """As in wandb, a step that lacks a metric's `step_metric` is given its last value."""
        logged, self._in_step = self._in_step, set()
        if self.summary._definitions.all:
            metrics = filter(None, map(self.summary._definitions.of, logged))
            lacking = {metric.step_metric for metric in metrics if metric.step_sync} - logged
            totals = self.summary._totals
            self._record({x: totals[x].last for x in lacking if x is not None and x in totals}, step)

    @guarded
    def define_metric(self, name: str, *args: Any, **kwargs: Any) -> Metric:
        """Takes wandb's `step_metric`, `step_sync`, `hidden`, `summary`, `goal` and `overwrite`."""
        metric = metric_of(name, *args, **kwargs)
        self.summary._definitions.add(metric)
        if self._pub is not None:
            metric.define_in(self._pub, epoch=LOGGED_EPOCH)
        return metric

    @guarded
    def watch(
        self,
        models: Any,
        criterion: Any = None,
        log: str | None = "gradients",
        log_freq: int = 1000,
        idx: int | None = None,
        log_graph: bool = False,
    ) -> None:
        if log_graph:
            warn_unserved("wandb.watch(log_graph=True)", "the graph is not recorded")
        if log is not None and log not in KINDS:
            raise ValueError(f"log is 'gradients', 'parameters', 'all' or None, not {log!r:.60}")
        if log is not None and self._is_recorded:
            self._watch.add(models, KINDS[log], max(int(log_freq), 1), idx)

    @guarded
    def unwatch(self, models: Any = None) -> None:
        self._watch.remove(models)

    @guarded
    def _complete(self) -> None:
        """Record what still waits for the end of a step."""
        self._watch.remove()
        self._record(self._watch.take(), self.step)
        self.summary._catch_up(_LAST_WAIT)
        self._end_step(self.step)
        for part, values in list(self._assigned.items()):  # they may have changed since
            self._adopt(part, values)
        self.config.persist()
        self.summary._persist()

    def finish(self, exit_code: int | None = None, quiet: bool | None = None) -> None:
        """With no `exit_code`, the run has failed if an exception is under way."""
        error = None if self._pub is None or exit_code == 0 else WorkerHandle(self._pub).error_under_way()
        if error is None and exit_code:
            here = traceback_to(sys._getframe())
            error = SystemExit(f"wandb.finish(exit_code={exit_code})").with_traceback(here)
        self._end(error)

    @guarded
    def _end(self, failure: BaseException | None, *, is_by_user: bool = True) -> None:
        """Unless the script ends it, a run in a notebook ends as its last cell did."""
        if self._why_silent is not None or self._process != os.getpid():
            return
        with self._lock:
            self._complete()
            self._why_silent = "this wandb run is finished"
        if self._sync in syncs:
            syncs.remove(self._sync)
        self._on_finish(self)
        if self._pub is not None:
            handle = WorkerHandle(self._pub)
            (handle.close_for_user if is_by_user else handle.close)(failure)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._end(error)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return Unserved(f"wandb.{name}")

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as in a loader's worker, knows the run and records nothing."""
        left_behind = ("_pub", "_on_finish", "_lock", "_watch", "_sync")
        return vars(self) | dict.fromkeys(left_behind)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock(), _watch=ModelWatch())
        self._why_silent = "this wandb run is a copy from another process"

    def __repr__(self) -> str:
        return f"<wandb run {self._identity.full_name!r}, recorded by torsh_widget>"
