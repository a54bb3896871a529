"""Is it learning? Seeded curves of each sick kind, and their innocent look-alikes."""

import math
import re

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.run.all_clear import all_clear

from ..ui.test_dashboard import draw
from .curves import (
    INNOCENT,
    SICK,
    STEPS,
    T,
    cosine,
    every,
    falling,
    findings_of,
    in_tokens,
    noisy,
    pairs,
    ramp,
    run_of,
    script_of,
    thinned,
    up_to,
    verdicts,
)
from .jobs import Job, state_of

FORMS = {"every step": pairs, "100 values": lambda c: thinned(c, 100), "30 values": lambda c: thinned(c, 30)}


def only(findings):
    (finding,) = (one for one in findings if verdicts([one]))
    return finding


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SICK)
def test_a_sick_curve_gets_its_one_verdict(shape, form):
    kind, columns = SICK[shape]
    for seed in range(3):
        finding = only(findings_of(FORMS[form](columns(seed))))
        assert (finding.kind, finding.severity != "info") == (kind, True)
        assert re.fullmatch(r"[A-Z][^:]+: [^:]+\.", finding.message)


@pytest.mark.parametrize("shape", ["a jump", "a slow climb", "flat at chance", "overfitting"])
@pytest.mark.parametrize("form", [lambda c: thinned(c, 10), in_tokens], ids=["10 values", "tokens"])
def test_however_the_steps_are_counted(shape, form):
    kind, columns = SICK[shape]
    assert verdicts(findings_of(form(columns(1)))) == [kind]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", INNOCENT)
def test_an_innocent_curve_gets_none_at_any_time(shape, form):
    if shape == "an average that begins at zero" and form != "every step":
        pytest.skip("only its first steps tell it from a loss that rose")
    columns = FORMS[form](INNOCENT[shape](0))
    first = min(steps[0] for steps, _ in columns.values())
    for steps in (10, 40, 100, 250, 500, 800, 1200, 1600, 2300, STEPS):
        assert verdicts(findings_of(up_to(columns, first + steps))) == []


def test_a_divergence_gives_its_onset_and_the_last_good_step():
    finding = only(findings_of({"loss": noisy(np.where(T < 1234, falling(), 585), 0)}, ended=False))
    assert (finding.first_step, finding.last_step, finding.active) == (1234, STEPS - 1, True)
    assert "checkpoint before step 1,233" in finding.message
    assert "after" not in finding.message


@pytest.mark.parametrize("rise", [lambda n: np.full(n, 30.0), lambda n: 2 * 1.02 ** np.arange(n)])
def test_a_late_divergence_of_a_long_run_is_named_soon(rise):
    finding = only(
        findings_of({"loss": noisy(np.concatenate([falling(), np.full(97_000, 2), rise(120)]), 0)})
    )
    assert finding.kind == "divergence"
    assert 100_000 <= finding.first_step < 100_015


def test_a_loss_that_explodes_at_once():
    for steps in (8, 5000):
        loss = noisy(np.append([2.3, 40], np.full(steps, 900.0)), 0)
        finding = only(findings_of({"loss": loss}))
        assert (finding.kind, finding.first_step) == ("divergence", 1)


def test_what_moved_first_is_told_in_order():
    columns = {
        "loss": noisy(np.where(T < 1500, falling(), 50), 0),
        "grad_norm": noisy(np.where(T < 1490, 1.0, 40), 1, 0.2),
        "lr": np.where(T < 1480, 1e-3, 0.1),
    }
    message = only(findings_of(columns)).message
    assert "after the learning rate rose from 0.00100 to 0.100 at step 1,480 and the gradient norm" in message
    assert "from step 1,490 on" in message


def test_a_norm_that_rose_only_with_the_loss_did_not_move_first():
    loss = noisy(np.where(T < 1500, falling(), 50), 0)
    assert "norm" not in only(findings_of({"loss": loss, "grad_norm": loss, "lr": cosine(STEPS)})).message


def test_a_divergence_at_a_warm_restart_is_one_all_the_same():
    loss = noisy(np.where(T < 1500, falling(2.3, 0.2), 2.3), 0)
    assert verdicts(findings_of({"loss": loss, "lr": cosine(750)})) == ["divergence"]


def test_damage_that_lasted_is_no_spike_once_it_is_over():
    finding = only(findings_of({"loss": noisy(falling() + 5 * ((T >= 1000) & (T < 1800)), 0)}, ended=False))
    assert (finding.kind, finding.first_step, finding.last_step) == ("divergence", 1000, 1799)
    assert not finding.active


def test_a_negative_loss_that_explodes_has_diverged():
    assert verdicts(findings_of({"loss": np.where(T < 1500, noisy(falling(), 0) - 5, 900)})) == ["divergence"]


@pytest.mark.parametrize("apart", [25, 60, 150])
@pytest.mark.parametrize("length", [1, 8])
def test_one_spike_never_hides_another(apart, length):
    loss, firsts = noisy(falling(), 0), [1000 + apart * number for number in range(6)]
    for first, factor in zip(firsts, (300, 2, 50, 3, 9, 2), strict=True):
        loss[first : first + length] *= factor
    assert [(f.kind, f.first_step) for f in findings_of({"loss": loss})] == [
        ("loss_spike", s) for s in firsts
    ]


def test_overfitting_gives_the_best_step_and_value():
    columns = SICK["overfitting"][1](0)
    steps, values = columns["val_loss"]
    finding = only(findings_of(columns))
    assert finding.first_step == steps[values.argmin()]
    assert f"best at step {finding.first_step:,} ({values.min():.2f})" in finding.message


@pytest.mark.parametrize(
    ("height", "pace", "gap"), [(0.02, 20, 20), (0.02, 60, 5), (0.3, 20, 20), (1.5, 20, 5)]
)
def test_a_spike_that_both_losses_recover_from_is_never_overfitting(height, pace, gap):
    loss = falling(3.5, 0.005, 15) + height * (T >= 270) * np.exp(-np.abs(T - 270) / pace)
    columns = {"loss": np.where(T == 270, 7, noisy(loss, 0)), "val_loss": every(gap, noisy(loss, 1, 0.02))}
    for last in range(279, 500, 20):
        assert "overfitting" not in verdicts(findings_of(up_to(pairs(columns), last)))


def test_a_late_spike_does_not_hide_overfitting():
    loss = falling(3.3, 0.3, 30) + 0.5 * (T >= 385) * np.exp(-np.abs(T - 385) / 15)
    columns = {"loss": noisy(loss, 0), "val_loss": every(5, loss + 0.05 + 0.15 * ramp(150, 400))}
    assert "overfitting" in verdicts(findings_of(up_to(pairs(columns), 399)))


def test_overfitting_is_only_probable_without_a_training_loss():
    assert "probably" in only(findings_of({"val_loss": SICK["overfitting"][1](0)["val_loss"]})).message


def test_validation_that_explodes_is_no_overfitting_though_the_training_goes_well():
    columns = {
        "loss": noisy(falling(pace=900), 0),
        "val_loss": every(100, np.where(T < 1500, falling(), 800)),
    }
    assert verdicts(findings_of(columns)) == ["divergence"]


def test_a_dozen_epochs_are_enough():
    flat = noisy(np.full(12, 2.3), 0, 0.002)
    assert verdicts(findings_of({"loss": flat, "val_loss": flat})) == ["not_learning"]
    assert verdicts(findings_of({"loss": flat, "epoch": np.arange(12)})) == ["not_learning"]
    assert verdicts(findings_of({"loss": flat})) == []


def test_a_long_plan_allows_a_longer_warm_up():
    columns = {"loss": noisy(np.full(1000, 6.9), 0, 0.002)}
    assert verdicts(findings_of(columns, total_steps=100_000)) == []
    assert verdicts(findings_of(columns, total_steps=2000)) == ["not_learning"]


def test_a_rate_that_wavers_is_no_warm_up():
    rate = np.append(noisy(np.full(999, 1e-3), 1, 0.01), 1.1e-3)
    assert verdicts(findings_of({"loss": noisy(np.full(1000, 6.9), 0, 0.002), "lr": rate})) == [
        "not_learning"
    ]


def test_a_rate_of_zero_is_named_for_a_flat_loss():
    finding = only(findings_of({"loss": noisy(np.full(400, 2.4), 0, 0.01), "lr": np.zeros(400)}))
    assert (finding.kind, "'lr' has been 0" in finding.message) == ("not_learning", True)


@pytest.mark.parametrize("plan", [{"total_steps": 3000}, {"total_epochs": 100}])
def test_a_plan_shows_a_collapse_sooner(plan):
    steps = T[:90]
    columns = {"loss": noisy(falling()[:90], 0), "lr": 0.1 ** (1 + steps // 20), "epoch": steps // 30}
    assert "of the run to go" in only(findings_of(columns, ended=False, **plan)).message


def test_a_cosine_of_epochs_that_is_stepped_each_batch():
    columns = {"loss": noisy(falling(), 0), "lr": 1e-3 * (1 + np.cos(np.pi * T / 20)) / 2}
    assert verdicts(findings_of(columns, total_epochs=20)) == ["learning_rate"]
    assert verdicts(findings_of(columns, total_epochs=30)) == verdicts(findings_of(columns)) == []


def test_a_rate_that_a_console_rounds_to_zero_has_not_collapsed():
    columns = {"loss": noisy(falling(pace=900), 0), "lr": np.round(1e-4 / np.sqrt(1 + T / 100), 4)}
    assert verdicts(findings_of(columns)) == []


@pytest.mark.parametrize(
    ("shape", "name"),
    [
        ("a jump", "divergence_share"),
        ("a slow climb", "divergence_share"),
        ("flat at chance", "not_learning_share"),
        ("flat at chance", "not_learning_steps"),
        ("overfitting", "overfitting_share"),
        ("a schedule that is too short", "learning_rate_ratio"),
    ],
)
def test_infinity_turns_a_rule_off(shape, name):
    kind, columns = SICK[shape]
    state = run_of(columns(0))
    state.thresholds = tw.Thresholds(**{name: math.inf})
    assert kind not in verdicts(state.findings())
    assert [check.coverage for check in state.judgement().checks if kind in check.kinds] == ["turned off"]


@pytest.mark.parametrize("logging", [[0], [0, 1, 2, 3]])
def test_with_several_ranks(logging):
    scripts = [
        script_of(SICK["a jump"][1](rank) if rank in logging else {"tokens": T}, place=(rank, 4))
        for rank in range(4)
    ]
    finding = only(state_of(scripts).findings())
    assert (finding.kind, finding.first_step, finding.ranks) == ("divergence", 1500, ())


def resumed(columns, step, later=None):
    later = {name: (s[s >= step], v[s >= step]) for name, (s, v) in pairs(later or columns).items()}
    return state_of([script_of(up_to(columns, step + 300)), script_of(later, place=(0, 1, 1))])


@pytest.mark.parametrize("shape", SICK)
def test_a_restart_changes_no_verdict(shape):
    kind, columns = SICK[shape]
    assert verdicts(resumed(columns(0), 2000).findings()) == [kind]


def test_resuming_from_the_last_good_step_ends_a_divergence():
    assert resumed(SICK["a jump"][1](0), 1400, INNOCENT["converged"](0)).findings() == []


def test_a_restart_that_wrecks_the_loss_is_named():
    finding = only(resumed(SICK["a jump"][1](0), 1500).findings())
    assert "after the job restarted at step 1,500" in finding.message


def test_a_new_stage_is_judged_by_its_own_past():
    assert (
        resumed(
            INNOCENT["converged"](0), 1500, {"loss": noisy(5 + 2 * (1 - ramp(1500, STEPS)), 0)}
        ).findings()
        == []
    )


@pytest.mark.parametrize(
    ("shape", "said"),
    [
        ("converged", "No sign of NaN, loss spikes, divergence or failure to learn."),
        ("a cosine to zero", "failure to learn or a collapsed learning rate."),
        ("noisy validation", "failure to learn or overfitting."),
        ("a GAN", "A loss of this kind need not fall, so no verdict on divergence or failure to learn."),
        ("a negative loss", "need not fall"),
        ("resumed on a plateau", "The loss is level, as a trained model's may be, so no verdict on failure"),
    ],
)
def test_the_all_clear_says_what_was_checked(shape, said):
    assert said in all_clear({"job": run_of(INNOCENT[shape](0))}).text


def test_a_warm_up_is_too_early_to_judge():
    state = run_of(up_to(INNOCENT["a long warm-up"](0), 900), ended=False)
    assert "Too early to judge failure to learn." in all_clear({"job": state}).text


@pytest.mark.parametrize(
    ("shape", "tab", "panel"),
    [
        ("a jump", "Overview", "loss"),
        ("flat at chance", "Overview", "loss"),
        ("overfitting", "Overview", "loss"),
        ("a schedule that is too short", "Metrics", "metric:lr"),
    ],
)
def test_show_leads_to_a_plot_that_marks_the_finding(shape, tab, panel):
    kind, columns = SICK[shape]
    state = run_of(columns(0))
    dashboard, onset = Dashboard(state), only(state.findings()).first_step
    choices = draw(dashboard)["header"]["notices"][0]["link"]["choices"]
    assert choices["tab"] == tab
    assert choices["window"][0] <= onset < choices["window"][1]
    dashboard.choose(choices)
    marks = draw(dashboard)[panel]["sources"]["findings"]
    assert (marks["text"], list(marks["step"])) == ([kind.replace("_", " ")], [onset])


def test_a_healthy_job_has_no_finding():
    assert Job(steps=2000).findings() == []


def test_a_fine_tune_of_a_few_epochs_overfits_at_its_best_epoch():
    epochs = np.arange(1, 6) * 600 - 1
    columns = {"loss": noisy(falling(4, 1, 1500), 0), "val_loss": (epochs, [2.83, 2.75, 2.72, 2.93, 3.19])}
    finding = only(findings_of(columns))
    assert (finding.kind, finding.first_step) == ("overfitting", epochs[2])


def test_a_validation_loss_that_is_up_for_now_gets_no_all_clear():
    columns = {
        "loss": noisy(falling(4, 1, 1500), 0),
        "val_loss": every(250, falling() * (1 + 0.2 * (T > 2500))),
    }
    judgement = run_of(columns, ended=False).judgement()
    assert verdicts([one.finding for one in judgement.found]) == []
    assert [one.coverage for one in judgement.checks if one.subject == "overfitting"] == ["too early"]


@pytest.mark.parametrize("last", [50, 80, 120, 200])
@pytest.mark.parametrize("is_summed", [False, True])
def test_a_loss_that_starts_again_each_epoch_has_not_climbed(is_summed, last):
    steps = np.arange(0, last + 1, 10)
    batches = steps % 50 + 1 if is_summed else np.where(steps % 50, 10, 1) / 10
    assert verdicts(findings_of({"loss": falling(2.3, 1, 500)[steps] * batches}, steps, ended=False)) == []


def test_the_last_good_step_of_a_climb_from_the_start_is_the_first():
    losses = [1.97, 7.76, 45.8, 7.7, 8.1, 9, 20, 35, 42, 55, 70, 130, 150, 200, 280, 377]
    assert "before step 24," in only(findings_of({"loss": losses}, np.arange(1, 17) * 25 - 1)).message
