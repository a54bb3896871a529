import pytest

from torsh_widget.cli import main


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        try:
            code = main(arguments)
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run
