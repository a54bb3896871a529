import os
import pickle

import pytest
from filelock import FileLock

from .launching import Launch


@pytest.fixture(scope="session")
def scenarios_of(tmp_path_factory):
    """The finished scenarios of an adapter, which are run once for all of pytest's workers."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def of(adapter):
        folder, done = root / f"scenarios-{adapter}", root / f"scenarios-{adapter}.pickle"
        with FileLock(f"{folder}.lock"):
            if not done.exists():
                folder.mkdir()
                done.write_bytes(pickle.dumps(Launch(folder, "scenarios", adapter)))
        return pickle.loads(done.read_bytes())

    return of
