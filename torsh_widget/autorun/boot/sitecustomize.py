"""Runs first in every Python under `torsh-widget run`, and waits for a framework to be imported.

That may be any Python 3, with or without the package. So this imports only what Python already has.
"""

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LEDGER = "_TORSH_RUN_LEDGER"  # a folder, which exists once any process of the launch has trained
ROOT = "_TORSH_RUN_PID"  # of the command itself
NESTED = "_TORSH_RUN_NESTED"  # set by the outermost Python, which speaks for those that it starts

FOLDER = os.path.dirname(os.path.abspath(__file__))
FRAMEWORKS = ("torch", "keras.src.callbacks.callback_list", "tensorboardX.writer", "wandb")
_AWAITED = (
    *FRAMEWORKS,
    "lightning.pytorch.trainer.connectors.callback_connector",
    "pytorch_lightning.trainer.connectors.callback_connector",
    "transformers.trainer_callback",
    "torch.utils.tensorboard.writer",
    "torsh_widget.worker.session",
)


def say(message: str) -> None:
    # A progress bar leaves its line open.
    has_bar = bool(getattr(getattr(sys.modules.get("tqdm.std"), "tqdm", None), "_instances", None))
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.write(2, ("\n" * has_bar + "torsh-widget: " + message + "\n").encode(errors="backslashreplace"))
    except OSError:
        pass


class _Loader:
    """Stands in for a module's loader until the module is run."""

    def __init__(self, loader: "Any", then: "Any") -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.__dict__.get("_loader"), name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._then(module)


class _ImportWatch:
    is_torsh_widgets = True

    def __init__(self) -> None:
        self._process, self._ledger = os.getpid(), os.environ[LEDGER]
        self._is_root = os.environ.get(ROOT) == str(self._process)
        self._has_failed = self._is_finding = False
        if self._is_root or NESTED not in os.environ:
            os.environ[NESTED] = "1"
            atexit.register(self._conclude)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _AWAITED or self._has_failed or self._is_finding:
            return None
        self._is_finding = True  # another finder may ask all the others too, and Python has locked them
        try:
            found = (one.find_spec(name, path, target) for one in sys.meta_path if hasattr(one, "find_spec"))
            spec = next(filter(None, found), None)
        finally:
            self._is_finding = False
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self._follow)  # type: ignore[assignment]
        return spec

    def _follow(self, module: "Any") -> None:
        try:
            from torsh_widget.autorun import imports

            imports.follow(module)
        except Exception as error:
            self._has_failed = True
            advice = " cannot load torsh_widget, so its training is not recorded. Install it there: "
            say(sys.executable + advice + repr(error))

    def _conclude(self) -> None:
        if os.getpid() != self._process:
            return
        if not os.path.isdir(self._ledger):
            script = "this command" if self._is_root else repr("".join(getattr(sys, "argv", [])[:1]))
            if not self._has_failed and (self._is_root or any(name in sys.modules for name in FRAMEWORKS)):
                say(
                    "no run was made, since no optimizer step, fit or logged loss was seen in " + script + "."
                )
        elif self._is_root:
            try:
                for name in os.listdir(self._ledger):
                    os.unlink(os.path.join(self._ledger, name))
                os.rmdir(self._ledger)
            except OSError:
                pass


def _run_the_users_own() -> None:
    """Python then finds that one under this name, and reports its errors as it always does."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != FOLDER]
    del sys.modules[__name__]
    __import__(__name__)  # if there is none, Python passes over the ImportError, which has this name


if os.environ.get(LEDGER) and not any(hasattr(finder, "is_torsh_widgets") for finder in sys.meta_path):
    sys.meta_path.insert(0, _ImportWatch())
if __name__ == "sitecustomize":
    _run_the_users_own()
