"""Real jobs of two ranks. One launch runs all those of `ranks.py`."""

import json
import os
import socket
import subprocess
import sys
from typing import NamedTuple

import pytest

import torsh_widget as tw

from ..versions import skip_if_sharded
from . import ranks
from .devices import needs_cuda
from .ranks import DELAY, STEPS

DELAY_MS = DELAY * 1000
LOOPBACK = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


class Launch(NamedTuple):
    folder: str
    results: list[dict]

    def table(self, name, rank):
        skip_if_sharded(name)
        return tw.load(name, dir=self.folder).history(ranks=[rank]).set_index("step")

    def usual(self, name, rank):
        """Medians after the warm-up, which a busy machine does not move."""
        steps = self.table(name, rank).loc[2:]
        steps["own"] = steps.batch_time_ms - steps.communication_time_ms
        return steps.median(numeric_only=True)


@pytest.fixture(
    scope="module",
    params=[("cpu", "gloo"), pytest.param(("cuda", "nccl"), marks=needs_cuda)],
    ids="-".join,
)
def launch(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    settings = {"TORSH_WIDGET_DIR": str(folder), "TORSH_WIDGET_KEY": "test", "OMP_NUM_THREADS": "1"}
    settings |= {"GLOO_SOCKET_IFNAME": LOOPBACK, "NCCL_SOCKET_IFNAME": LOOPBACK, "NCCL_IB_DISABLE": "1"}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TORSH_WIDGET_")}
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "-m", ranks.__name__]
    command += [folder, *request.param]
    with subprocess.Popen(
        command, cwd=request.config.rootpath, env=inherited | settings, stderr=subprocess.PIPE, text=True
    ) as job:
        try:
            _, errors = job.communicate()
        finally:
            job.terminate()  # torchrun passes it on to its ranks
    assert job.returncode == 0, errors
    assert "torsh_widget:" not in errors
    return Launch(folder, [json.loads((folder / f"rank{rank}.json").read_text()) for rank in (0, 1)])


@pytest.mark.parametrize("variant", ranks.VARIANTS)
def test_weights_are_bit_identical_and_every_step_is_whole(launch, variant):
    for rank in (0, 1):
        assert launch.results[rank]["identical"][variant]
        table = launch.table(variant, rank)
        assert table.index.tolist() == list(range(STEPS))
        assert table.samples.tolist() == [8 if "accumulate" in variant else 4] * STEPS
        assert (table[[f"{place}_time_ms" for place in ranks.PLACES]] >= 0).all(axis=None)
        parts = table.data_time_ms + table.computation_time_ms + table.communication_time_ms
        assert parts.tolist() == pytest.approx(table.batch_time_ms.tolist())


def assert_rank_1_is_slow(launch, name, place):
    fast, slow = launch.usual(name, 0), launch.usual(name, 1)
    assert slow[f"{place}_time_ms"] > 0.7 * DELAY_MS  # on a GPU, queued work hides some
    assert fast.own < DELAY_MS / 2 < fast.communication_time_ms
    assert slow.communication_time_ms < fast.communication_time_ms


@pytest.mark.parametrize("place", ranks.PLACES)
@pytest.mark.parametrize("layout", ranks.LAYOUTS)
def test_one_ranks_work_is_the_others_wait(launch, layout, place):
    assert_rank_1_is_slow(launch, f"{layout}-{place}", place)


@pytest.mark.parametrize("variant", ranks.SLOW_LOADER_VARIANTS)
def test_waits_are_seen_however_gradients_are_averaged(launch, variant):
    assert_rank_1_is_slow(launch, f"{variant}-data", "data")


@pytest.mark.parametrize("collective", ranks.COLLECTIVES)
def test_the_users_collectives_are_waits(launch, collective):
    assert_rank_1_is_slow(launch, f"{collective}-optimizer", "optimizer")


def test_validation_on_one_rank_is_nobodys_own_time(launch):
    fast, validating = launch.usual("validation", 0), launch.usual("validation", 1)
    assert max(fast.own, validating.own) < DELAY_MS / 2 < fast.communication_time_ms
    assert validating.samples == 4


@pytest.mark.parametrize(
    "variant", ["bucket_view", "unused", "accumulate", "compile", "checkpoint", "by_hand", "inner"]
)
def test_norms_match_a_reference(launch, variant):
    for rank in (0, 1):
        expected = launch.results[rank]["norms"]["2" if variant == "accumulate" else "1"]
        table = launch.table(variant, rank)
        for when in ("before", "after"):
            got = table[f"gradient_norm_{when}"].dropna().to_dict()
            assert got == pytest.approx({step: expected[when][step] for step in (0, 2, 4)}, rel=1e-4)


@pytest.mark.parametrize(("variant", "micro_batches"), [("fsdp", "1"), ("fsdp_accumulate", "2")])
def test_norms_of_shards_make_up_the_whole(launch, variant, micro_batches):
    tables = [launch.table(variant, rank).loc[[0, 2, 4]] for rank in (0, 1)]
    expected = [results["norms"][micro_batches] for results in launch.results]
    for table, norms in zip(tables, expected, strict=True):
        assert table.gradient_norm_before.tolist() == pytest.approx(norms["before"][::2], rel=1e-4)
    whole = sum(table.gradient_norm_shard**2 for table in tables) ** 0.5
    assert whole.tolist() == pytest.approx(expected[0]["after"][::2], rel=1e-4)


@pytest.mark.parametrize("name", ranks.BLOCKED)
def test_heartbeats_tell_the_stuck_rank_from_the_one_that_waits(launch, name):
    assert [results[f"blocked-{name}"] for results in launch.results] == ["wait", ranks.BLOCKED[name][1]]


def gradient_findings(launch, name):
    return {one.kind for one in tw.load(name, dir=launch.folder).findings} & {"desync", "gradient_outlier"}


def test_only_replicas_have_their_gradients_compared(launch):
    assert gradient_findings(launch, "own_models") == set()
    assert gradient_findings(launch, "forgot_ddp") == {"desync", "gradient_outlier"}


@pytest.mark.parametrize("schedule", ["gpipe", "1f1b"])
def test_a_pipeline_is_healthy_and_counts_each_sample_once(launch, schedule):
    if schedule not in set(tw.runs(launch.folder)["name"]):
        pytest.skip("pipelines are run on the CPU only")
    assert gradient_findings(launch, schedule) == set()
    assert launch.table(schedule, 0).samples.tolist() == [8] * STEPS
    assert launch.table(schedule, 1).gradient_norm_before.count() == STEPS
    assert tw.load(schedule, dir=launch.folder).progress.samples_processed == 8 * STEPS


def test_without_a_private_name_it_warns_and_measures_less(launch):
    (warning,) = launch.results[0]["warnings"]
    assert "cannot be seen" in warning
    assert "_broadcast_coalesced" in warning
    table = launch.table("renamed", 0)
    assert "communication_time_ms" not in table
    assert table.forward_time_ms.count() == STEPS
