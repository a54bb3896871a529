"""Prints pip constraints that hold every requirement at the lower bound that pyproject.toml gives it."""

import re
from pathlib import Path

bounds = re.findall(
    r'"([\w-]+)(?:\[\w+\])?>=([\d.]+)', (Path(__file__).parents[1] / "pyproject.toml").read_text()
)
print(*sorted({f"{name}=={version}" for name, version in bounds}), sep="\n")
