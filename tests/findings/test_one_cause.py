"""One cause gives one finding, and a callback hears of each turn once."""

import numpy as np
import pytest

from torsh_widget.analysis.engine.causes import CAUSES, is_note_on
from torsh_widget.analysis.finding import Finding
from torsh_widget.run.notifier import Notifier

from .curves import T, every, falling, findings_of, noisy, ramp, script_of, up_to, verdicts
from .jobs import state_of


def broken(values, step):
    return np.where(np.arange(len(values)) < step, values, np.nan)


@pytest.mark.parametrize("length", [1, 4, 400])
def test_the_climb_before_a_nan_is_told_in_its_finding(length):
    loss = broken(noisy(np.where(T < 1500, falling(), 585), 0), 1500 + length)
    (finding,) = findings_of({"loss": loss, "val_loss": every(100, loss), "accuracy": every(100, 1 / loss)})
    assert (finding.kind, finding.severity, finding.first_step) == ("non_finite", "error", 1500 + length)
    assert "had climbed from about" in finding.message
    assert "since step 1,500" in finding.message
    assert "checkpoint before step 1,499" in finding.message
    assert "validation data" not in finding.message


@pytest.mark.parametrize(("growth", "length"), [(4, 500), (4, 60), (1.5, 1500), (30, 200)])
@pytest.mark.parametrize("ends_in_nan", [True, False])
def test_a_loss_that_rose_at_once_was_only_good_at_its_start(growth, length, ends_in_nan):
    loss = 1.2 * float(growth) ** np.arange(length)
    (finding,) = findings_of({"loss": np.append(loss, [np.inf] * 50 * ends_in_nan)})
    assert "from about 1.20 to" in finding.message
    assert "start again" in finding.message


def test_so_is_a_slow_climb():
    (finding,) = findings_of({"loss": broken(noisy(falling() + 9 * ramp(1000, 2500), 0), 2500)})
    assert (finding.kind, "had climbed" in finding.message) == ("non_finite", True)


def test_a_nan_out_of_the_blue_has_no_climb_and_hides_no_earlier_spike():
    loss = broken(noisy(falling(), 0), 1500)
    loss[1200:1205] *= 5
    spike, nan = findings_of({"loss": loss})
    assert (spike.kind, nan.kind, "climbed" in nan.message) == ("loss_spike", "non_finite", False)


def test_a_nan_that_is_over_hides_no_divergence_that_goes_on():
    loss = noisy(np.where(T < 1500, falling(), 585), 0)
    loss[1700] = np.inf
    assert verdicts(findings_of({"loss": loss}, ended=False)) == ["divergence", "non_finite"]


def test_a_gradient_that_overflows_in_a_divergence_is_no_loss_scaler_s():
    columns = {
        "loss": noisy(np.where(T < 1500, falling(), 1e20), 0),
        "grad_norm": np.where(T == 1510, np.inf, 1),
    }
    assert verdicts(findings_of(columns)) == ["divergence"]


@pytest.mark.parametrize("publishing", [1, 4])
def test_no_rank_is_blamed_for_being_the_only_one_to_log(publishing):
    columns = [{"loss": broken(falling(), 100)}, *[{"tokens": T}] * (publishing - 1)]
    (finding,) = state_of([script_of(own, place=(rank, 4)) for rank, own in enumerate(columns)]).findings()
    assert (finding.ranks, "rank" in finding.message) == ((), False)


def test_a_norm_tells_the_rank_where_an_averaged_loss_cannot():
    scripts = [
        script_of(
            {"loss": broken(falling(), 100), "gradient_norm_before": broken(T * 0 + 1.0, 101 - rank)},
            place=(rank, 2),
        )
        for rank in range(2)
    ]
    assert [finding.ranks for finding in state_of(scripts).findings()] == [(1,)]


@pytest.mark.parametrize("other_breaks_at", [101, 9999])
def test_every_loss_is_checked(other_breaks_at):
    (finding,) = findings_of({"d_loss": broken(falling(), other_breaks_at), "g_loss": broken(falling(), 100)})
    assert (finding.severity, finding.first_step, finding.last_step) == ("error", 100, 2999)
    assert "'g_loss' became NaN" in finding.message


def test_a_part_of_a_finite_loss_is_a_warning():
    (finding,) = findings_of({"loss": falling(), "aux_loss": np.where(T % 100 == 50, np.nan, 1)})
    assert (finding.severity, finding.first_step, "30 such steps" in finding.message) == ("warning", 50, True)


@pytest.mark.parametrize(("last", "active"), [(200, False), (2999, True)])
def test_other_metrics_get_a_note(last, active):
    columns = {f"precision_{n}": np.where((T >= 100) & (last >= T), np.nan, 1) for n in range(30)}
    (finding,) = findings_of({"loss": falling(), **columns}, ended=False)
    assert (finding.severity, finding.first_step, finding.active) == ("info", 100, active)
    assert "and 28 more" in finding.message


def test_a_note_hides_no_later_nan_of_the_loss():
    findings = findings_of({"loss": broken(falling(), 900), "entropy": broken(falling(), 5)})
    assert [(finding.severity, finding.first_step) for finding in findings] == [("info", 5), ("error", 900)]


def test_no_kind_explains_itself_in_a_circle():
    effects = {
        (cause.kind, kind) for cause in CAUSES if cause.when is not is_note_on for kind in cause.explains
    }
    for _ in CAUSES:
        effects |= {(first, last) for first, middle in effects for other, last in effects if other == middle}
    assert not any(first == last for first, last in effects)


def listening():
    heard, notifier = [], Notifier()
    notifier.add(lambda finding: heard.append((finding.kind, finding.severity)), [])
    return heard, lambda found, attempts=1: notifier.check(lambda: found, has_ended=True, attempts=attempts)


def test_a_callback_hears_each_turn_of_a_breakdown_once():
    columns = {"loss": broken(noisy(np.where(T < 1500, falling(), 585), 0), 1600)}
    heard, check = listening()
    for step in range(1495, 1620, 5):
        check(findings_of(up_to(columns, step + 4), ended=False))
    assert heard == [("loss_spike", "warning"), ("divergence", "error"), ("non_finite", "error")]


def test_a_verdict_that_comes_and_goes_is_told_once_in_an_attempt():
    heard, check = listening()
    for attempts in (1, 2):
        for last in (200, 300, 400):
            check([], attempts)
            check([Finding("overfitting", "warning", (), None, 100, last, None, "", True)], attempts)
    assert len(heard) == 2
