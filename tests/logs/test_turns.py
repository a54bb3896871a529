import random
from unittest import mock

import pytest

from torsh_widget.records.numbering import StepNumbering
from torsh_widget.sources.files import row_assigner
from torsh_widget.sources.files.log import Log

KINDS = [("lr",), ("lr", "norm"), ("norm",), ("val_loss",), ("train_loss",), ("loss", "norm"), ()]
COLUMNS = ["step", "epoch", "rank", "loss", "train_loss", "val_loss", "lr", "norm"]


def log_in_turns(seed):
    """Stretches of rounds, between which the step may go back, an epoch begin or the rounds change."""
    chance, rows, step, epoch = random.Random(seed), [], 0, 0
    columns = [name for name in COLUMNS if name not in ("epoch", "rank") or chance.random() < 0.7]
    for stretch in range(chance.randint(1, 7)):
        if not stretch or chance.random() < 0.3:
            kinds = [("loss",), *chance.choices(KINDS, [8, 1, 3, 2, 1, 1, 1], k=chance.choice([1, 1, 2]))]
            chance.shuffle(kinds)
            has_epoch = [chance.random() < (0.9 if "loss" in kind else 0.3) for kind in kinds]
            stride, rank = chance.choice([1, 1, 2, 5]), chance.choice([0, 0, 0, 1])
        leads = [chance.choice([0] * 12 + [-1, 1, -9, 30]) for _ in kinds]
        step = chance.choice([step] * 4 + [0, step // 2, step + 3])
        epoch = max(epoch + chance.choice([0, 1, 1, 1, -1]), 0)
        for _ in range(chance.randint(1, 25)):
            for kind, lead, is_stated in zip(kinds, leads, has_epoch, strict=True):
                row = {"step": step + lead, "epoch": epoch if is_stated else "", "rank": rank}
                rows.append(row | {name: len(rows) for name in kind})
            step += stride
        if chance.random() < 0.5:
            rows.append({"step": chance.choice([step - stride, 0, ""]), "epoch": epoch, "val_loss": 1})
    lines = [columns, *([str(row.get(name, "")) for name in columns] for row in rows)]
    return "".join(",".join(line) + "\n" for line in lines)


def read(path):
    log = Log(path)
    return [repr(frame.body()) for frame in log.new_frames(True) if frame], log.report.warnings()


@pytest.mark.slow
def test_passing_over_rows_that_take_turns_changes_nothing(save):
    passes, pass_over_turns = [], StepNumbering.pass_over_turns

    def noted(*given):
        passes.append(pass_over_turns(*given))
        return passes[-1]

    for seed in range(150):
        path = save(log_in_turns(seed))
        with mock.patch.object(StepNumbering, "pass_over_turns", noted):
            quick = read(path)
        with mock.patch.object(row_assigner, "find_turns", return_value=[]):
            assert quick == read(path), seed
    assert min(passes.count(True), passes.count(False)) > 40
