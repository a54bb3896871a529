import pytest

import torsh_widget as tw
from torsh_widget.dashboard.dashboard import Dashboard

from .test_dashboard import decode, draw


def results_of(*names, **choices):
    dashboard = Dashboard(*(tw.load(name)._state for name in names))
    dashboard.choose(choices)
    results = draw(dashboard)["comparison"]["data"]["results"]
    return {label: cells for label, *cells in results["rows"]}, results["note"]


def test_close_results_read_differently():
    for name, loss, ms in (("a", 2.2951, 47.1), ("b", 2.3012, 47.2), ("c", 2.3049, 47.2)):
        with tw.Publisher(name) as pub:
            pub.log(step=0, loss=loss, batch_time_ms=ms, accuracy=0.9996)
    rows, _ = results_of("a", "b", "c")
    assert rows["loss, last"] == ["2.295", "2.301", "2.305"]
    assert rows["loss, best"] == ["2.295 at step 0", "2.301 at step 0", "2.305 at step 0"]
    assert rows["step time, last"] == ["47.1 ms", "47.2 ms", "47.2 ms"]
    assert rows["accuracy, last"] == ["0.9996"] * 3


def test_a_rate_of_some_ranks_does_not_pass_for_that_of_all():
    for name, ranks in (("all", (0, 1)), ("one", (0,))):
        for rank in ranks:
            with tw.Publisher(name, rank=rank, world_size=2) as pub:
                pub.log(step=0, loss=1.0, batch_time_ms=100.0, throughput_samples_per_sec=320.0)
    assert results_of("all", "one")[0]["samples/s, last"] == ["640", "320 (1 of 2 ranks)"]


def test_the_best_is_given_only_where_the_name_is_clear():
    with tw.Publisher("fruit") as pub:
        for value in (0.2, 0.9, 0.5):
            pub.log({"loss": value, "acc/cherry": value, "cherry": value})
    rows, _ = results_of("fruit")
    assert rows["acc/cherry, best"] == ["0.900 at step 1"]
    assert (rows["cherry, last"], rows.get("cherry, best")) == (["0.500"], None)


def test_losses_of_different_kinds_are_named():
    for name in ("loss", "g_loss"):
        with tw.Publisher(name) as pub:
            pub.log({name: 1.0})
    assert results_of("loss", "g_loss")[1] == "The losses are, in order: loss, g_loss."
    assert "g_loss, last" in results_of("g_loss")[0]


@pytest.mark.parametrize("pattern", ["layer{}/grad", "acc/class_{}", "val/acc_{}", "a{}"])
def test_every_cut_of_303_metrics_keeps_the_important_ones_and_says_so(pattern):
    with tw.Publisher("wide") as pub:
        pub.log({pattern.format(n): 1.0 for n in range(300)} | {"loss": 1.0, "val/acc": 0.5, "lr": 0.1})
    run = tw.load("wide")
    report = Dashboard(run._state).offline_parts()
    catalogue = decode(report["catalogue"])
    assert catalogue["data"]["metrics"][:3] == ["loss", "val/acc", "lr"]
    assert {"metric:loss", "metric:val/acc", "metric:lr"} <= report.keys()
    assert catalogue["note"] == f"100 of {len(run.metrics)} saved"
    rows, note = results_of("wide")
    listed = sum(label.removesuffix(", last") in run.metrics for label in rows)
    assert "val/acc, best" in rows
    assert note.startswith(f"Not listed: {303 - listed} more metrics.")
