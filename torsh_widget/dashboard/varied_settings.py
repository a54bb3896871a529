"""The settings in which runs differ, less those that only label a run."""

import re
from collections.abc import Sequence
from typing import Any

from .. import metric_names as names
from ..run.sweep.row import RunRow

_OUTPUT = re.compile(
    r"(^|[._/])(out|output|log|logging|save|run|exp|experiment|checkpoint|ckpt|work|result)s?"
    r"[._]?(dir|path|name|id|folder)?$",
    re.IGNORECASE,
)
_SERIAL = re.compile(r"(^|[._/])(trial|run|job)[._]?(id|idx|index|no|num|number|name)?$", re.IGNORECASE)
_NEARLY_ALL = 0.8  # two attempts of one run have the same label
_SEED = re.compile(r"(^|[^a-z])(seeds?|random_?state|rng)($|[^a-z])")
_FOLD = re.compile(
    r"(^|[^a-z])(?<!\b[nk]_)(?<!num_)(fold|replicate|repetition)_?(id|idx|index|no|num|number)?$"
)
_RESUME = re.compile(
    r"(^|[./])(auto_?|is_|do_)?(resumed?|restart)(_(from|training|run|path|ckpt|checkpoint))*$"
)
_LAUNCH = re.compile(
    r"(^|[./])(overwrite(_output_dir)?|verbose|quiet|(disable|no)_tqdm|(master_)?(port|addr)|local_rank"
    r"|host(name)?|gpu_?id|(log|logging|print|save)_(every|interval|freq|steps))$"
)
_WAYS_TO_RESUME = "auto", "latest", "last", "allow", "must", "never"


def _spelled(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()


def repeat_word(name: str) -> str:
    """Such as "seed" or "fold", for a setting over which results are averaged. Empty for any other."""
    fold = _FOLD.search(_spelled(name))
    return "seed" if _SEED.search(_spelled(name)) else fold[2] if fold else ""


def repeating_settings(rows: Sequence[RunRow]) -> list[tuple[str, str]]:
    return [(name, word) for name in _settings(rows) if (word := repeat_word(name))]


def _settings(rows: Sequence[RunRow]) -> list[str]:
    return sorted(set().union(*(row.config for row in rows)))


def _is_of_the_launch(name: str, rows: Sequence[RunRow]) -> bool:
    def values() -> list[Any]:
        return [row.config[name] for row in rows if row.config.get(name)]

    if _RESUME.search(spelled := _spelled(name)):
        # A checkpoint that several runs start from is a choice, as in fine-tuning.
        paths = [value for value in values() if isinstance(value, str) and value not in _WAYS_TO_RESUME]
        return len(set(paths)) == len(paths)
    if spelled.rpartition(".")[2] == "device":
        return all(re.fullmatch(r"cuda(:\d+)?", str(value)) for value in values())
    return bool(_LAUNCH.search(spelled))


def labelling_settings(rows: Sequence[RunRow]) -> list[str]:
    """A run's number, its output's folder, or a flag such as `resume`: nothing of how it trained."""

    def is_label(name: str) -> bool:
        kinds = (str, int) if _SERIAL.search(name) else (str,) if _OUTPUT.search(name) else ()
        values = [row.config[name] for row in rows if name in row.config] if kinds else []
        different = {value for value in values if type(value) in kinds}
        return len(values) > 2 and len(different) >= _NEARLY_ALL * len(values)

    return [name for name in _settings(rows) if is_label(name) or _is_of_the_launch(name, rows)]


def varied_settings(rows: Sequence[RunRow], own: RunRow) -> list[str]:
    """Those of one run in which others differ, the most telling first."""
    labels, others = labelling_settings(rows), [row.config for row in rows if row.config]
    varied = (
        name
        for name, value in own.config.items()
        if name not in labels
        and any(name not in other or repr(other[name]) != repr(value) for other in others)
    )
    return sorted(
        varied,
        key=lambda name: (
            bool(_OUTPUT.search(name)),
            bool(repeat_word(name)),
            not names.is_learning_rate(name.rpartition(".")[2]),
        ),
    )
