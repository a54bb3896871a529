"""Recording what a script gives to the real SummaryWriter or wandb, which still gets all of it."""

import inspect
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from functools import partial, wraps
from types import ModuleType
from typing import Any

from ..metric_names import is_split
from ..worker.interface import Publisher
from .trackers.summary_calls import SummaryCalls
from .trackers.unserved import guarded
from .trackers.wandb_metrics import Metric, metric_of
from .trackers.wandb_rows import StepCounter, logged_values

__all__: list[str] = []

CurrentPublisher = Callable[[], Publisher | None]


class _Nesting(threading.local):
    is_within_call = False


_nesting = _Nesting()


def _record(pub: Publisher, values: dict[str, Any], step: int | None) -> None:
    """Every tapped value comes through here, with the step that it has in the other library."""
    if values:
        pub.log(values, step=step)


_uncompiled: dict[Callable[..., None], Callable[..., None]] = {}


def _outside_compiler(action: Callable[..., None]) -> Callable[..., None]:
    """A script may log from a function that `torch.compile` runs, which would compile our code too."""
    disable = getattr(sys.modules.get("torch._dynamo"), "disable", None)
    if disable is not None and action not in _uncompiled:
        _uncompiled[action] = disable(action)
    return _uncompiled.get(action, action)


def _follow(owner: object, method: str, after: Callable[..., None]) -> None:
    """`after` gets the arguments of each call that succeeded, unless the library made it within another."""
    original = getattr(owner, method, None)
    if original is None or getattr(original, "_is_tapped", False):
        return
    after = guarded(wraps(original)(partial(after)))

    @wraps(original)
    def tapped(*args: Any, **kwargs: Any) -> Any:
        if _nesting.is_within_call:
            return original(*args, **kwargs)
        _nesting.is_within_call = True
        try:
            result = original(*args, **kwargs)
            _outside_compiler(after)(*args, **kwargs)
        finally:
            _nesting.is_within_call = False
        return result

    tapped._is_tapped = True  # type: ignore[attr-defined]
    setattr(owner, method, tapped)


class _WriterTap(SummaryCalls):
    def __init__(self, pub: Publisher, writer: Any) -> None:
        self._pub = pub
        folder = str(getattr(writer, "log_dir", None) or getattr(writer, "logdir", ""))
        self._folder = folder.replace("\\", "/").rstrip("/").rpartition("/")[2]

    def _record(self, values: dict[str, Any], step: int | None) -> None:
        """Writers in `train/` and `val/` use the same tags, so their folders tell the values apart."""
        prefix = f"{self._folder}/" if is_split(self._folder) else ""
        _record(self._pub, {prefix + tag: value for tag, value in values.items()}, step)

    def _record_trial(self, settings: dict[str, Any], results: dict[str, Any], name: str | None) -> None:
        self._pub.config.update(settings)
        self._pub.summary.update(results)


def tap_summary_writer(module: ModuleType, publisher: CurrentPublisher) -> None:
    """`module` is `torch.utils.tensorboard.writer` or `tensorboardX.writer`."""

    def repeat(method: str, theirs: list[str], ours: set[str], writer: Any, /, *args: Any, **kw: Any) -> None:
        if (pub := publisher()) is not None:
            given = dict(zip(theirs, args, strict=False)) | kw
            getattr(_WriterTap(pub, writer), method)(**{name: given[name] for name in given.keys() & ours})

    for method, served in vars(SummaryCalls).items():
        # Both libraries draw a figure themselves, and pass it on to `add_image`.
        if method.startswith("add_") and method != "add_figure" and hasattr(module.SummaryWriter, method):
            theirs = list(inspect.signature(getattr(module.SummaryWriter, method)).parameters)[1:]
            ours = set(inspect.signature(served).parameters) - {"walltime"}
            _follow(module.SummaryWriter, method, partial(repeat, method, theirs, ours))


class _RunTap:
    """Follows one of wandb's runs. What comes before there is a Publisher is kept for it."""

    def __init__(self, run: Any, publisher: CurrentPublisher, counts_steps: bool) -> None:
        self._publisher, self._counts_steps = publisher, counts_steps
        self._told: weakref.ref[Publisher] | None = None
        self._counter = StepCounter(run.step if run.resumed else 0)
        self._metrics: list[Metric] = []
        self._settings, self._results = dict(run.config.items()), dict[str, Any]()

    def publisher(self) -> Publisher | None:
        pub = self._publisher()
        if pub is not None and (self._told is None or self._told() is not pub):
            self._told = weakref.ref(pub)
            pub.config.update(self._settings)
            pub.summary.update(self._results)
            for metric in self._metrics:
                metric.define_in(pub)
        return pub

    def log(self, data: Mapping[str, Any], step: Any = None, commit: Any = None, *_: Any, **__: Any) -> None:
        placed = self._counter.place(None if step is None else int(step), commit)
        if (pub := self.publisher()) is not None:
            _record(pub, logged_values(data), placed if self._counts_steps or step is not None else None)

    def define(self, *args: Any, **kwargs: Any) -> None:
        self._metrics.append(metric := metric_of(*args, **kwargs))
        if (pub := self.publisher()) is not None:
            metric.define_in(pub)

    def configure(self, key: str | None = None, val: Any = None, data: Any = None) -> None:
        settings = {key: val} if isinstance(key, str) else dict(data or {})
        settings = {name: value for name, value in settings.items() if not name.startswith("_")}
        self._settings |= settings
        if (pub := self.publisher()) is not None:
            pub.config.update(settings)

    def summarise(self, record: Any) -> None:
        results = {"/".join(map(str, item.key)): item.value for item in record.update}
        results = {name: value for name, value in results.items() if not _is_wandbs_own(name, value)}
        self._results |= results
        if (pub := self.publisher()) is not None:
            pub.summary.update(results)


def _is_wandbs_own(name: str, value: object) -> bool:
    """`wandb.watch` puts the model's graph into the summary."""
    return name.startswith("_") or type(value).__name__ == "TorchGraph"


def tap_wandb(
    module: ModuleType,
    publisher: CurrentPublisher,
    *,
    counts_steps: bool = True,
    on_init: Callable[[], None] = lambda: None,
) -> None:
    """`module` is `wandb`. A run of `mode="disabled"` is left alone, as that is how ranks are silenced.

    Unless it `counts_steps` as wandb does, a value that was given no step is passed on with none.
    """
    taps: weakref.WeakKeyDictionary[Any, _RunTap] = weakref.WeakKeyDictionary()

    def forward(action: Callable[..., None], run: Any, /, *args: Any, **kwargs: Any) -> None:
        if (tap := taps.get(run)) is not None:
            action(tap, *args, **kwargs)

    @guarded
    def begin(run: Any) -> None:
        if run is not None and run not in taps and not run.disabled:
            on_init()
            taps[run] = _RunTap(run, publisher, counts_steps)
            taps[run].publisher()

    for method, action in {
        "log": _RunTap.log,
        "define_metric": _RunTap.define,
        "_config_callback": _RunTap.configure,
        "_summary_update_callback": _RunTap.summarise,
    }.items():
        _follow(module.sdk.wandb_run.Run, method, partial(forward, action))  # type: ignore[arg-type]
    original = module.init

    @wraps(original)
    def init(*args: Any, **kwargs: Any) -> Any:
        run = original(*args, **kwargs)
        begin(run)
        return run

    module.init = init  # type: ignore[attr-defined]
