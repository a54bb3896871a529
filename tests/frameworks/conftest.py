from functools import cache

import pytest

from .launching import Launch, is_warm


@pytest.fixture(scope="session")
def scenarios_of(tmp_path_factory):
    """The finished scenarios of an adapter. Its tests have the mark `beside(adapter)`, so they run once."""

    @cache
    def of(adapter):
        return Launch(tmp_path_factory.mktemp(adapter), "scenarios", adapter, warm=is_warm(adapter))

    return of
