"""Every line of public_api.txt is a promise. Add lines; change one only so that old calls still work."""

import argparse
import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
import traitlets

import torsh_widget as tw
from torsh_widget.cli.arguments import parser

PINNED = Path(__file__).with_name("public_api.txt").read_text(encoding="utf-8").splitlines()
INTEGRATIONS = ["accelerate", "huggingface", "keras", "lightning", "ray", "tensorboard", "wandb"]


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def members(cls):
    """Those that this package defines, leaving out what a base class from elsewhere brings."""
    for ours in (base for base in cls.__mro__ if base.__module__.startswith("torsh_widget")):
        for name, member in vars(ours).items():
            if not name.startswith("_"):
                is_method = inspect.isroutine(member)
                default = f" = {member.default()!r}" if isinstance(member, traitlets.TraitType) else ""
                yield name + (signature(getattr(cls, name)) if is_method else default)


def exports():
    for name in tw.__all__:
        value = getattr(tw, name)
        if inspect.isclass(value) and issubclass(value, BaseException):
            yield f"tw.{name} is a {' and a '.join(base.__name__ for base in value.__bases__)}"
            continue
        yield f"tw.{name}" + ("" if value is tw.Run else signature(value))
        if inspect.isclass(value):
            fields = (
                [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
            )
            yield from (f"tw.{name}.{member}" for member in members(value) if member not in fields)
    handle = inspect.signature(tw.watch).return_annotation
    yield from (f"tw.watch(...).{member}" for member in members(handle))


def commands():
    (choice,) = (action for action in parser()._actions if isinstance(action, argparse._SubParsersAction))
    for name, command in choice.choices.items():
        yield " ".join(command.format_usage().replace("usage:", "").split())
        for action in command._actions:
            if action.option_strings and action.dest != "help":
                yield f"torsh-widget {name} {' or '.join(action.option_strings)} = {action.default!r}"


def variables():
    sources = (path.read_text(encoding="utf-8") for path in Path(tw.__file__).parent.rglob("*.py"))
    return {f"${name}" for source in sources for name in re.findall(r'"(TORSH_WIDGET_[A-Z_]+)"', source)}


def integrations():
    package = import_module("torsh_widget.integrations")
    yield from (f"integrations.{name}{signature(getattr(package, name))}" for name in package.__all__)
    for name in INTEGRATIONS:
        module = import_module(f"torsh_widget.integrations.{name}")
        for public in module.__all__:
            value = getattr(module, public)
            called = value.__init__ if inspect.isclass(value) else value
            yield f"integrations.{name}.{public}{signature(called)}"


@pytest.mark.parametrize(
    ("prefix", "found"),
    [
        ("tw.", exports),
        ("torsh-widget ", commands),
        ("$", variables),
        pytest.param("integrations.", integrations, marks=pytest.mark.slow),
    ],
)
def test_the_public_api_is_as_pinned(prefix, found, monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    assert sorted(set(found())) == sorted(line for line in PINNED if line.startswith(prefix))
