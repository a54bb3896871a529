"""Far too high a learning rate: the loss swings so widely that only its start can be the measure."""

import math

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.run.all_clear import all_clear

from .curves import findings_of, noisy, run_of, verdicts
from .test_real_curves import of_learning, train

LENGTHS = 30, 60, 120, 400
PRUNED = [1.07, 16, 36.5, 9, 6.2, 27, 8, 12, 30, 11.9]


def stays_far_up(steps, seed):
    return np.append(1.1, noisy(np.geomspace(300, 40, steps - 1), seed, 0.7))


def leaps_again_and_again(steps, seed):
    loss = np.append([1.1, 1.2, 1.0], noisy(np.full(steps - 3, 1.6), seed, 0.6))
    loss[7 :: steps // 5] = 450
    return loss


def recovers(steps, seed):
    loss = noisy(np.geomspace(0.7, 0.2, steps), seed)
    loss[1:13] = noisy(np.full(12, 40.0), seed, 0.3)
    return loss


def healthy(steps):
    return noisy(np.geomspace(1.1, 0.3, steps), 0)


def evaluated(*values):
    return {"loss": healthy(10 * len(values)), "val_loss": (np.arange(len(values)) * 10 + 9, values)}


@pytest.mark.parametrize("steps", LENGTHS)
@pytest.mark.parametrize("shape", [stays_far_up, leaps_again_and_again])
def test_a_loss_that_does_not_get_over_it_has_diverged(shape, steps):
    for seed in range(5):
        assert verdicts(findings_of({"loss": shape(steps, seed)})) == ["divergence"]


def test_a_trial_that_was_pruned_after_ten_steps():
    (finding,) = findings_of({"loss": PRUNED})
    assert (finding.kind, finding.first_step, finding.last_step) == ("divergence", 1, 9)
    assert "from about 1.07 to 36.5 from step 1 on and has come back only to 12.0" in finding.message


def test_a_live_run_gets_time_to_come_back_and_no_tick_meanwhile():
    state = run_of({"loss": PRUNED}, ended=False)
    assert state.findings() == []
    assert all_clear({"job": state}).level == "info"


@pytest.mark.parametrize("steps", LENGTHS)
def test_a_blow_up_that_the_model_got_over_is_a_spike(steps):
    loss = recovers(steps, 0)
    (finding,) = findings_of({"loss": loss})
    assert (finding.kind, finding.severity) == ("loss_spike", "warning")
    assert f"reached {loss.max():.1f} between steps 1 and 12" in finding.message


def test_it_is_a_note_once_a_long_run_has_left_it_behind():
    assert [(one.kind, one.severity) for one in findings_of({"loss": recovers(3000, 0)})] == [
        ("loss_spike", "info")
    ]


def test_lone_leaps_that_did_no_harm_are_one_spike():
    loss = noisy(np.full(1000, 0.3), 0)
    loss[[200, 500, 800]] = 40, 90, 60
    (finding,) = findings_of({"loss": loss})
    assert (finding.kind, finding.severity) == ("loss_spike", "warning")
    assert "reached 90.0" in finding.message


def test_evaluations_that_follow_the_loss_up_are_no_sum():
    columns = {"loss": stays_far_up(60, 0), "val_loss": (np.arange(9, 60, 10), [20, 38, 55, 70, 60, 40])}
    assert verdicts(findings_of(columns)) == ["divergence"]


def test_a_blow_up_that_the_evaluations_got_over_is_still_a_spike():
    loss = noisy(np.full(100, 5.5), 0)
    loss[:21] = 6.2, *np.geomspace(1700, 20, 20)
    columns = {"loss": loss, "val_loss": (np.arange(19, 100, 20), [240, 17, 6.5, 5.4, 5.3])}
    assert verdicts(findings_of(columns)) == ["loss_spike"]


def test_leaps_at_every_other_step():
    loss = healthy(100)
    loss[4:52:6] = loss[6:54:6] = 50
    assert set(verdicts(findings_of({"loss": loss}))) == {"loss_spike"}


@pytest.mark.parametrize(
    ("values", "kinds"),
    [
        ((1.0, 0.8, 0.7, 90), ["divergence"]),
        ((1.0, 54, 2, 0.9, 70, 0.8), ["loss_spike"]),
        ((900, 30, 0.9, 0.7, 0.6), []),  # an untrained batch norm
        ((210, 190, 170, 160), []),  # a sum over the batches
    ],
)
def test_a_validation_loss_that_explodes(values, kinds):
    assert verdicts(findings_of(evaluated(*values))) == kinds


def test_one_evaluation_of_a_live_run_only_takes_the_tick_away():
    state = run_of(evaluated(1.0, 0.8, 0.7, 90), ended=False)
    assert (state.findings(), all_clear({"job": state}).level) == ([], "info")


def test_the_all_clear_does_not_claim_what_is_too_odd_to_judge():
    state = run_of({"loss": [1.2, 16, 8.6, 11, 9, 5.8, 3.5, 1.4, 2.0, 3.3]})
    notice = all_clear({"job": state})
    assert (state.findings(), notice.level) == ([], "info")
    assert notice.text.startswith(
        "A loss went well above its start, so no verdict on loss spikes or divergence. No sign of NaN."
    )


def test_a_loss_that_fell_and_swung_back_above_its_start_gets_no_tick():
    levels = [65, 39, 5.5, 2.4, 2.5, 33, 22, 2.5, 3.6, 34, 109, 5.7, 466, 59, 69, 63, 148, 128, 2.4, 3.5]
    state = run_of({"loss": np.append(145, noisy(np.repeat(levels, 10), 0, 0.7))})
    assert (state.findings(), all_clear({"job": state}).level) == ([], "info")


@pytest.mark.parametrize("steps", LENGTHS)
def test_a_healthy_run_keeps_its_tick(steps):
    notice = all_clear({"job": run_of({"loss": healthy(steps)})})
    assert (notice.level, "no verdict" in notice.text) == ("calm", False)


@pytest.mark.parametrize("steps", LENGTHS)
def test_an_easy_first_sample_is_no_start(steps):
    for seed in range(5):
        loss = np.geomspace(4, 2, steps) * np.random.default_rng(seed).chisquare(1, steps)
        assert verdicts(findings_of({"loss": np.append(0.05, loss)})) == []


@pytest.mark.parametrize("beside", ["episode_reward", "d_loss"])
def test_a_contest_may_go_any_way(beside):
    name = "g_loss" if beside == "d_loss" else "loss"
    assert verdicts(findings_of({name: stays_far_up(120, 0), beside: np.ones(120)})) == []


@pytest.mark.parametrize(("shape", "limit"), [(stays_far_up, "divergence_share"), (recovers, "spike_share")])
def test_infinity_turns_it_off(shape, limit):
    state = run_of({"loss": shape(60, 0)})
    state.thresholds = tw.Thresholds(**{limit: math.inf})
    assert state.findings() == []


@pytest.mark.slow
@pytest.mark.parametrize("rate", [2.0, 8.0])
def test_a_short_real_trial(rate):
    assert of_learning(train(rate=rate, adam=True, epochs=4, samples=512)) == ["divergence"]
