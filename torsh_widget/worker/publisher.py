"""The object that a training script logs to."""

import math
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from contextlib import suppress
from types import TracebackType
from typing import Any, Literal

from typing_extensions import Self

from ..protocol import folders
from ..records.translation import Record
from . import launcher
from .about.mapping import RecordedMapping, assign
from .dropped import end_when_dropped
from .options import STEP_LIMIT, Options, named, publisher_options, whole
from .outbox import clock
from .session import Session
from .steps.loader import Batches, Item
from .steps.scopes import PhaseScope, StepScope
from .values.flatten import Flattened, as_text
from .values.media import holds_media


class Publisher:
    """Records one process's metrics, and publishes them to any viewer.

    Bad arguments raise here. Once it is built, nothing it does raises or waits for a viewer.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        dir: folders.PathLike | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        node_id: str | None = None,
        total_steps: int | None = None,
        total_epochs: int | None = None,
        start_step: int = 0,
        config: object = None,
        bind: str | None = None,
        relay: str | None = None,
        key: str | None = None,
        stage: int | None = None,
        tags: str | Iterable[str] = (),
        info: bool = True,
    ) -> None:
        keywords = {key: value for key, value in locals().items() if key not in ("self", "name")}
        session = self._open(named(publisher_options(name, keywords)))
        if launcher.is_disabled():
            session.mute(None)
            return
        session.start()
        end_when_dropped(self, session)

    def _open(self, options: Options) -> Session:
        self._name = options.name
        self._session = Session(options)
        self._assigner = self._session.assigner
        return self._session

    @property
    def name(self) -> str:
        """The run's name, which `attach`, `load` and `Monitor` accept."""
        return self._name

    @property
    def address(self) -> str:
        """This worker's `tcp://` address, which `attach` accepts. Empty when publishing is disabled."""
        return self._session.address

    @property
    def summary(self) -> MutableMapping[str, Any]:
        """Final figures that belong to no step, as in `pub.summary["test_acc"] = 0.95`."""
        return RecordedMapping(self._session.about.summary, self)

    @summary.setter
    def summary(self, values: Any) -> None:
        assign(self._session.about.summary, values)

    @property
    def config(self) -> MutableMapping[str, Any]:
        """The job's settings. `update` takes whatever `config=` does, for those that are learned later."""
        return RecordedMapping(self._session.about.config, self)

    @config.setter
    def config(self, values: Any) -> None:
        assign(self._session.about.config, values)

    def define(
        self, name_or_pattern: str, *, x: str | None = None, best: Literal["min", "max"] | None = None
    ) -> None:
        """Say against which other metric these are plotted, and which end of their values is best."""
        try:
            self._session.about.define(name_or_pattern, x, best)
        except Exception as error:
            self._session.warner.unexpected("define()", error)

    def log(
        self,
        values: Mapping[str, Any] | None = None,
        /,
        *,
        step: int | None = None,
        epoch: float | None = None,
        samples: int | None = None,
        **more: Any,
    ) -> None:
        """Record numbers: Python's, NumPy's or one-element tensors. Nested dicts flatten with `/`.

        A value may also be a `Text`, an `Image`, a `Histogram` or a `Table`, or a list of them.
        `samples` is how many this rank processed in the step.
        """
        # After a step's work the CPU's caches are cold, and each kind of operation here costs a microsecond.
        try:
            if type(values) is dict:
                if more:
                    more = values | more
                else:
                    more |= values
                values = None
            # Plain floats need no more work here. Anything else must be read before it can change.
            if values is None and epoch is None and samples is None:
                name = None
                for name in more:
                    if type(more[name]) is not float:
                        break
                else:
                    if name is not None and (step is None or (type(step) is int and 0 <= step < STEP_LIMIT)):
                        assigner = self._assigner  # `assigner.add`, written out for the usual cases
                        if assigner.steady_pass is None or (step is None and assigner.quiet.issuperset(more)):
                            assigner.queued.append((more, clock(), step, None))
                            if len(assigner.queued) > assigner.may_queue:
                                assigner.assign_queued()
                        else:
                            assigner.add((more, clock(), step, None))
                        return
            self._log_any(values, more, clock(), step, epoch, samples)
        except Exception as error:
            self._session.warner.unexpected("log()", error)

    def _log_any(
        self, values: Any, more: dict[str, Any], now: float, step: Any, epoch: Any, samples: Any
    ) -> None:
        session = self._session
        if session.outbox.discards_silently:
            return
        if isinstance(more.get("commit"), bool):  # wandb's flag, which is no metric
            del more["commit"]
        if isinstance(values, Mapping):
            more = {**values, **more}
        elif values is not None:
            hint = "log() takes names and numbers, as in log(loss=0.5)"
            if holds_media(values):
                hint = "give it a name, as in log(sample=tw.Text(s))"
            session.warner.warn("unnamed", f"a {type(values).__name__} was not logged: {hint}")
        if samples is not None and holds_media(samples):  # a likely name for what a model has made
            more, samples = more | {"samples": samples}, None
        flat = Flattened(more, session.warner)
        items = session.queue_media(flat.media, now) if flat.media else None
        step = None if step is None else self._checked_step(step)
        epoch = None if epoch is None else self._checked_amount("epoch", epoch)
        samples = None if samples is None else self._checked_amount("samples", samples)
        on_device = None
        try:
            on_device = flat.deferred()
        except Exception as error:
            session.warner.unexpected("copying a value from its device", error)
        # A value that was refused still marks its step, or later values would slip back by one.
        if flat.names or items or (step, epoch, samples) != (None, None, None):
            self._assigner.add((flat.numbers, now, step, (flat.names, on_device, epoch, samples, items)))
        if items:
            session.outbox.note_news()

    def _checked_step(self, step: Any) -> int | None:
        try:
            return whole("step", step, least=-STEP_LIMIT)
        except ValueError as error:
            self._session.warner.warn("step", f"{error}, so the current step is used")
            return None

    def _checked_amount(self, name: str, amount: Any) -> float | None:
        with suppress(Exception):  # any object's __float__ may run here
            if not isinstance(amount, str | bytes) and 0 <= (number := float(amount)) < math.inf:
                return number
        self._session.warner.warn(name, f"{name}={amount!r:.60} was ignored: it must be a number from 0 up")
        return None

    def batches(self, iterable: Iterable[Item]) -> Batches[Item]:
        """Wrap a loader. Each item is a step and each pass an epoch; the wait for each item is timed."""
        return Batches(iterable, self._assigner, self._session.schedule, self)

    def step(self, samples: int | None = None) -> StepScope:
        """Delimit one step by hand."""
        checked = None if samples is None else self._checked_amount("samples", samples)
        return StepScope(self._assigner, self, checked)

    def phase(self, name: str) -> PhaseScope:
        """Add the time inside to this step's "data", "forward", "backward", "optimizer", "wait" or other."""
        text = name if type(name) is str and name.isascii() else as_text(name)
        return PhaseScope(self._assigner, self, text)

    def publish(self, record: Record) -> None:
        """Send one of the four Rust records."""
        try:
            self._session.begin_timing()
            self._session.intake.add(record)
        except Exception as error:
            self._session.warner.unexpected("publish()", error)

    def flush(self) -> None:
        """Wait, for five seconds at most, until what was logged is in the journal and sent."""
        self._session.flush()

    def close(self) -> None:
        """Send what is left and mark this rank finished. Safe to repeat, and to leave out.

        Called while an exception is under way, as from a `finally`, it marks the rank failed.
        """
        self._session.is_closed_by_user = True
        self._session.close(self._session.error_under_way())

    def __enter__(self) -> Self:
        self._session.is_in_with_block = True
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._session.is_closed_by_user = True
        self._session.close(error)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __copy__(self) -> Self:
        return self

    def __reduce__(self) -> tuple[Callable[[str], "Publisher"], tuple[str]]:
        """A dataset or a model that refers to its Publisher can still be sent to another process."""
        return _unpickled, (self._name,)

    def __repr__(self) -> str:
        return f"<Publisher {self._name!r} at {self.address or 'no address'}>"


def session_of(pub: Publisher) -> Session:
    """For `WorkerHandle` alone. As a method it would be public API."""
    return pub._session


def _unpickled(name: str) -> Publisher:
    publisher = Publisher.__new__(Publisher)
    publisher._open(Options(name)).mute(
        "this Publisher is a copy from another process, so its values are not recorded"
    )
    return publisher
