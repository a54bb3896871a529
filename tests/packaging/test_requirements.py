import ast
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomlkit.loads((ROOT / "pyproject.toml").read_text()).unwrap()["project"]


def imported_at_the_top(path):
    for node in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info < (3, 11), reason="it cannot tell every module's distribution")
def test_the_core_imports_only_what_it_requires():
    required = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]}
    package = ROOT / "torsh_widget"
    optional = package / "integrations", package / "autorun" / "pytorch"  # loaded after the user's framework
    core = [path for path in package.rglob("*.py") if not any(map(path.is_relative_to, optional))]
    modules = {module for path in core for module in imported_at_the_top(path)} - sys.stdlib_module_names
    providers = packages_distributions()
    assert {canonicalize_name(providers[module][0]) for module in modules} <= required


def test_every_requirement_for_users_has_a_lower_bound():
    extras = PROJECT["optional-dependencies"]
    lines = PROJECT["dependencies"] + [
        line for name in extras.keys() - {"test", "dev"} for line in extras[name]
    ]
    assert [line for line in lines if ">=" not in line] == []
