"""Metric names that have a meaning: the measured ones, and the usual spellings of each role."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import chain

LOSS = "loss"
VALIDATION_LOSS = "validation_loss"
LEARNING_RATE = "learning_rate"
GRADIENT_NORM = "gradient_norm"

EPOCH = "epoch"
LOGGED_EPOCH = "epoch as logged"  # as an x. The axis of epochs counts those that are done
SAMPLES = "samples"
INPUT_SIZE = "batch_input_size"  # the elements of the model's first input
MICRO_BATCHES = "pipeline_micro_batches"
STEP_TIME = "batch_time_ms"
THROUGHPUT = "throughput_samples_per_sec"
STEP_MEMORY = "batch_memory_mb"
DATA_TIME = "data_time_ms"
COMPUTE_TIME = "computation_time_ms"
WAIT_TIME = "communication_time_ms"
NORM_BEFORE = "gradient_norm_before"
NORM_AFTER = "gradient_norm_after"
NORM_SHARD = "gradient_norm_shard"  # of this rank's part of a sharded, synchronised gradient
BALANCE = "load_balance_efficiency"

# How long a rank stood still, in a step or right after it. Only the steps that had a stall have one.
GC_PAUSE = "gc_pause_ms"
CHECKPOINT_PAUSE = "checkpoint_pause_ms"
LOADER_PAUSE = "loader_pause_ms"
COMPILE_PAUSE = "compile_pause_ms"
OTHER_PAUSE = "other_pause_ms"  # between steps, and of no known cause
PAUSES = (GC_PAUSE, CHECKPOINT_PAUSE, LOADER_PAUSE, COMPILE_PAUSE, OTHER_PAUSE)
BETWEEN_STEPS = "between_steps_ms"  # all of a rank's time until its next step, less its waits for others

MEASURED = frozenset(
    {EPOCH, SAMPLES, STEP_TIME, THROUGHPUT, STEP_MEMORY, DATA_TIME, COMPUTE_TIME, WAIT_TIME}
    | {NORM_BEFORE, NORM_AFTER, NORM_SHARD, INPUT_SIZE, MICRO_BATCHES, BETWEEN_STEPS, *PAUSES}
)
SUMMED_OVER_RANKS = frozenset({THROUGHPUT, SAMPLES})

# Figures of the process, sampled by time rather than by step.
CPU_PERCENT = "cpu_percent"
MEMORY = "memory_mb"
GPU_PERCENT = "gpu_percent"
GPU_MEMORY = "gpu_memory_mb"
GPU_TEMPERATURE = "gpu_temperature_c"
GPU_POWER = "gpu_power_w"
GPU_CLOCK = "gpu_clock_mhz"
GPU_THROTTLING = "gpu_throttle_reasons"
LOADER_MEMORY = "loader_memory_mb"
MEMORY_LEFT = "memory_left_mb"
GPU_MEMORY_LEFT = "gpu_memory_left_mb"
DISK_LEFT = "disk_left_mb"
HELD_MEMORY = "held_memory_mb"  # resident, less the pages of files, which the system can take back
MEMORY_LIMIT = "memory_limit_mb"  # the cgroup's, where that leaves less than the host does
ADDRESS_SPACE_LEFT = "address_space_left_mb"
LOADER_ADDRESS_SPACE_LEFT = "loader_address_space_left_mb"
GPU_TENSOR_PEAK = "gpu_tensor_peak_mb"
DISK_WRITTEN = "disk_written_mb"

COMPUTE_PHASES = ("forward", "backward", "optimizer")
STANDARD_PHASES = ("data", *COMPUTE_PHASES, "wait")
_TIME_SUFFIX = "_time_ms"

_WORD_BREAK = re.compile(
    r"[\W_]+|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
    r"|(?i:(?:(?<=\bval)|(?<=\bvalid)|(?<=\beval)|(?<=\btest)|(?<=\btrain))(?=loss|acc))"
)
LOSS_WORD = re.compile(r"(?!gloss(a|y|es|iness)|floss(y|ing)|blossom|coloss|lossless|lossy)\w*loss\w*")
# What follows "loss" in a figure that is about the loss, as in `loss_scale` and `losses/approx_kl`.
_ABOUT_A_LOSS = re.compile(
    r"(^|_)(scal(e|er|ing)|weights?|coeff?(icient)?s?|factor|lambda|multiplier|count|tokens|std|var|variance"
    r"|ms|time|seconds|ppl|perplexity|acc|accuracy|lr|rate|grad_norm|approx_?kl|clip_?frac(tion)?)(_\d+)?$"
)
BESIDE_LOSSES = re.compile(r"entropy|alpha|sps|fps|epsilon|\w+_values")  # in a folder such as `losses/`
_TOTAL_WORDS = frozenset({"total", "tot", "overall", "combined", "sum", "all", "full"})
_PLAIN_WORDS = frozenset(
    {"loss", "losses", "train", "training", "avg", "mean", "running", "batch", "step", "iter", "epoch", "lm"}
)
_PENALTY_WORDS = frozenset({"aux", "auxiliary", "balancing", "z", "reg", "kl", "entropy", "ent", "variation"})
# With these, a held-out loss is a record, a comparison or that of one batch.
_NO_CURVE_WORDS = frozenset(
    {"step", "best", "final", "min", "max", "lowest", "gap", "diff", "delta", "improvement"}
)
_OF_A_FOLD = re.compile(r"(?:(?i:fold|seed|run|trial|model|version)s?(?![a-z])[^/]*/)+")
# Left out are a deviation, a p-value and the last layer of a model.
_HELD_OUT = r"(?<!\bp_)(?<!\bq_)val|valid|validation|eval|evaluation|(?<!std_)dev|test|best|hold_?out"
_NOT_TRAINING = re.compile(rf"(^|_)({_HELD_OUT})(_|\d|$)")
_EVALUATION = re.compile(rf"(^|_)({_HELD_OUT}|final(?!_(layer|norm|ln|conv|proj)))(_|\d|$)")
# As in the chart "Training vs. Validation Loss".
_TITLE_WORDS = {"train", "training", "val", "valid", "validation", "test", "vs", "and", "data", "epoch"}
_BOTH_SPLITS = re.compile(
    r"(?i)(?<![a-z])train(ing)?[\W_]*(vs|versus|and)?[\W_]*(val|valid|validation|test)(?![a-z])[\W_]*"
)
_SPLIT_AT_END = re.compile(r"(?i)[/_](train|training|val|valid|validation|test)$")
# DPO's `rewards/chosen` is no reward.
_REWARD = re.compile(
    r"(^|_)(rewards?|rew|(ep|episode|episodic)_returns?)(_|$)(?!.*(chosen|rejected|margin|acc|loss))|^returns?$"
)
_CHECKPOINT = re.compile(
    r"((save|saving|write|dump)_)?(model_|best_)?(checkpoint(s|ing)?|ckpt)(_(save|saving|write|io))?"
    r"|sav(e|ing)(_(model|state|weights|best))?"
)
_LEARNING_RATE = re.compile(r"(train_)?(lr|learning_rate)(_(?!decay|scale|factor|mult|warmup|sched)\w+)?")
# The names that give a row's step, in order of precedence.
STEP_SPELLINGS = (
    "global_step",
    "trainer_global_step",
    "train_global_step",
    "step",
    "train_step",
    "time_total_timesteps",
)
_SPELLINGS = {
    LOSS: (
        "loss",
        "train_loss",
        "training_loss",
        "loss_train",
        "loss_training",
        "train_loss_step",
        "train_epoch_loss",
        "epoch_loss",
    ),
    VALIDATION_LOSS: (
        "validation_loss",
        "val_loss",
        "valid_loss",
        "eval_loss",
        "loss_val",
        "loss_valid",
        "validation_epoch_loss",
        "val_loss_epoch",
        "val_loss_dataloader_idx_0",
        "loss_validation",
        "loss_eval",
        "loss_dev",
        "dev_loss",
        "loss_test",
        "test_loss",
    ),
    LEARNING_RATE: ("learning_rate", "lr", "train_learning_rate", "train_lr"),
    GRADIENT_NORM: ("gradient_norm", "grad_norm", "train_gradient_norm", "train_grad_norm"),
}


def find_role(role: str, metrics: Iterable[str]) -> str | None:
    """The metric that fills a role such as `LOSS`, whatever its case and separators.

    Without a usual spelling, the first fold's stands in, or else the loss that looks most like the whole.
    """
    metrics = sorted(metrics)
    by_spelling = {spelling(name): name for name in metrics}
    of_folds = {
        spelling(name[fold.end() :]): name
        for name in reversed(metrics)
        if (fold := _OF_A_FOLD.match(name)) and not (role == LOSS and _NOT_TRAINING.search(spelling(name)))
    }
    if role == VALIDATION_LOSS and by_spelling.keys().isdisjoint(_SPELLINGS[role]):
        loss = find_role(LOSS, metrics) or ""
        if (beside := _validation_beside(loss, metrics)) or _OF_A_FOLD.match(loss):
            return beside  # never that of another fold or run than the loss
    usual = (found[name] for found in (by_spelling, of_folds) for name in _SPELLINGS[role] if name in found)
    if (name := next(usual, None)) is not None or role not in (LOSS, VALIDATION_LOSS):
        return name
    if role == VALIDATION_LOSS:
        return _validation_stand_in(metrics)
    return min(filter(is_loss_not_held_out, metrics), key=_loss_precedence, default=None)


def _validation_stand_in(metrics: list[str]) -> str | None:
    """A whole held-out loss such as `val/avg_loss`, else the training loss's twin, else the only one."""
    held_out = sorted(filter(is_held_out_loss, metrics), key=lambda name: "test" in spelling(name))
    if not held_out:
        return None
    twin = loss_qualifiers(find_role(LOSS, metrics) or "")
    whole = (name for name in held_out if loss_qualifiers(name) <= _TOTAL_WORDS)
    twins = (name for name in held_out if loss_qualifiers(name) == twin)
    only = (name for name in held_out if len(held_out) == 1 and _may_stand_alone(name))
    return next(chain(whole, twins, only), None)


def _may_stand_alone(name: str) -> bool:
    """Not a penalty, nor the loss of another run whose folder has a name such as `test_run`."""
    return _PENALTY_WORDS.isdisjoint(loss_qualifiers(name)) and not loss_qualifiers(name.rpartition("/")[0])


@lru_cache(maxsize=1 << 14)
def is_held_out_loss(name: str) -> bool:
    is_curve = _NO_CURVE_WORDS.isdisjoint(spelling(name).split("_")) and not _OF_A_FOLD.match(name)
    return is_curve and is_evaluation(name) and is_loss(name)


@lru_cache(maxsize=1 << 14)
def loss_qualifiers(name: str) -> frozenset[str]:
    """The words that say which loss it is, whatever the data and whoever logged it."""
    words = _without_splits(name).split("_")
    return frozenset(words) - _PLAIN_WORDS - {"", "metrics", "tensorboard", "wandb"}


@lru_cache(maxsize=1 << 14)
def is_sibling_loss(name: str, main: str) -> bool:
    """Whether it is no part of the main loss and no penalty, as `fold1/loss` beside `fold0/loss`."""
    own, mains = loss_qualifiers(name), loss_qualifiers(main)
    if mains & _TOTAL_WORDS and not own & _TOTAL_WORDS:
        return False
    is_penalty = (own - mains) & _PENALTY_WORDS and "cross" not in own - mains
    return not (mains - _TOTAL_WORDS <= own or is_penalty)


def _without_splits(name: str) -> str:
    """Twice, since in `val/val_loss` two of them share a separator."""
    return _EVALUATION.sub("_", _EVALUATION.sub("_", spelling(name)))


def _validation_beside(loss: str, metrics: list[str]) -> str | None:
    """The validation loss in the nearest of the folders that hold this loss."""
    for slash in reversed(list(re.finditer("/", loss))):
        folder = loss[: slash.end()]
        inside = {spelling(name.removeprefix(folder)): name for name in metrics if name.startswith(folder)}
        if found := next(filter(None, map(inside.get, _SPELLINGS[VALIDATION_LOSS])), None):
            return found
    return None


@lru_cache(maxsize=1 << 14)
def is_loss_not_held_out(name: str) -> bool:
    words = spelling(name).split("_")
    places = [place for place, word in enumerate(words) if LOSS_WORD.fullmatch(word)]
    if not places or _NOT_TRAINING.search(spelling(name)):
        return False
    if words[0] in ("acc", "accuracy") and not {"loss", "losses"} & set(words):  # a class, as in `acc/floss`
        return False
    rest = "_".join(words[places[-1] + 1 :])
    is_in_folder = "loss" not in name.rpartition("/")[2].lower()
    return not _ABOUT_A_LOSS.search(rest) and not (is_in_folder and BESIDE_LOSSES.fullmatch(rest))


def _loss_precedence(name: str) -> tuple[int, bool, bool]:
    """A total comes first, then a loss with no qualifier, then the parts, and penalties last."""
    leaf = spelling(name.rpartition("/")[2]).replace("cross_entropy", "ce")
    qualifiers = set(leaf.split("_")) - _PLAIN_WORDS
    is_total = not _TOTAL_WORDS.isdisjoint(spelling(name).split("_"))
    if qualifiers <= _TOTAL_WORDS:
        return 0, not is_total, False
    if qualifiers & _PENALTY_WORDS:
        return 2, False, False
    return 1, not is_total, "loss" not in leaf


def is_evaluation(name: str) -> bool:
    return _EVALUATION.search(spelling(name)) is not None


@lru_cache(maxsize=1024)
def has_held_out(logged: tuple[str, ...]) -> bool:
    """Whether one of these is a result on held-out data. A best or a final figure need not be."""
    return any(is_evaluation(re.sub("best|final", "", spelling(str(name)))) for name in logged)


@lru_cache(maxsize=1 << 14)
def is_reward(name: str) -> bool:
    return _REWARD.search(spelling(name)) is not None


@lru_cache(maxsize=256)
def is_checkpoint(phase: str) -> bool:
    """Whether the name of a user's phase says that it saves one."""
    return _CHECKPOINT.fullmatch(spelling(phase)) is not None


@lru_cache(maxsize=1 << 16)
def is_learning_rate(name: str) -> bool:
    """Also that of one optimizer or group, as in `lr-Adam` and `lr/pg0`."""
    return _LEARNING_RATE.fullmatch(spelling(name)) is not None


def is_loss(name: str) -> bool:
    """Of the training or of an evaluation, whole or a part."""
    return is_loss_not_held_out(name) or is_loss_not_held_out(_without_splits(name))


def is_training_loss(name: str) -> bool:
    return find_role(LOSS, [name]) is not None and not is_evaluation(name)


def is_training(logged: Collection[str], earlier: Collection[str]) -> bool:
    """Whether an attempt that logged these names trains, where earlier attempts logged those.

    One that logs nothing is taken to, since its timings are all that it has.
    """
    if not logged or not earlier or any(map(is_training_loss, logged)):
        return True
    if any(map(is_training_loss, earlier)):
        return False
    curves = {name for name in earlier if not is_evaluation(name)} or set(earlier)
    return not curves.isdisjoint(logged)


@lru_cache(maxsize=1024)
def position_keys(logged: tuple[str, ...]) -> tuple[str | None, str | None]:
    """Which of a row's names give its step and its epoch, and so are no metrics of their own."""
    by_spelling = {_plain(str(name)).lstrip("_"): name for name in reversed(logged)}
    return next(filter(None, map(by_spelling.get, STEP_SPELLINGS)), None), by_spelling.get(EPOCH)


def is_split(folder: str) -> bool:
    """Whether a folder of TensorBoard's events holds a part of its parent's run."""
    others = ("val", "valid", "validation", "eval", "evaluation", "dev", "test", "metrics")
    return is_training_split(folder) or folder.lower() in others


def is_training_split(folder: str) -> bool:
    return folder.lower() in ("train", "training")


def loss_label(metric: str | None) -> str:
    """A stand-in for the loss keeps its own name."""
    return metric if metric is not None and _plain(metric) not in _SPELLINGS[LOSS] else LOSS


def validation_label(metric: str) -> str:
    """A test loss may stand in for the validation loss, but is not called one. A fold's keeps its name."""
    if (spelled := spelling(metric)) not in _SPELLINGS[VALIDATION_LOSS]:
        return metric
    return "test loss" if "test" in spelled else "validation loss"


@lru_cache(maxsize=1 << 14)
def _plain(name: str) -> str:
    return re.sub(r"[/ .\-]", "_", _without_repeated_tag(name).lower())


def _without_repeated_tag(name: str) -> str:
    """`add_scalars("loss", {"val": x})` is read as `loss_val/loss`, or from tensorboardX `loss/val/loss`."""
    for slash in re.finditer("/", name):
        folder, tag = name[: slash.start()], name[slash.end() :]
        if folder.startswith((tag.replace("/", "_") + "_", tag + "/")):
            is_the_loss = set(re.findall(r"[a-z]+", tag.lower())) - _TITLE_WORDS in ({"loss"}, {"losses"})
            return "loss" + folder[len(tag) :] if is_the_loss else _without_both_splits(folder)
    return _without_both_splits(name)


def _without_both_splits(name: str) -> str:
    """The title of "Training vs. Validation Loss/Training" names both curves, and the rest says which."""
    if (split := _SPLIT_AT_END.search(name)) is None:
        return name
    title = name[: split.start()]
    rest = _BOTH_SPLITS.sub("", title)
    return name if rest == title else rest.strip(" ()_-:") + split[0]


@lru_cache(maxsize=1 << 16)  # more than a run may have, since each role's search goes through them all
def spelling(name: str) -> str:
    """A name's words in lower case, so that `trainLoss` and `Train/Loss` are both `train_loss`."""
    return "_".join(filter(None, _WORD_BREAK.split(_without_repeated_tag(name)))).lower()


@lru_cache(maxsize=256)
def phase_metric(phase: str) -> str:
    """The metric that holds a phase's time."""
    if phase == "wait":
        return WAIT_TIME
    name = phase + _TIME_SUFFIX
    return f"{phase}_phase{_TIME_SUFFIX}" if name in (STEP_TIME, COMPUTE_TIME, WAIT_TIME) else name


def metric_phase(metric: str) -> str | None:
    """The phase whose time a measured metric holds, if it holds one."""
    if metric == WAIT_TIME:
        return "wait"
    if metric in (STEP_TIME, COMPUTE_TIME) or not metric.endswith(_TIME_SUFFIX):
        return None
    phase = metric.removesuffix(_TIME_SUFFIX)
    plain = phase.removesuffix("_phase")
    return plain if phase_metric(plain) == metric else phase
