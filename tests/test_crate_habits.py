"""What the Rust crates really put in their records, by every route."""

import json
import math

import numpy as np
import pytest

import torsh_widget as tw
from torsh_widget.run.record_notices import alerts

from .jsonstream.publishers import RUST, heard, rust, values

EXPORT = json.loads((RUST / "monitoring_export.json").read_text())
PER_TENSOR = json.loads((RUST / "distributed_stats_per_tensor.json").read_text())


@pytest.fixture
def through(tmp_path):
    def run_of(route, records, kind=None):
        if route == "socket":
            return heard(*records)
        if route == "file":
            (tmp_path / "log").write_text("".join(f"{json.dumps(record)}\n" for record in records))
            return tw.load(tmp_path / "log")
        with tw.Publisher("job") as pub:
            for record in records:
                pub.publish(kind.from_json(json.dumps(record)))
        return tw.load("job")

    return run_of


def own_monitor(batch, loss):
    """A `TrainingMetrics` as ToRSh's monitor fills it in, in float32."""
    loss = np.float32(loss)
    throughput = np.float32(1000) / (loss + np.float32(0.1))
    time = max(int(32_000 / throughput), 0) if np.isfinite(loss) else 0
    floats = {
        "loss": loss,
        "gradient_norm": loss * np.float32(0.1) + 0.5,
        "throughput_samples_per_sec": throughput,
    }
    return {
        **{name: float(str(value)) if np.isfinite(value) else None for name, value in floats.items()},
        "epoch": 0,
        "batch": batch,
        "learning_rate": 0.1,
        "timestamp_ms": 1_790_000_000_000 + 50 * batch,
        "batch_time_ms": time,
        "batch_memory_mb": 2000 + time // 10,
    }


def node(rank, training):
    return rust("node_metrics")[rank] | {"training_metrics": training}


@pytest.mark.parametrize("route", ["socket", "file"])
@pytest.mark.parametrize("earlier", [[], [EXPORT | {"metrics_history": EXPORT["metrics_history"][:4]}]])
def test_an_export_is_its_history_and_its_alerts(through, route, earlier):
    run = through(route, [*earlier, EXPORT])
    assert values(run, "accuracy") == dict(enumerate([0.5, 0.55, 0.6, 0.65, 0.7, 0.75]))
    assert values(run, "throughput_samples_per_sec") == dict.fromkeys(range(6), 640)
    assert set(run.history(superseded=True)["attempt"]) == {0}
    assert not [name for name in run.metrics if "value" in name or "export" in name]
    assert repr(run).count("Alert (Critical): GPU memory is nearly full") == 1
    assert [alert.step for alert in alerts(run._state.history)] == [3 if earlier else 5]


def test_an_indented_export_and_an_alert_by_itself(tmp_path, through):
    (tmp_path / "export").write_text(json.dumps(EXPORT, indent=2))
    assert len(tw.load(tmp_path / "export").series("loss")) == 6
    for route in ("socket", "file"):
        run = through(route, [rust("node_metrics")[1], *EXPORT["active_alerts"]])
        assert set(run.history()["rank"]) == {1}
        assert "threshold_value" not in run.metrics
        assert "GPU memory is nearly full" in repr(run)


@pytest.mark.parametrize("route", ["publish", "socket", "file"])
def test_sklears_adds_a_norm_for_each_tensor(through, route):
    earlier = {name: entries[: len(entries) // 5] for name, entries in PER_TENSOR.items()}
    run = through(route, [earlier, PER_TENSOR], tw.DistributedStats)
    assert values(run, "gradient_norm_before") == dict.fromkeys(range(5), math.hypot(0.1, 0.2, 0.3, 0.4))
    assert list(values(run, "memory_usage_mb").values()) == PER_TENSOR["memory_usage_mb"]
    assert (len(run.history()), run.stats.memory_usage_mb) == (5, [104])


@pytest.mark.parametrize("route", ["publish", "socket", "file"])
def test_norms_that_fit_no_steps_are_left_out_and_told(through, route):
    run = through(route, [PER_TENSOR | {"gradient_norms_before": [0.1] * 18}], tw.DistributedStats)
    assert len(run.history()) == 5
    assert "gradient_norms_before has an entry for each tensor" in repr(run)


@pytest.mark.parametrize("route", ["publish", "socket", "file"])
def test_figures_that_come_from_the_loss_fill_no_role(through, route):
    records = [own_monitor(batch, loss) for batch, loss in enumerate([2.3, 0.9, 0, -0.5, 1e4, math.nan])]
    run = through(route, records, tw.TrainingMetrics)
    assert not {"gradient_norm", "throughput_samples_per_sec", "batch_memory_mb"} & set(run.metrics)
    assert ("batch_time_ms" in run.metrics) == (route == "publish")  # a Publisher times its steps itself
    assert values(run, "derived/throughput_samples_per_sec")[1] == 1000
    assert all(math.isnan(node.processing_rate) for node in run.progress.node_statistics.values())
    assert "from the loss" in repr(run)


@pytest.mark.parametrize("route", ["socket", "file"])
def test_only_a_worker_that_measures_can_be_found_slow(through, route):
    records = [own_monitor(batch, 1 + batch / 50 if batch > 300 else 1) for batch in range(600)]
    assert {finding.kind for finding in through(route, [node(0, r) for r in records]).findings} == {
        "divergence"
    }
    measured = [record | {"loss": 1.9} for record in records]
    assert "slowdown" in [finding.kind for finding in through(route, [node(0, r) for r in measured]).findings]


def test_simulated_system_figures_are_no_sign_of_health():
    degraded = {"health_status": {"Degraded": {"reason": "above warning thresholds"}}}
    run = heard(node(0, own_monitor(0, 2.3)) | degraded)
    assert "Degraded" not in repr(run)
    assert "system/cpu_utilization" not in run.metrics
    assert values(run, "simulated/system/cpu_utilization") == {0: 45.5}
    assert "Degraded" in repr(heard(rust("node_metrics")[0] | degraded))
