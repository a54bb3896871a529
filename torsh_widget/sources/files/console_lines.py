"""Finding the step and the metrics in one line of a job's console output."""

import re
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from ... import metric_names as names
from ...records.numbering import kind_of
from .console_forms import FAIRSEQ_SUMMARY, PROGRESS_BAR, SPLIT_WORD, plain_pairs, with_named_position
from .console_pairs import (
    COUNTER,
    MEASURE,
    OF_A_CHECKPOINT,
    OUTCOME,
    SPLIT_BEFORE,
    SPLIT_IN_NAME,
    Pairs,
    Value,
    next_pair,
)
from .iso_times import iso_seconds

_LONGEST_LINE = 8000
_SPACES = str.maketrans({"\t": "  ", "\u00a0": " ", "\u202f": " ", "\u2212": "-"})
_ESCAPES = re.compile(r"(?:\x1b|\\x1b|\\033|\^\[)\[[\d;?]*[A-Za-z]|[\x00\x08\ufeff]")
_TASK_LABEL = re.compile(r" *(\d{1,5}): |\[\d+,(\d{1,5})\]<std(?:out|err)>:")  # srun's and mpirun's
_RANK_LABEL = re.compile(
    r"\[(?:rank|default|gpu|cuda)[ :=_]{0,2}(\d{1,5})(?:/\d+)?\]:?|^(?:rank |gpu ?)(\d{1,5})\b(?![.%])",
    re.IGNORECASE,
)
_DATE = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)[ T](\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?)")
_ERROR = re.compile(r"\w(?:Error|Exception|Warning): |\b(?:ERROR|CRITICAL|FATAL)\b")
_JSON_OR_COMMENT = re.compile(r'[\s\ufeff\[{]*"|\s*#(?!#)')
_DOCKER_STEP = re.compile(r"Step \d+/\d+ : [A-Z]+ ")
_TRAINER_DICT = re.compile(r"\{'(?:loss|eval_\w+|train_runtime)': .*'epoch': '?[\d.]+'?.*\}$")

_SPLIT_FIRST = re.compile(rf"\W*{SPLIT_WORD}(?: set| results?)?[\s:|\]-]+(?!\s*\[ *\d+/)", re.IGNORECASE)
_LOGGER_PREFIX = re.compile(r".*\b(?:INFO|DEBUG)\b[\s:|\]-]*")
_HEADING = re.compile(
    r"[\W_]*(?:(?:start(?:ing)?|begin(?:ning)?|train(?:ing)?|running)(?: of)? )?"
    r"epoch *([:=]?)[ #\[]*(\d{1,9})(?:(?: */ *| of )(\d{1,9}))?(?: start(?:s|ed|ing)?)?[\W_]*",
    re.IGNORECASE,
)
_A_LOSS = re.compile(r"loss(?:es)?'?(?: is| of| was)?[ :=]+(?:-?\d*\.\d|-?\d+\.\S|nan\b)", re.IGNORECASE)
_A_REMARK = re.compile(r"exceed|threshold|improv|spike|decreas|increas|Namespace\(", re.IGNORECASE)


class Form(Enum):
    PLAIN = auto()
    BATCH = auto()  # its step is called a batch
    BAR = auto()  # its step is the count of a progress bar
    SUMMARY = auto()  # an epoch's means, with the step at which it ended
    TRAINER = auto()  # a dict that Hugging Face's Trainer printed, which has no step


class ConsoleLine(NamedTuple):
    step: int | None
    total_steps: int | None
    epoch: int | None
    total_epochs: int | None
    rank: int | None
    time: float | None
    values: dict[str, Value]
    form: Form

    @property
    def has_outcome(self) -> bool:
        """Whether it holds a figure such as a loss, which a list of settings would not."""
        return any(map(OUTCOME.search, self.values))

    @property
    def has_measure(self) -> bool:
        """Whether a name or a fraction shows that something was measured."""
        return any(MEASURE.search(name) or "." in value.text for name, value in self.values.items())

    @property
    def is_training(self) -> bool:
        return kind_of(tuple(self.values)).is_training

    @property
    def is_evaluation(self) -> bool:
        return kind_of(tuple(self.values)).is_evaluation


def without_colours(text: str) -> str:
    return _ESCAPES.sub("", text).rstrip()


def plain_text(text: str) -> str:
    """A line without its colours and its ending. It is empty if the line cannot be the job's own."""
    # JSON has its own reader, and a string in it is no line of the job's.
    if len(text) > _LONGEST_LINE or _JSON_OR_COMMENT.match(text):
        return ""
    text = without_colours(text).translate(_SPACES)
    return "" if _ERROR.search(text) or _DOCKER_STEP.match(text) else text


def parse_line(text: str) -> ConsoleLine | None:
    """None unless the plain text, after any prefixes of loggers and launchers, is named numbers."""
    if not OUTCOME.search(text) and COUNTER.search(text.replace("'", "")) is None:
        return None
    rank, printed = _without_rank(text)
    text = plain_pairs(printed)
    bar = PROGRESS_BAR.search(printed) if "%|" in printed else None
    if not any("epoch" not in found[1].lower() for found in COUNTER.finditer(text)):
        if trainer := _TRAINER_DICT.search(printed):
            return _without_position(plain_pairs(trainer[0]), rank, Form.TRAINER)
        if bar and (bar["count"] + bar["total"]).isdecimal():
            title = plain_pairs(printed[: bar.start()].rstrip(": "))
            title = title if COUNTER.search(title) or SPLIT_BEFORE.search(title) else ""
            drawn = f"{title} | batch {bar['count']}/{bar['total']} | {plain_pairs(bar['pairs'] or '')}"
            line = _with_position(plain_pairs(re.sub(r"v_num=\w+", "", drawn)), rank, Form.BAR)
            if line is not None and line.has_outcome:
                return line
        text = with_named_position(text)
    if COUNTER.search(text) is None:
        return _without_position(text, rank, Form.PLAIN)
    return _with_position(text, rank, Form.SUMMARY if FAIRSEQ_SUMMARY.search(text) else Form.PLAIN)


def parse_heading(text: str, last: tuple[int, int | None] | None) -> tuple[int, int | None] | None:
    """The epoch and the total of a line such as `Epoch 2/10`, which heads the lines after it."""
    if "epoch" not in text.lower() or not (found := _HEADING.fullmatch(_message(_without_rank(text)[1]))):
        return None
    epoch, total = int(found[2]), int(found[3]) if found[3] else None
    is_setting = found[1] and total is None and last is None and epoch > 1  # as in "epoch: 100"
    return None if is_setting else (epoch, total)


def seems_to_hold_loss(text: str, *, needs_position: bool) -> bool:
    """Whether a line gives a loss, and is no remark on one that was given before."""
    if not _A_LOSS.search(text) or OF_A_CHECKPOINT.search(text) or _A_REMARK.search(text):
        return False
    return not needs_position or COUNTER.search(text) is not None


def _without_rank(text: str) -> tuple[int | None, str]:
    task, label = _TASK_LABEL.match(text), _RANK_LABEL.search(text)
    rank = int(task[task.lastindex or 0]) if task else int(label[label.lastindex or 0]) if label else None
    return rank, _RANK_LABEL.sub("| ", text[task.end() if task else 0 :])


def _message(text: str) -> str:
    prefix = _LOGGER_PREFIX.match(text) or _DATE.search(text)
    return text[prefix.end() :] if prefix else text


def _with_position(text: str, rank: int | None, form: Form) -> ConsoleLine | None:
    if (counter := COUNTER.search(text)) is None:
        return None
    before = text[: counter.start()]
    heading = SPLIT_BEFORE.search(before)
    pairs = Pairs(heading[1] if heading else None)
    if not pairs.read_before(before[: heading.start()] if heading else before):
        return None
    pairs.read(text, counter.start())
    form = Form.BATCH if form is Form.PLAIN and pairs.counts_batches else form
    line = ConsoleLine(
        *pairs.position("step"), *pairs.position("epoch"), rank, _time(before), pairs.values, form
    )
    return line if line.values and (line.step is not None or line.has_outcome) else None


def _without_position(text: str, rank: int | None, form: Form) -> ConsoleLine | None:
    """A line such as `val loss: 2.5`, which only the lines before it can place."""
    message = _message(text)
    split = _SPLIT_FIRST.match(message)
    start = split.end() if split else 0
    first = next_pair(message, start)
    if first is None or OF_A_CHECKPOINT.search(message) or _A_REMARK.search(message):
        return None
    is_led_by_result = form is Form.TRAINER or names.is_training_loss(first["name"]) or split
    if not is_led_by_result and not SPLIT_IN_NAME.match(first["name"]):
        return None
    pairs = Pairs(split[1] if split else None)
    pairs.read(message.replace("epoch: ", "epoch_done: ") if form is Form.TRAINER else message, start)
    values = {"epoch" if name == "epoch_done" else name: value for name, value in pairs.values.items()}
    line = ConsoleLine(None, None, None, None, rank, _time(text), values, form)
    return line if line.has_outcome else None


def _time(prefix: str) -> float | None:
    if date := _DATE.search(prefix):
        with suppress(ValueError):
            return iso_seconds(f"{date[1]}-{date[2]}-{date[3]}T{date[4]}")
    return None
