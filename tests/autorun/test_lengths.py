"""The epochs and totals of loops of many shapes. Unless a test says otherwise, each makes 12 updates."""

import re
import sys

import pytest
import torch

from ..frameworks.launching import progress_of
from .launching import SCRIPTS, Job, values

pytestmark = pytest.mark.slow

SCRIPT = SCRIPTS / "lengths.py"
ZIPPED = """
    zip_of_equals zip_with_shorter zip_with_longer zip_with_cycle zip_after_cycle zip_with_generator
    zip_after_generator second_loader_by_hand
""".split()  # noqa: SIM905
THREE_EPOCHS = """
    looked_at_another converted phases logged sliced settings_rule_out_the_exits lets_go_of_its_variables
    followed_by_no_training one_of_a_list_of_trials remade_alike drawn_by_hand
""".split()  # noqa: SIM905
OVERFLOWS = ["overflows_in_epochs", "overflows_in_steps"] * hasattr(torch.amp, "GradScaler")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("lengths"), sys.executable, SCRIPT)


@pytest.fixture(scope="module")
def loops(job):
    facts = job.facts("lengths")
    return {name: facts[name] | {"run": run} for name, run in zip(facts, job.runs(), strict=True)}


def line_in(reason):
    return SCRIPT.read_text().splitlines()[int(re.search(r"lengths\.py:(\d+)", reason)[1]) - 1].strip()


@pytest.mark.parametrize("name", [*ZIPPED, *THREE_EPOCHS])
def test_the_total_and_the_epochs_are_right_from_the_first_step(loops, name):
    run = loops[name]["run"]
    assert loops[name]["totals"] == [12] * 12
    assert list(values(run, "epoch").values()) == [0] * 4 + [1] * 4 + [2] * 4
    assert list(values(run, "samples").values()) == [4] * 12 * (name not in ZIPPED)


@pytest.mark.parametrize("name", ["nested_ranges", "slice_of_endless"])
def test_loops_that_count_steps_have_their_total(loops, name):
    assert loops[name]["totals"] == [12] * 12


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("growing", "for _ in bar:"),
        ("filtered", "for batch in every_other(SIX):"),
        ("cut_beforehand", "for batch in batches:"),
        ("listed", "[job.update() for _ in range(4)]"),
        ("from_a_property", "for _ in range(settings.epochs):"),
        ("stopped_by_a_flag", "break"),
        ("stopped_by_a_variable", "break"),
        ("told_when_to_update", "if is_due:"),
        ("shards", "for batch in shard:"),
        ("grown_by_a_method", "for batch in growing:"),
        ("remade_with_other_batches", "for batch in remade:"),
        ("count_set_from_afar", 'for _ in range(2 * REPEATS["now"]):'),
    ],
)
def test_a_length_in_doubt_is_absent_and_the_reason_names_the_line(loops, name, line):
    assert loops[name]["totals"] == [None] * 12
    assert set(map(line_in, loops[name]["reasons"])) == {line}


@pytest.mark.parametrize("name", ["skips_last_batches", *OVERFLOWS])
def test_a_job_that_skipped_updates_is_complete(loops, name):
    now = progress_of(loops[name]["run"])
    assert (now.steps_done, now.total_steps, now.is_complete, now.ended_early) == (12, 12, True, False)


def test_a_total_is_dropped_once_a_pass_has_another_length(loops):
    assert loops["grown_unseen"]["totals"][2:] == [None] * 10


@pytest.mark.parametrize(
    "name", ["chained", "tasks_in_an_epoch", "epochs_of_a_set_length", "parts_of_one_pass"]
)
def test_passes_that_are_not_the_scripts_epochs_give_none(loops, name):
    now = progress_of(loops[name]["run"])
    assert (now.steps_done, now.epoch, now.total_epochs) == (12, None, None)
    assert set(loops[name]["totals"]) <= {12, None}


def test_a_variable_for_a_layer_does_not_make_stages_into_folds(loops):
    assert loops["stages_that_visit_layers"]["totals"] == [None] * 8 + [12] * 4


def test_a_job_that_left_its_last_epoch_ended_early(loops):
    now = progress_of(loops["interrupted"]["run"])
    assert (now.steps_done, now.total_steps, now.ended_early) == (14, 18, True)


@pytest.mark.parametrize(
    ("name", "line"),
    [("two_stages", "job.fit(3, TWO)"), ("stages_in_a_loop", "for batches in (THREE, TWO):")],
)
def test_only_the_last_stage_has_a_total(loops, name, line):
    assert loops[name]["totals"] == [None] * 6 + [12] * 6
    assert line_in(loops[name]["reasons"][0]) == line
    assert loops[name]["reasons"][-1] is None
    now = progress_of(loops[name]["run"])
    assert (now.epoch_number, now.total_epochs, now.is_complete) == (5, 5, True)


def test_a_stage_that_the_source_did_not_show_gets_a_new_total(loops):
    assert loops["unforeseen_stage"]["totals"][6:] == [12] * 6


@pytest.mark.parametrize(("name", "epochs"), [("resumed", 6), ("resumed_from_one", 4)])
def test_a_resume_under_a_new_name_has_the_scripts_epochs(loops, name, epochs):
    now = progress_of(loops[name]["run"])
    assert (now.epoch_number, now.total_epochs) == (epochs, epochs)
    assert loops[name]["totals"] == [12] * 12


def test_our_lines_are_not_glued_to_a_progress_bar(job):
    assert "4/4" in job.errors
    assert not re.search(r".torsh-widget:", job.errors)
    assert "failed" not in job.errors
