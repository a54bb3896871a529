"""The usual names of the columns that are no metrics, the units of times, and escaped names."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from ..metric_names import STEP_SPELLINGS
from ..protocol.limits import LATEST_TIME

EXPORTED_KEYS = ("step", "rank", "timestamp")

# Each in order of precedence.
STEPS = STEP_SPELLINGS
# These can be settings too, so they count steps only if they vary.
COUNTERS = ("training_iteration", "iteration", "iter", "steps", "batch_idx", "batch", "epochs")
EPOCHS = ("epoch",)
RANKS = ("rank", "global_rank")
WORLDS = ("world_size",)
TIMES = (
    "timestamp",
    "timestamp_ms",
    "wall_time",
    "walltime",
    "datetime",
    "date_time",
    "created_at",
    "time",
    "date",
)
SPLITS = ("mode", "phase", "split", "stage")
SUBSETS = ("subset", "set", "dataset", "partition", "data_split", "split_name", "task")
FOLDS = (
    *("fold", "fold_id", "fold_idx", "fold_index", "kfold", "k_fold", "cv_fold", "seed", "repeat"),
    *("run", "run_id", "run_name", "trial", "trial_id", "trial_number"),
    *("model", "model_name", "experiment", "variant"),
)
LABELS = frozenset(SPLITS + SUBSETS + FOLDS)
TAGS = ("tag", "metric", "metric_name", "name", "key", "variable")
VALUES = ("value",)

_KEYS = frozenset(STEPS + COUNTERS + EPOCHS + RANKS + WORLDS)
_NO_METRICS = _KEYS | LABELS
_UNITS_OF_PROGRESS = ("timestep", "step", "update", "iteration", "iter", "itr", "batch", "frame", "episode")
_OTHER_COUNTER = re.compile(
    r"(?:(?:num|n|total|global|env|agent|train|training|trainer|optimizer|optim|grad|gradient|current|cur"
    r"|completed|time|charts|counters|info)_)*"
    rf"({'|'.join(_UNITS_OF_PROGRESS)})(?:e?s)?"
    r"(?:_(?:total|num|number|count|idx|id|index|no|done|sampled|trained|lifetime))*"
)
_YEAR_1990 = 6.3e8
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n ]')
_FORMULA_STARTS = tuple("=+-@'＝＋－＠")  # noqa: RUF001 - spreadsheets take the full-width signs too


@lru_cache(maxsize=1 << 16)
def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def find(spellings: Sequence[str], columns: Iterable[str]) -> str | None:
    """The column with the first of these spellings, whatever its case and separators."""
    by_spelling = {plain(name): name for name in reversed(list(columns))}
    return next((by_spelling[name] for name in spellings if name in by_spelling), None)


def other_counters(columns: Iterable[str]) -> list[str]:
    """Columns such as `num_updates`, the likeliest first. One is the step only if it rises as a step does."""
    units = {name: found[1] for name in columns if (found := _OTHER_COUNTER.fullmatch(plain(name)))}
    others = [name for name in units if plain(name) not in _KEYS]
    return sorted(others, key=lambda name: _UNITS_OF_PROGRESS.index(units[name]))


def position_columns(columns: Collection[str]) -> tuple[str | None, str | None]:
    """The columns that probably give a row's step and epoch, to judge by their names alone."""
    step, epoch = find(STEPS + COUNTERS, columns), find(EPOCHS, columns)
    return step or (None if epoch else next(iter(other_counters(columns)), None)), epoch


def metrics_among(columns: Collection[str]) -> list[str]:
    """The columns that say neither where a row belongs nor whose it is."""
    step, _ = position_columns(columns)
    return [name for name in columns if name != step and plain(name) not in _NO_METRICS]


def is_exported(columns: Iterable[str]) -> bool:
    return tuple(name for name, _ in zip(columns, EXPORTED_KEYS, strict=False)) == EXPORTED_KEYS


def escape(name: str) -> str:
    """A CSV header cell that a spreadsheet shows as text, and that no reader trims."""
    return f"'{name}" if not name or name != name.strip() or name.startswith(_FORMULA_STARTS) else name


def quoted(cell: str) -> str:
    """One cell of a CSV file, whichever delimiter a reader assumes."""
    return '"{}"'.format(cell.replace('"', '""')) if _NEEDS_QUOTES.search(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") else cell.strip()


def units_a_second(moment: float) -> float | None:
    """A number from 1990 to 2200 in one of these units is a date. A smaller one is a duration, so None."""
    return next((unit for unit in (1, 1e3, 1e6, 1e9) if _YEAR_1990 < moment / unit < LATEST_TIME), None)


def is_step_like(name: str) -> bool:
    return plain(name) in STEPS + COUNTERS + EPOCHS
