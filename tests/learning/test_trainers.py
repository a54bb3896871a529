import pytest

from ..frameworks.launching import Launch, beside_warm_python
from ..frameworks.planted import NAN_AT
from .small import mistakes, only

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), beside_warm_python]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    launch = Launch(tmp_path_factory.mktemp("trainers"), "tests.learning.trainer_jobs", warm=True)
    assert launch.code == 0, launch.output[-3000:]
    assert "torsh_widget:" not in launch.output
    return launch


@pytest.mark.parametrize(("trainer", "first"), [("lightning", "net.stem"), ("trainer", "model.embed_tokens")])
def test_a_sound_fit_has_layers_and_no_mistake(jobs, trainer, first):
    run = jobs.run(f"{trainer} None")
    table = run.layers()
    assert mistakes(run) == []
    assert table.layer[0] == first
    assert (table.query("step > 1")[["gradient_norm", "weight_norm", "update_ratio"]] > 0).all(axis=None)


@pytest.mark.parametrize(
    ("trainer", "kind", "where"),
    [
        ("lightning", "stale_gradients", None),
        ("lightning", "eval_mode", "net.blocks.0.drop"),
        ("lightning", "untrained_parameters", "net.stem"),
        ("trainer", "untrained_parameters", "model.embed_tokens"),
    ],
)
def test_a_planted_mistake_is_named(jobs, trainer, kind, where):
    (finding,) = mistakes(jobs.run(f"{trainer} {kind}"))
    assert (finding.kind, finding.where, finding.severity) == (kind, where, "warning")


@pytest.mark.parametrize(
    ("trainer", "where"), [("lightning", "net.blocks.1"), ("trainer", "model.layers.0.mlp.up_proj")]
)
def test_a_nan_is_traced_to_its_module(jobs, trainer, where):
    finding = only(jobs.run(f"{trainer} non_finite"), "non_finite")
    assert (finding.where, finding.first_step) == (where, NAN_AT)
