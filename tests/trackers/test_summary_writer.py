import gc
import inspect
import pickle
import socket
import subprocess
import sys
import types
import warnings
from pathlib import Path

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.dashboard.dashboard import Dashboard
from torsh_widget.integrations import wandb
from torsh_widget.integrations.taps import tap_summary_writer
from torsh_widget.integrations.tensorboard import SummaryWriter, log_dirs
from torsh_widget.run.run import state_of

from ..waiting import wait_until


def names():
    return sorted(tw.runs().name)


def curve(name, metric="loss"):
    return tw.load(name).series(metric).to_dict()


def write(log_dir, losses, **options):
    with SummaryWriter(log_dir, **options) as writer:
        for step, loss in losses.items():
            writer.add_scalar("loss", loss, step)


def script(writer_class, log_dir):
    import torch

    ramp = torch.linspace(0, 0.9, 3 * 6 * 8).reshape(3, 6, 8)
    with writer_class(log_dir) as writer:
        for step in range(6):
            writer.add_scalar("loss", torch.tensor(1 / 2**step), torch.tensor(step * 10))
            writer.add_scalars("acc", {"train": step, "val": step / 2}, step * 10)
        writer.add_scalar("late", np.float32(0.5), global_step=3.0)
        writer.add_text("text", "to be", 10)
        writer.add_image("CHW", ramp, 10)
        writer.add_image("HW", ramp[1].numpy(), 10, dataformats="HW")
        writer.add_image("bytes", np.arange(60, dtype=np.uint8).reshape(4, 5, 3), 10, dataformats="HWC")
        writer.add_histogram("edges", np.array([0, 0.5, 1.5, 2]), 20, bins=[0, 1, 2])
        writer.add_histogram_raw("raw", 0.5, 2.5, 6, 9, 20, [0, 1, 2, 3, 4], [0, 1, 2, 3, 0], 20)
        writer.add_hparams({"lr": 0.5, "kind": "sgd"}, {"hparam/acc": 0.75})


def assert_same(run, events):
    for ours, theirs in {"loss": "loss", "late": "late", "acc/val": events.acc_val}.items():
        assert run.series(ours).to_dict() == events.run.series(theirs).to_dict()
    assert (run.config, run.summary) == ({"lr": 0.5, "kind": "sgd"}, {"hparam/acc": 0.75})
    for name in ("text", "CHW", "HW", "bytes", "edges", "raw"):
        ours, theirs = run.media(name), events.run.media(name)
        assert list(ours.step) == list(theirs.step)
        if name in ("CHW", "HW", "bytes"):  # TensorBoard rounds down
            assert np.abs(np.asarray(ours.value[0], int) - np.asarray(theirs.value[0], int)).max() <= 1
        else:
            assert [list(part) for part in ours.value[0]] == [list(part) for part in theirs.value[0]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "acc_val"),
    [("torch.utils.tensorboard.writer", "acc_val/acc"), ("tensorboardX.writer", "acc/val/acc")],
)
def test_the_stand_in_and_the_tap_record_what_the_real_writer_stores(module, acc_val):
    real = pytest.importorskip(module)
    tapped = types.SimpleNamespace(SummaryWriter=type("Tapped", (real.SummaryWriter,), {}))
    with tw.Publisher("tapped") as pub:
        tap_summary_writer(tapped, lambda: pub)
        script(tapped.SummaryWriter, "events")
    script(SummaryWriter, "ours")
    events = types.SimpleNamespace(run=tw.load("./events"), acc_val=acc_val)
    assert_same(tw.load("ours"), events)
    assert_same(tw.load("tapped"), events)


@pytest.mark.slow
def test_every_method_of_the_real_writer_is_there_with_its_signature():
    from torch.utils.tensorboard import SummaryWriter as Real

    def parameters(method):
        given = inspect.signature(method).parameters.values()
        return [(one.name, one.default) for one in given if one.kind != one.KEYWORD_ONLY]

    for name in ["__init__", *(name for name in vars(Real) if not name.startswith("_"))]:
        assert callable(getattr(SummaryWriter(), name))
        if hasattr(SummaryWriter, name):
            assert parameters(getattr(SummaryWriter, name)) == parameters(getattr(Real, name))


@pytest.mark.slow
def test_a_purge_hides_what_tensorboard_hides():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from torch.utils.tensorboard import SummaryWriter as Real

    for writer_class, log_dir in ((Real, "events"), (SummaryWriter, "ours")):
        for suffix, purge_step, steps in (("a", None, range(8)), ("b", 3, range(5, 7))):
            with writer_class(log_dir, purge_step=purge_step, filename_suffix=suffix) as writer:
                for step in steps:
                    writer.add_scalar("loss", purge_step or 1, step)
    shown = {event.step: event.value for event in EventAccumulator("events").Reload().Scalars("loss")}
    assert curve("ours") == shown == {0: 1, 1: 1, 2: 1, 5: 3, 6: 3}


@pytest.mark.slow
def test_a_figure_is_drawn_and_closed():
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(1, 1), dpi=20)
    with SummaryWriter("figures") as writer:
        writer.add_figure("figure", figure, 3)
    assert not pyplot.fignum_exists(figure.number)
    assert np.asarray(tw.load("figures").media("figure").value[0]).shape[:2] == (20, 20)


def test_the_default_folder_is_made_and_names_the_run():
    with SummaryWriter(comment="_wide") as writer:
        assert names() == []
        for loss in (2.0, 1.0):
            writer.add_scalar("loss", loss)
    assert writer.get_logdir().endswith(f"_{socket.gethostname()}_wide")
    assert Path(writer.log_dir).is_dir()
    assert (names(), curve(names()[0])) == ([writer.log_dir], {0: 2.0, 1: 1.0})


def test_the_same_folder_is_the_same_run_and_another_projects_is_not(tmp_path, monkeypatch):
    write("logs/a", {0: 1.0})
    write(tmp_path / "logs" / "a", {1: 2.0})
    (tmp_path / "other").mkdir()
    monkeypatch.chdir("other")
    write("logs/a/", {0: 3.0})
    assert {name: curve(name) for name in names()} == {"logs/a": {0: 1.0, 1: 2.0}, "logs/a-2": {0: 3.0}}


def test_train_and_val_are_one_run_that_ends_with_its_last_writer():
    val, train = SummaryWriter("exp/val"), SummaryWriter("exp/train")
    val.add_scalar("loss", 3.0, 0)
    train.add_scalar("loss", 2.0, 0)
    val.close()
    train.add_scalar("loss", 1.0, 1)
    train.close()
    run = tw.load("exp")
    assert (names(), run.status, len(run.attempts)) == (["exp"], "finished", 1)
    assert (curve("exp", "train/loss"), curve("exp", "val/loss")) == ({0: 2.0, 1: 1.0}, {0: 3.0})


def test_a_lone_folder_called_test_is_a_run_of_its_own():
    write("logs/test", {0: 1.0})
    assert curve("logs/test") == {0: 1.0}


def test_a_writer_goes_on_after_close_and_loses_nothing():
    writer = SummaryWriter("again")
    writer.add_hparams({"lr": 0.1}, {"score": 1.0})
    for step in range(3):
        writer.add_scalar("loss", step, step)
        writer.close()
    run = tw.load("again")
    assert (curve("again"), run.status) == ({0: 0, 1: 1, 2: 2}, "finished")
    assert (run.config, run.summary) == ({"lr": 0.1}, {"score": 1.0})


def test_a_writer_that_is_dropped_ends_its_run():
    SummaryWriter("dropped").add_scalar("loss", 1.0, 0)
    gc.collect()
    wait_until(lambda: tw.load("dropped").status == "finished")
    assert curve("dropped") == {0: 1.0}


def test_a_pickled_writer_records_to_the_same_run():
    with SummaryWriter("pickled") as writer:
        writer.add_scalar("loss", 2.0, 0)
        with pickle.loads(pickle.dumps(writer)) as copied:
            copied.add_scalar("loss", 1.0, 1)
    assert (curve("pickled"), len(tw.load("pickled").attempts)) == ({0: 2.0, 1: 1.0}, 1)


def test_each_trial_of_one_writer_keeps_its_settings_with_its_results():
    with SummaryWriter("search") as writer:
        for lr in (1, 2, 3):
            writer.add_hparams({"lr": lr}, {"score": lr * 10})
    assert [(run.config["lr"], run.summary["score"]) for run in map(tw.load, names())] == [
        (1, 10),
        (2, 20),
        (3, 30),
    ]


def trials():
    return {name: (tw.load(name).config, tw.load(name).summary) for name in names()}


@pytest.mark.parametrize("is_one_writer", [True, False])
@pytest.mark.parametrize("second", [{"opt": "adam"}, {"opt": "sgd", "momentum": 0.9}, {"opt": "sgd"}])
def test_no_trial_replaces_another(second, is_one_writer):
    writer = SummaryWriter("search")
    writer.add_hparams({"opt": "sgd"}, {"acc": 0.5})
    if not is_one_writer:
        writer.close()
        writer = SummaryWriter("search")
    writer.add_hparams(second, {"acc": 0.75})
    writer.close()
    assert trials() == {"search": ({"opt": "sgd"}, {"acc": 0.5}), "search/trial-2": (second, {"acc": 0.75})}


@pytest.mark.filterwarnings("ignore:.*replaces its steps")
@pytest.mark.parametrize("declared", [None, {}, {"acc": 0}])
def test_a_trial_that_trains_in_the_folder_moves_the_one_before_aside(declared):
    for settings, acc in (({"lr": 1, "momentum": 1}, 0.5), ({"lr": 2}, 0.75)):
        with SummaryWriter("search") as writer:
            if declared is not None:
                writer.add_hparams(settings, declared)
            for step in range(2):
                writer.add_scalar("loss", acc, step)
            writer.add_hparams(settings, {"acc": acc})
    assert trials() == {
        "search": ({"lr": 2}, {"acc": 0.75}),
        "search/trial-1": ({"lr": 1, "momentum": 1}, {"acc": 0.5}),
    }


def test_the_calls_of_one_training_are_one_trial():
    with SummaryWriter("exp") as writer:
        writer.add_hparams({"lr": 1}, {})
        for step, run_name in enumerate([".", "."]):
            writer.add_scalar("loss", 1.0, step)
            writer.add_hparams({"lr": 1}, {"acc": step + 1}, run_name=run_name)
        writer.add_scalar("loss", 1.0, 2)
        with pytest.warns(UserWarning, match="keeps the newest results"):
            writer.add_hparams({"lr": 1}, {"acc": 3})
    with SummaryWriter("exp") as writer:
        writer.add_hparams({"split": "test"}, {"test_acc": 4})
    assert trials() == {"exp": ({"lr": 1, "split": "test"}, {"acc": 3, "test_acc": 4})}


@pytest.mark.parametrize("closes", ["each epoch", "each part", "each process"])
def test_a_loss_by_epoch_hides_no_batch_of_the_epochs_before(closes):
    for epoch in range(3):
        with SummaryWriter("exp") as writer:
            if closes == "each process":
                log_dirs._courses.clear()
            writer.add_scalar("epoch_loss", 1.0, epoch)
            if closes == "each part" and epoch:
                writer.close()
            for step in range(5 * epoch, 5 * epoch + 5):
                writer.add_scalar("batch_loss", 1.0, step)
    assert (list(curve("exp", "batch_loss")), list(curve("exp", "epoch_loss"))) == ([*range(15)], [0, 1, 2])
    assert state_of(tw.load("exp")).attempt_notices() == []


def test_a_restart_says_that_it_hides_values_whose_steps_count_samples():
    for steps in (range(1, 4), range(4, 7)):
        with SummaryWriter("exp") as writer:
            for step in steps:
                writer.add_scalar("loss", 1.0, step)
                writer.add_scalar("val_loss", 1.0, 512 * step)
    (notice,) = state_of(tw.load("exp")).attempt_notices()
    assert "hides earlier values of 'val_loss'" in notice


def test_a_result_that_was_only_declared_is_no_result():
    with SummaryWriter("declared") as writer:
        writer.add_hparams({"lr": 1}, {"loss": 0, "hp_metric": -1})
        writer.add_scalar("loss", 0.5, 0)
    assert tw.load("declared").summary == {}


def test_what_is_not_served_or_is_wrong_warns_once():
    with warnings.catch_warnings(record=True) as caught, SummaryWriter("harmless") as writer:
        warnings.simplefilter("always")
        for step in range(2):
            writer.add_graph(object(), None)
            writer.add_embedding(np.eye(2), global_step=step)
            writer.add_scalars("pair", None)
            writer.add_scalar("loss", 1.0, step, walltime=5.0)
    told = [str(one.message).split()[1] for one in caught]
    assert told == [
        "SummaryWriter.add_graph()",
        "SummaryWriter.add_embedding()",
        "add_scalars()",
        "walltime=",
    ]
    assert curve("harmless") == {0: 1.0, 1: 1.0}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "error"), [("1 / 0", "ZeroDivisionError"), ("sys.exit(2)", "SystemExit: 2")]
)
def test_a_crash_before_the_first_value_is_a_failed_attempt(ending, error):
    write("exp", {0: 1.0})
    imports = "import sys\nfrom torsh_widget.integrations.tensorboard import SummaryWriter"
    job = f"{imports}\ndef main():\n    writer = SummaryWriter('exp')\n    {ending}\nmain()"
    subprocess.run([sys.executable, "-c", job], check=False, capture_output=True)
    assert list(tw.load("exp").attempts.status) == ["finished", "failed"]
    assert tw.load("exp", attempt=1).error.startswith(error)
    assert curve("exp") == {0: 1.0}


def test_unused_writers_that_an_error_closes_fail_their_run_once():
    with pytest.raises(MemoryError), SummaryWriter("exp/train"), SummaryWriter("exp/val"):
        raise MemoryError
    assert list(tw.load("exp").attempts.status) == ["failed"]


def test_a_synced_writer_records_to_the_wandb_run():
    with wandb.init(project="p", name="n", config={"seed": 1}, sync_tensorboard=True):
        write("first", {512: 1.0})
        write("first", {1024: 0.5})
        write("second", {512: 9.0})
    assert (names(), tw.load("p/n").config) == (["p/n", "second"], {"seed": 1})
    assert (curve("p/n"), len(tw.load("p/n").attempts)) == ({512: 1.0, 1024: 0.5}, 1)


def test_a_rerun_is_advised_in_the_writers_terms():
    write("exp", {0: 1.0, 1: 0.5})
    with pytest.warns(UserWarning, match="global_step, or pass purge_step=") as told:
        write("exp", {0: 2.0})
    assert told[0].filename == __file__


def write_phase(tags, steps):
    with SummaryWriter("exp") as writer:
        for step in steps:
            for tag in tags:
                writer.add_scalar(tag, 1 / (step + 1), step)


@pytest.mark.parametrize(("tag", "start"), [("pretrain/loss", 0), ("pretrain/loss", 1), ("pretrain/acc", 0)])
def test_a_second_phase_says_which_tags_it_hides_and_how_to_open_them(tag, start):
    write_phase([tag], range(8))
    with pytest.warns(UserWarning, match=f"hides '{tag}' too.*attempt=0"):
        write_phase(["finetune/loss"], range(start, 4))
    (notice,) = (text for text in state_of(tw.load("exp")).attempt_notices() if tag in text)
    assert notice.endswith("pass attempt=0 to tw.load or tw.attach.")
    assert len(tw.load("exp", attempt=0).series(tag)) == 8


@pytest.mark.parametrize(
    ("tags", "steps"), [(["loss"], range(6, 9)), (["test/loss"], range(4)), (["finetune/loss"], range(8, 12))]
)
def test_a_resume_an_evaluation_or_a_phase_that_counts_on_hides_no_curve(tags, steps):
    write_phase(["loss", "acc"], range(8))
    write_phase(tags, steps)
    assert not [text for text in state_of(tw.load("exp")).attempt_notices() if "hides" in text]
    assert len(curve("exp", "acc")) >= 6


def test_advice_names_the_writers_calls():
    with SummaryWriter("exp") as writer, pytest.warns(UserWarning, match="Use add_histogram"):
        writer.add_scalar("by class", np.ones(3), 0)


def test_an_empty_panel_advises_no_call_of_a_publisher():
    write("exp", {0: 1.0, 1: 0.5})
    parts = Dashboard(state_of(tw.load("exp"))).parts(everything=True)
    assert not [key for key, part in parts.items() if b"pub.batches" in part or b"watch(pub" in part]
