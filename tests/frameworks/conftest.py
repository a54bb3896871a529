from functools import cache

import pytest

from .launching import Launch


@pytest.fixture(scope="session")
def scenarios_of(tmp_path_factory):
    """The finished scenarios of an adapter, which are run once."""
    return cache(lambda adapter: Launch(tmp_path_factory.mktemp(adapter), "scenarios", adapter))
