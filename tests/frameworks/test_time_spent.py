"""The callbacks tell a trainer's validation and checkpoints from its steps."""

import pytest

from .launching import Launch, beside_warm_python
from .planted import CHECKPOINT, TIMES, VALIDATION

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), beside_warm_python]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    launch = Launch(tmp_path_factory.mktemp("time"), "time_jobs", warm=True, KERAS_BACKEND="jax")
    assert launch.code == 0, launch.output[-3000:]
    assert "torsh_widget:" not in launch.output
    return launch


@pytest.mark.parametrize("trainer", ["lightning", "trainer", "keras"])
def test_validation(jobs, trainer):
    seconds = jobs.run(trainer).time_spent
    assert seconds["validation"] >= TIMES * VALIDATION
    assert seconds["training"] > 0 < seconds["other"]
    assert "inference" not in seconds


@pytest.mark.parametrize("trainer", ["lightning", "trainer"])
def test_checkpoints(jobs, trainer):
    run = jobs.run(trainer)
    assert run.time_spent["checkpoints"] >= TIMES * CHECKPOINT
    (finding,) = [finding for finding in run.findings if finding.message.startswith("Saving checkpoints")]
    assert f"({TIMES} times" in finding.message
    assert finding.where is None  # the only line of the user's is the one that starts the trainer
