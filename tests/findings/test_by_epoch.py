"""Values that are logged by epoch, beside others by step, are judged and drawn where they were logged."""

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.dashboard.exact_values import Allowance, curve_values
from torsh_widget.dashboard.source import Source
from torsh_widget.history.epoch_steps import counts_epochs, points_by_training_step, steps_in_doubt
from torsh_widget.history.points import FIRST, LAST
from torsh_widget.integrations.tensorboard import SummaryWriter
from torsh_widget.run.summary import summarise

from ..streams import Script
from ..ui.test_dashboard import draw
from .jobs import feed, state_of

LENGTH = 20


def falling(steps):
    return 2 * np.exp(-np.asarray(steps) / 120) + 0.05


def attempt(number, epochs, loss=falling, rise=0.0, *, by_step="train/batch_loss"):
    script = Script(attempt=number)
    for epoch in epochs:
        steps = np.arange(epoch * LENGTH, (epoch + 1) * LENGTH)
        values, time = loss(steps), 10_000 * number + steps[-1] + 0.5
        script.rows(steps, 10_000 * number + steps, **{by_step: values})
        if by_step != "train/loss":
            script.rows([epoch], [time], **{"train/loss": values[-1]})
        script.rows([epoch], [time], **{"val/loss": values[-1] + 0.1 + rise * max(epoch - 14, 0)})
    return script.goodbye()


def placed(state, metric="val/loss"):
    return points_by_training_step(state.history, metric, 0, FIRST, LAST).steps.tolist()


def ends(epochs):
    return [LENGTH * (epoch + 1) - 1 for epoch in epochs]


@pytest.mark.parametrize(
    ("kind", "step", "trouble"),
    [
        ("divergence", 299, {"loss": lambda steps: np.where(steps < 280, falling(steps), 9.0)}),
        ("non_finite", 280, {"loss": lambda steps: np.where(steps < 280, falling(steps), np.nan)}),
        ("overfitting", 299, {"rise": 0.1}),
    ],
)
def test_trouble_after_a_clean_resume_is_of_the_new_attempt(kind, step, trouble):
    (found,) = state_of([attempt(0, range(10)), attempt(1, range(10, 30), **trouble)]).judgement().found
    assert (found.finding.kind, found.finding.first_step) == (kind, step)
    assert (found.attempt, found.is_earlier) == (1, False)


def test_a_nan_in_an_evaluations_own_steps_is_of_the_attempt_that_logged_it():
    first = Script().rows(range(100), loss=1.0).rows(range(5), np.full(5, 99.5), val_loss=1.0)
    second = Script(attempt=1).rows(range(100, 200), loss=1.0)
    second.rows(range(5, 10), np.full(5, 199.5), val_loss=np.nan)
    (found,) = state_of([first.goodbye(), second.goodbye()]).judgement().found
    assert (found.finding.first_step, found.attempt, found.is_earlier) == (5, 1, False)


def test_overfitting_is_told_at_the_trainings_step_and_against_its_loss_of_that_time():
    (finding,) = state_of([attempt(0, range(30), rise=0.1, by_step="train/loss")]).findings()
    assert "best at step 299 (0.316, logged with step=14)" in finding.message
    assert "training loss fell from 0.2" in finding.message
    assert "keep the checkpoint of the evaluation logged with step=14," in finding.message


def test_a_nan_in_any_metric_by_epoch_is_told_where_it_was_logged():
    script = (
        Script().rows(range(400), loss=1.0).rows(range(4), [99.5, 199.5, 299.5, 399.5], f1=[1, 1, np.nan, 1])
    )
    assert [(one.kind, one.first_step) for one in state_of([script]).findings()] == [("non_finite", 299)]


def test_a_flat_loss_by_epoch_needs_no_more_epochs_for_its_batches():
    state = state_of([attempt(0, range(9), lambda steps: np.full(len(steps), 2.3026))])
    assert [finding.kind for finding in state.findings()] == ["not_learning"]


def test_plots_and_their_files_have_the_values_where_they_were_logged(runs_dir):
    attempt(0, range(8), by_step="train/loss").write(runs_dir / "job")
    attempt(1, range(5, 7), by_step="train/loss").write(runs_dir / "job")
    run = tw.load("job")
    dashboard = Dashboard(run._state)
    dashboard.choose({"superseded": True})
    panel = draw(dashboard)["loss"]
    assert panel["data"]["curves"][1]["x"] == ends(range(7))
    assert panel["note"].endswith("val/loss placed where logged")
    with dashboard.scene() as scene:
        source = Source("logged", scene.views[0].key, "job", "val/loss", rank=0)
        assert curve_values(scene.views[0], source, 0, Allowance(99))["step"].tolist() == ends(range(7))
    assert run.series("val/loss").index.tolist() == list(range(8))
    *_, all_clear, aside = summarise(run._state).told()
    assert all_clear.text.startswith("No sign of ")
    assert aside.text.startswith("The steps of 'val/loss' count epochs or the like.")


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_arrival_gives_the_loaded_plot_and_findings(seed):
    script, live = attempt(0, range(24), rise=0.2), state_of([])
    dashboard = Dashboard(live)
    for place in np.random.default_rng(seed).permutation(len(script.frames)):
        feed(live, [script.frames[place]])
        live.findings()
        if place % 12 == 0:
            draw(dashboard)
    assert live.findings() == state_of([script]).findings() != []
    assert draw(Dashboard(live))["loss"]["data"]["curves"][1]["x"] == ends(range(24))


@pytest.mark.parametrize(
    ("steps", "times"),
    [
        ([10, 20, 30], [30.5, 70.5, 110.5]),  # an evaluator that falls behind
        ([10, 20, 30], [1000, 1001, 1002]),  # checkpoints that are evaluated afterwards
        ([0, 1, 2, 3], [99.1, 99.2, 199.1, 199.2]),  # each batch of an evaluation
        ([0], [1000]),
        (range(5), [400, 800, 1200, 1600, 2000]),  # the loss is no longer logged
    ],
)
def test_other_values_keep_their_steps(steps, times):
    script = Script().rows(range(1000), loss=1.0).rows(steps, times, val_loss=1.0)
    assert not counts_epochs(state_of([script]).history)


EPOCHS = np.arange(20)
TURNING = 0.6 + 6 * (EPOCHS / 20 - 0.4) ** 2


@pytest.mark.parametrize(
    ("steps", "times", "evaluated"),
    [
        pytest.param(range(60), None, 3 * EPOCHS + 2.5, id="an evaluator three times slower"),
        pytest.param(range(100, 801, 100), None, 40 * EPOCHS + 40.5, id="a loss less often than epochs"),
        pytest.param(range(200, 800), None, 40 * EPOCHS + 39.5, id="a warm-up with no loss"),
        pytest.param(range(800), np.arange(800) // 40 + 0.001, EPOCHS, id="just before bursts"),
        pytest.param(range(800), None, 800 + EPOCHS, id="all written at the end"),
    ],
)
def test_values_whose_place_is_unknown_keep_their_steps_and_say_so(steps, times, evaluated):
    script = Script().rows(steps, times, loss=falling(steps)).rows(EPOCHS, evaluated, val_loss=TURNING)
    state = state_of([script.goodbye()])
    assert placed(state, "val_loss") == EPOCHS.tolist()
    (finding,) = [one for one in state.findings() if one.kind == "overfitting"]
    assert "keep the checkpoint of the evaluation logged with step=8," in finding.message
    assert "may count epochs" in finding.message
    assert "training loss" not in finding.message
    assert any("'val_loss' may count something other" in one.text for one in summarise(state).told())


def test_values_that_end_early_or_catch_up_are_in_no_doubt():
    script = Script().rows(range(1000), loss=1.0).rows(range(50), np.arange(50) + 0.5, warm_up=1.0)
    script.rows([0, 400, 800], [2000, 2001, 2002], val_loss=1.0)
    assert steps_in_doubt(state_of([script]).history) == []


def test_metrics_on_one_counter_are_placed_together():
    updates = np.arange(1, 201)
    script = Script().rows(range(800), loss=1.0).rows(updates, 4 * updates - 0.8, lr=0.1)
    script.rows(updates[19::20], 4 * updates[19::20] - 0.5, val_loss=1.0).rows([200], [900], test_acc=0.9)
    script.rows([20, 40, 60], [100.5, 200.5, 300.5], fid=1.0).rows([0], [901], parameters=5.0)
    state = state_of([script])
    assert counts_epochs(state.history) == {"lr", "val_loss", "test_acc"}
    assert placed(state, "val_loss") == list(range(79, 800, 80))
    assert placed(state, "test_acc") == [799]


@pytest.mark.parametrize(("level", "own"), [(9.0, 13), (np.nan, 14)])
def test_advice_to_resume_has_the_step_as_it_was_logged(level, own):
    steps, epochs = np.arange(600), np.arange(30)
    losses = np.where(epochs < 14, falling(LENGTH * epochs), level)
    script = Script().rows(steps, lr=0.1).rows(epochs, np.add(ends(epochs), 0.5), loss=losses)
    (finding,) = state_of([script.goodbye()]).findings()
    assert f"step {ends([own])[0]} (logged with step={own}" in finding.message


def test_times_to_the_second_prove_nothing():
    steps = np.arange(1000)
    script = Script().rows(steps, (steps + 485) // 500, loss=1.0).rows([10, 20], [0, 1], val_loss=1.0)
    assert not counts_epochs(state_of([script]).history)


def test_a_long_run_is_placed_exactly():
    steps, logged_after = 4096 * np.arange(100_000), np.array([0, 16_383, 16_384, 50_000, 99_999])
    script = Script().rows(steps, steps / 4096, loss=1.0).rows(range(5), logged_after + 0.5, val_loss=1.0)
    assert placed(state_of([script]), "val_loss") == (4096 * logged_after).tolist()


def test_an_epoch_that_is_evaluated_again_later_keeps_its_place():
    later = Script(attempt=1).rows([1, 2], [10_000, 10_001], **{"val/loss": 5.0}).goodbye()
    assert placed(state_of([attempt(0, range(4)), later])) == ends(range(4))


def test_the_tutorials_chart_gives_both_losses(tmp_path):
    with SummaryWriter(tmp_path / "tutorial") as writer:
        for epoch, validation in enumerate([1.6, 1.2, 0.9, 0.8, 0.95, 1.1, 1.25, 1.4], 1):
            losses = {"Training": 2 / epoch, "Validation": validation}
            writer.add_scalars("Training vs. Validation Loss", losses, epoch)
    (name,) = tw.runs()["name"]
    run = tw.load(name)
    assert (run.progress.training_loss, run.progress.validation_loss) == (0.25, 1.4)
    assert [finding.kind for finding in run.findings] == ["overfitting"]
