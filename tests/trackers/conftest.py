import os

import pytest

from torsh_widget.integrations import wandb
from torsh_widget.integrations.trackers.unserved import warner


@pytest.fixture(autouse=True)
def a_fresh_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(warner, "_reported", set())
    yield
    for run in list(wandb._open):
        run.finish()
