"""The settings in which runs differ, less those that only label a run."""

import re
from collections.abc import Sequence

from .. import metric_names as names
from ..run.sweep.row import RunRow

_OUTPUT = re.compile(
    r"(^|[._/])(out|output|log|logging|save|run|exp|experiment|checkpoint|ckpt|work|result)s?"
    r"[._]?(dir|path|name|id|folder)?$",
    re.IGNORECASE,
)
_SERIAL = re.compile(r"(^|[._/])(trial|run|job)[._]?(id|idx|index|no|num|number|name)?$", re.IGNORECASE)
_NEARLY_ALL = 0.8  # two attempts of one run have the same label


def labelling_settings(rows: Sequence[RunRow]) -> list[str]:
    """A run's number, or the folder of its output. These differ too, but say nothing of how it trained."""

    def is_label(name: str) -> bool:
        kinds = (str, int) if _SERIAL.search(name) else (str,) if _OUTPUT.search(name) else ()
        values = [row.config[name] for row in rows if name in row.config] if kinds else []
        different = {value for value in values if type(value) in kinds}
        return len(values) > 2 and len(different) >= _NEARLY_ALL * len(values)

    return sorted(filter(is_label, set().union(*(row.config for row in rows))))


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
            "seed" in name.lower(),
            not names.is_learning_rate(name.rpartition(".")[2]),
        ),
    )
