"""`wandb.Artifact`. It keeps nothing, but a script can fill it as usual."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ..trackers.unserved import Unserved, warn_unserved


class Artifact(Unserved):
    def __init__(
        self,
        name: str = "",
        type: str = "",
        description: str | None = None,
        metadata: dict[str, Any] | None = None,
        *more: Any,
        **options: Any,
    ) -> None:
        super().__init__("wandb.Artifact", is_result=True)
        warn_unserved("wandb.Artifact()", "its files are not kept. Save what you need in another place")
        self.name, self.type, self.description, self.metadata = name, type, description, dict(metadata or {})

    @contextmanager
    def new_file(
        self, name: str, mode: str = "x", encoding: str | None = None, policy: str = "mutable"
    ) -> Iterator[IO[Any]]:
        """A real file, since `torch.save` and the like take nothing else."""
        with (
            tempfile.TemporaryDirectory() as folder,
            open(Path(folder, Path(name).name), mode, encoding=encoding) as file,
        ):
            yield file
