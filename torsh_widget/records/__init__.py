"""The records of the Rust ToRSh and sklears crates, in the JSON shape that `serde_json` gives them.

They are defined here because pickles name them by this module.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta, timezone
from numbers import Integral
from typing import Annotated, Any, get_origin

import msgspec
from typing_extensions import Self

from ..errors import FormatError

_U32 = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]
_U64 = Annotated[int, msgspec.Meta(ge=0)]  # msgspec cannot hold the upper bound, so `_builtin` does
_F32 = Annotated[float, "f32"]
_F32_OVERFLOW = 2.0**128 - 2.0**103
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_TIMES = (datetime, datetime | None)
_OPTIONAL = (float | None, datetime | None)


class _Instant(datetime):
    """A datetime that remembers Rust's nanoseconds, so that a record is written as it was read."""

    _nanos: int | None = None


class _SystemTime(msgspec.Struct):
    secs_since_epoch: _U64
    nanos_since_epoch: _U32


def _builtin(value: Any, null: float | None) -> Any:
    """The value in the types that msgspec checks. Any whole number that fits a u64 becomes an int."""
    if value is None or isinstance(value, bool):
        return null if value is None else value
    if isinstance(value, str):
        return str.__str__(value)  # msgspec refuses a subclass, such as NumPy's
    if isinstance(value, _Record | Mapping):
        items = vars(value) if isinstance(value, _Record) else value
        return {_builtin(key, None): _builtin(item, null) for key, item in items.items()}
    if isinstance(value, Iterable) and getattr(value, "ndim", None) != 0:
        return [_builtin(item, null) for item in value]
    number = int(value) if isinstance(value, Integral) else float(value)
    is_unsigned = math.copysign(1, number) > 0 and number < 1 << 64 and number == int(number)
    return int(number) if is_unsigned else float(number)


def _decode(value: Any, kind: Any) -> Any:
    if kind not in _TIMES:
        return msgspec.convert(_builtin(value, math.nan), kind)
    time = _decode(value, _SystemTime)
    moment = _UNIX_EPOCH + timedelta(0, time.secs_since_epoch, time.nanos_since_epoch // 1000)
    instant = _Instant.combine(moment.date(), moment.timetz())
    instant._nanos = time.nanos_since_epoch % 1_000_000_000
    return instant


def _encode(value: Any, kind: Any) -> Any:
    if kind in _TIMES:
        if not isinstance(value, datetime) or value.tzinfo is None:
            raise ValueError(f"expected a datetime with a time zone, got {value!r:.60}")
        secs = (value - _UNIX_EPOCH) // timedelta(seconds=1)
        nanos = getattr(value, "_nanos", None) or value.microsecond * 1000
        value, kind = {"secs_since_epoch": secs, "nanos_since_epoch": nanos}, _SystemTime
    if get_origin(kind) is list and isinstance(value, Mapping):
        value = list(value)
    checked = msgspec.convert(_builtin(value, None), kind)
    return None if kind == _F32 and abs(checked) >= _F32_OVERFLOW else msgspec.to_builtins(checked)


@dataclass
class _Record:
    """Reads and writes a record. `json` handles the text, as msgspec refuses NaN and lone surrogates."""

    def to_json(self) -> str:
        """One line of JSON that the Rust struct accepts. NaN and infinity become `null`."""
        finite = json.loads(json.dumps(self._converted(vars(self), _encode)), parse_constant=lambda _: None)
        return json.dumps(finite, separators=(",", ":"), ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `serde_json` wrote. `null` in a required float is NaN; unknown fields are ignored."""
        try:
            parsed = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"This {cls.__name__} is not valid JSON: {error}") from None
        if not isinstance(parsed, dict):
            raise FormatError(f"A {cls.__name__} is a JSON object, not {parsed!r:.60}")
        return cls._read(parsed)

    @classmethod
    def _read(cls, parsed: dict[str, Any]) -> Self:
        return cls(**cls._converted(parsed, _decode))

    @classmethod
    def _converted(cls, values: dict[str, Any], convert: Callable[[Any, Any], Any]) -> dict[str, Any]:
        converted: dict[str, Any] = {}
        for name, kind in ((member.name, member.type) for member in fields(cls)):
            try:
                is_absent = kind in _OPTIONAL and values.get(name) is None
                converted[name] = None if is_absent else convert(values[name], kind)
            except KeyError:
                raise FormatError(f"This {cls.__name__} has no field {name!r}") from None
            except (msgspec.ValidationError, TypeError, ValueError, OverflowError, RecursionError) as error:
                raise FormatError(f"{cls.__name__}.{name}: {error}") from None
        return converted


@dataclass
class TrainingMetrics(_Record):
    """One batch of one worker. `batch` restarts each epoch."""

    epoch: _U32
    batch: _U32
    loss: _F32
    learning_rate: _F32
    gradient_norm: _F32
    throughput_samples_per_sec: _F32
    batch_time_ms: _U64
    batch_memory_mb: _U64
    timestamp_ms: _U64


@dataclass
class NodeMetricsUpdate(_Record):
    """One batch of the worker that it names."""

    node_id: str
    rank: _U32
    world_size: _U32
    training_loss: _F32
    learning_rate: _F32
    epoch: _U32
    batch: _U32


@dataclass
class NodeTrainingStats(_Record):
    """One worker's totals. Memory is in bytes and CPU in cores, so 1.0 is one busy core."""

    samples_processed: _U64
    processing_rate: float
    current_loss: float
    memory_usage: _U64
    cpu_utilization: float


@dataclass
class DistributedTrainingProgress(_Record):
    """Where the whole job stands. `total_epochs` is 0 when unknown."""

    epoch: _U32
    total_epochs: _U32
    training_loss: float
    validation_loss: float | None
    samples_processed: _U64
    start_time: datetime
    estimated_completion: datetime | None
    active_nodes: list[str]
    node_statistics: dict[str, NodeTrainingStats]


@dataclass
class DistributedStats(_Record):
    """Cumulative lists with one entry a step, but for `memory_usage_mb`, which has one a worker."""

    communication_time_ms: list[float] = field(default_factory=list)
    computation_time_ms: list[float] = field(default_factory=list)
    gradient_norms_before: list[float] = field(default_factory=list)
    gradient_norms_after: list[float] = field(default_factory=list)
    memory_usage_mb: list[float] = field(default_factory=list)
    load_balance_efficiency: list[float] = field(default_factory=list)
