"""How the runs of a search stand: pruned, diverged or done, and what the header says of the best."""

from contextlib import suppress

import pytest
from msgspec.structs import replace

import torsh_widget as tw
from torsh_widget.cli import main
from torsh_widget.dashboard.sweep_header import _condition
from torsh_widget.run.sweep.row import RunRow

from .test_sweep_monitor import refreshed, screen_of


class TrialPruned(Exception):
    """As Optuna's."""


class TooSlow(TrialPruned):
    pass


def trial(number, lr, ending=None, *, explodes=False, **more):
    config = {"trial": number, "out": f"o/{number}", "model": {"width": 8 + number % 2}, **more}
    name = f"search-2027/t{number}"
    with suppress(TrialPruned, MemoryError), tw.Publisher(name, config=config | {"optim": {"lr": lr}}) as pub:
        for step in range(60):
            loss = 3.0**step if explodes else 1 / (1 + step * lr)
            pub.log(step=step, loss=loss, val_acc=lr / 2)
        if ending:
            raise ending
    return name


def search():
    return [
        trial(0, 1.408090213304523),
        trial(1, 0.9237515563434342, TrialPruned()),
        trial(2, 0.5, TooSlow()),
        trial(3, 0.25, MemoryError()),
        trial(4, 0.125, TrialPruned(), explodes=True),
        trial(5, 0.1, MemoryError(), explodes=True),
    ]


def header_of(pattern="search-2027/*"):
    with refreshed(pattern) as shown:
        return screen_of(shown)["header"]


def test_a_pruned_trial_is_no_crash_and_a_divergence_counts_however_it_ended():
    pruned = tw.load(search()[1])
    assert (pruned.status, pruned.error, pruned.findings) == ("finished", None, [])
    header = header_of()
    assert header["tally"] == "6 runs: 2 diverged, 1 failed, 2 pruned, 1 finished"
    assert header["notices"][0]["text"].startswith("3 of 6 runs have trouble.")
    assert header["figures"][2:] == [["optim.lr", "1.408"], ["model.width", "8"]]


def test_the_header_tells_of_settings_that_it_has_no_room_for():
    for number in range(3):
        trial(number, 0.1 * (number + 1), seed=number, decay=number / 10, optimizer=f"kind {number}")
    assert header_of()["figures"][2:] == [
        ["optim.lr", "0.3000"],
        ["model.width", "8"],
        ["decay, optimizer, seed", "3 more"],
    ]


@pytest.mark.parametrize(
    ("condition", "word"), [("done", "finished"), ("paused", "paused"), ("running", "running")]
)
def test_an_open_publisher_that_no_cell_uses_is_not_running(condition, word):
    ended = RunRow("a", "a", "finished", "finished")
    assert _condition([ended, replace(ended, status="running", condition=condition, is_live=True)]) == word


def test_the_terminal_groups_by_a_nested_setting_s_last_part(capsys):
    search()
    assert not main(["compare", "search-2027/*", "--group-by", "lr"])
    assert {"optim.lr", "1.408", "0.5"} <= set(capsys.readouterr().out.split())
    trial(6, 0.1, head={"lr": 0.2})
    assert main(["compare", "search-2027/*", "--group-by", "lr"])
    assert "could be 'head.lr' or 'optim.lr'" in capsys.readouterr().err
