"""Prints pip constraints that hold every requirement at the lower bound that pyproject.toml gives it."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
groups = [project["dependencies"], *project["optional-dependencies"].values()]
bounds = (
    re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement) for group in groups for requirement in group
)
print(*sorted({f"{bound[1]}=={bound[2]}" for bound in bounds if bound}), sep="\n")
