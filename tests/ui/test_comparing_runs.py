"""The Runs tab claims only what the runs recorded."""

import json
from contextlib import closing

import torsh_widget as tw
from torsh_widget.run.labels import run_id

from .test_picker import publish
from .test_picking import request
from .test_runs_and_metrics_tabs import results_of


def log_once(name, values):
    with tw.Publisher(name) as pub:
        pub.log(values)


def test_logged_learning_rates_are_listed_with_their_peaks(tmp_path):
    paths = [tmp_path / "a.json", tmp_path / "b.json"]
    for path, rate in zip(paths, (0.02, 0.05), strict=True):
        others = dict.fromkeys("abcdef", 1.0)
        log = [{"step": n, "loss": 1.0, "learning_rate": rate * (2 - n), **others} for n in (1, 2)]
        path.write_text(json.dumps({"global_step": 2, "log_history": log}))
    rows, _ = results_of(*paths)
    assert [float(cell.split()[0]) for cell in rows["learning_rate, highest"]] == [0.02, 0.05]


def test_a_learning_rate_has_one_row_in_any_spelling_and_each_group_its_own():
    log_once("a", {"lr": 0.1, "lr-Adam": 0.3})
    log_once("b", {"learning_rate": 0.2})
    rows, _ = results_of("a", "b")
    assert (rows["learning rate, last"], rows["lr-Adam, last"]) == (["0.100", "0.200"], ["0.300", "–"])
    assert "lr, last" not in rows


def test_a_test_loss_is_not_called_a_validation_loss():
    for name in ("val_loss", "test_loss"):
        log_once(name, {"loss": 1.0, name: 2.0})
    rows, note = results_of("val_loss", "test_loss")
    assert (rows["held-out loss, last"], rows.get("validation loss, last")) == (["2.00", "2.00"], None)
    assert note == "The held-out losses are, in order: val_loss, test_loss."
    assert "test loss, last" in results_of("test_loss")[0]


def test_one_metric_that_is_left_out_is_singular():
    log_once("five", dict.fromkeys("abcde", 1.0))
    assert results_of("five")[1] == "Not listed: 1 more metric. Pick it on the Metrics tab to add it."


def test_the_picker_leaves_the_folder_of_a_run_that_is_removed(tmp_path, monkeypatch):
    for folder, name in (
        ("old", "base"),
        ("old", "both"),
        ("new", "base"),
        ("new", "both"),
        ("new", "extra"),
    ):
        publish(name, len(name) + (folder == "new"), dir=tmp_path / folder)
    with closing(tw.Monitor(tmp_path / "old" / "base", tmp_path / "new" / "base")) as monitor:
        offer = {}
        monkeypatch.setattr(monitor, "_tell_bridge", offer.update)
        request(monitor, "remove", run_id(monitor.run._state))
        assert [name for key, name in offer["runs"] if key not in offer["shown"]] == ["extra", "both"]
        monitor._pick("add", "both")  # clicked in the old list, while a cell ran
        assert [run.series("loss").item() for run in monitor._shown.runs] == [5, 4]
