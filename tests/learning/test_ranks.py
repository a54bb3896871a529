import json

import pytest

from ..frameworks.launching import TORCHRUN, Launch
from ..versions import skip_if_sharded
from .rank_jobs import NAN_AT
from .small import mistakes, only

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

WRAPPERS = ["ddp", "fsdp"]


class Jobs(Launch):
    def run(self, name):
        skip_if_sharded(name)
        return super().run(name)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    launcher = [word.replace("node=2", "node=4") for word in TORCHRUN]
    launch = Jobs(tmp_path_factory.mktemp("ranks"), "tests.learning.rank_jobs", launcher=launcher)
    assert launch.code == 0, launch.output
    assert "failed and training goes on" not in launch.output
    launch.facts = json.loads((launch.folder / "facts.json").read_text())
    return launch


@pytest.mark.parametrize("name", [*WRAPPERS, "hsdp", "subgroups", "tensor parallel", "two dimensions"])
def test_a_layers_figures_are_those_of_the_whole_layer(jobs, name):
    table = jobs.run(name).layers(steps=(5, 5)).query("rank == 0").set_index("layer")
    assert list(table.index[:3]) == ["stem", "blocks.0.norm", "blocks.0.up"]
    measured = table.loc["blocks.1.up", ["gradient_norm", "weight_norm", "update_ratio"]]
    assert list(measured) == pytest.approx(jobs.facts[name], rel=1e-3)


def test_one_shard_is_not_passed_off_as_the_layer(jobs):
    assert jobs.run("one shard").layers().empty


@pytest.mark.parametrize("name", [*WRAPPERS, "hsdp"])
def test_weights_stay_bit_identical(jobs, name):
    skip_if_sharded(name)
    assert jobs.facts[f"{name} is identical"]


@pytest.mark.parametrize(
    "name",
    [
        *WRAPPERS,
        "hsdp",
        "no shuffle",
        "one batch",
        "own models",
        "tensor parallel",
        "subgroups",
        "two dimensions",
    ],
)
def test_ranks_that_differ_or_share_data_by_design_are_innocent(jobs, name):
    assert mistakes(jobs.run(name)) == []


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_replicas_with_the_same_batches_are_named(jobs, wrapper):
    (finding,) = mistakes(jobs.run(f"{wrapper} no sampler"))
    assert (finding.kind, finding.severity, finding.ranks) == ("same_data", "warning", (0, 1, 2, 3))
    assert (finding.first_step, finding.last_step) == (0, 29)


def test_replicas_that_share_batches_in_pairs_get_a_note(jobs):
    (finding,) = mistakes(jobs.run("local rank"))
    assert (finding.kind, finding.severity) == ("same_data", "info")
    assert "global rank" in finding.message


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_sampler_with_no_set_epoch_is_named_from_the_second_epoch(jobs, wrapper):
    (finding,) = mistakes(jobs.run(f"{wrapper} no set_epoch"))
    assert (finding.kind, finding.ranks, finding.first_step, finding.last_step) == ("same_data", (), 10, 29)
    assert "set_epoch" in finding.message


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_mistake_of_all_ranks_is_one_finding(jobs, wrapper):
    (finding,) = mistakes(jobs.run(f"{wrapper} no zero_grad"))
    assert (finding.kind, finding.ranks) == ("stale_gradients", ())


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("phase", ["forward", "backward", "data"])
def test_a_nan_is_placed_though_its_rank_logs_nothing(jobs, wrapper, phase):
    finding = only(jobs.run(f"{wrapper} nan in {phase}"), "non_finite")
    assert (finding.phase, finding.first_step) == (phase, NAN_AT)
    assert finding.where == (None if phase == "data" else "blocks.1")
    # Every rank has the averaged gradient, so a NaN in the backward shows on all alike.
    assert finding.ranks == (() if phase == "backward" else (1,))
