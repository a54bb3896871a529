"""The settings that Lightning's loggers write to hparams.yaml, beside their metrics.csv or their events."""

import base64
import re
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import yaml

from ...worker.values.config import read_config

_LARGEST = 1 << 20
_SEQUENCES = ("tuple", "list")


class _DataLoader(yaml.SafeLoader):
    """Imports and calls nothing that a file names."""


def _describe(loader: _DataLoader, tag: str, node: yaml.Node) -> Any:
    """The plain data that stands under an unknown tag, or else the name of its class."""
    kind = tag.rpartition(":")[2].removeprefix("python/")
    if isinstance(node, yaml.ScalarNode):
        return node.value or kind
    if isinstance(node, yaml.SequenceNode):
        if kind.startswith("numpy."):
            return _numpy_number(node) if kind.endswith(".scalar") else f"<{kind}>"
        items = loader.construct_sequence(node, deep=True)
        if kind.startswith("pathlib."):
            return str(PurePosixPath(*map(str, items)))
        return items if kind in _SEQUENCES else {kind: items}
    assert isinstance(node, yaml.MappingNode)
    members = loader.construct_mapping(node, deep=True)
    if isinstance(members.get("dictitems"), dict):
        return members["dictitems"]
    public = {name: value for name, value in members.items() if not str(name).startswith("_")}
    return public if kind.endswith("Namespace") else {"class": kind, **public}


def _numpy_number(node: yaml.SequenceNode) -> Any:
    """A sweep's values often come from NumPy, which writes a type such as `f8` and the bytes."""
    dtype, data = node.value
    fields = {name.value: value for name, value in dtype.value}
    code, order = fields["args"].value[0].value, fields["state"].value[1].value
    if not re.fullmatch(r"[biuf][1248]", code):
        return "<numpy scalar>"
    return np.frombuffer(base64.b64decode(data.value), order + code).item()


def _tolerantly(loader: _DataLoader, tag: str, node: yaml.Node) -> Any:
    try:
        return _describe(loader, tag, node)
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError):  # as when it holds itself
        return f"<{tag.rpartition(':')[2]}>"


_DataLoader.add_multi_constructor("", _tolerantly)
# PyYAML takes 1e-3 for text, but OmegaConf, which Lightning writes with if it can, means a number.
_DataLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def settings_file(log: Path) -> Path | None:
    """`log` is a file, or a folder of events."""
    is_folder = log.is_dir()
    path = (log if is_folder else log.parent) / "hparams.yaml"
    return path if (is_folder or log.name == "metrics.csv") and path.is_file() else None


def read_settings(path: Path) -> tuple[dict[str, Any], str]:
    """The settings without secrets, as a Publisher's are, or else none and a sentence that says why."""
    try:
        if path.stat().st_size > _LARGEST:
            raise ValueError("it is larger than 1 MiB")
        settings = yaml.load(path.read_bytes(), _DataLoader)
        if not isinstance(settings, dict | None):
            raise ValueError("it has no names with values")
        return read_config(settings).settings, ""
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"line {mark.line + 1} is not valid YAML" if mark else str(error).partition("\n")[0]
        return {}, f"The settings in {path} cannot be read: {cause}."
