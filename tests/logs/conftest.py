import pytest


@pytest.fixture
def save(tmp_path):
    """Writes a log under a name that says nothing of its format."""

    def write(content, name="log.out"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
