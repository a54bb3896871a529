from pathlib import Path
from unittest import mock

from torsh_widget.worker.about import git, info

ROOT = Path(__file__).resolve().parents[1]


def without_git():
    """A patch that keeps git off this checkout. That would be two thirds of a brief job's cost."""
    return mock.patch.object(
        info, "repository_of", lambda folder: None if (root := git.repository_of(folder)) == ROOT else root
    )
