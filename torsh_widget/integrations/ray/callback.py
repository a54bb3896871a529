"""The callback. Ray copies it from the driver to its controller, and from there to each worker.

The controller runs on the driver's host, so a relay there brings every rank into the driver's folder.
"""

from typing import Any

import ray
from ray.train.v2._internal.execution.callback import ControllerCallback, WorkerCallback, WorkerGroupCallback

from ...protocol import folders
from ...relay import Relay
from ...transport.addresses import stated_relay
from ...transport.keys import stated_secret, user_secret
from ...worker.interface import driver_info, is_disabled, publisher_options as checked_options
from ..recorder import Recorder, harmless
from .checkpoints import Checkpoints
from .rank import RayWorker, keep_media_from_ray


class TorshCallback(ControllerCallback, WorkerGroupCallback, WorkerCallback):
    """Publishes each rank of a Ray Train run. The options are those of `Publisher`."""

    def __init__(self, name: str | None = None, **publisher_options: Any) -> None:
        self._recorder = Recorder(name, publisher_options)
        # Ray's processes do not have the driver's environment.
        self._is_disabled = is_disabled()
        options = self._recorder.options
        self._root = folders.checked_root(options.get("dir"))
        if "dir" in options:
            options["dir"] = self._root  # workers have another working directory
        if not self._is_disabled:
            options["key"] = stated_secret(options.get("key")) or user_secret()
            is_wanted = checked_options(name, {"info": options.get("info")}).info
            options["info"] = is_wanted and driver_info(options["key"])
        options["relay"] = stated_relay(options.get("relay"))
        self._checkpoints = Checkpoints()
        self._relay: Relay | None = None
        self._rank: RayWorker | None = None

    @harmless
    def after_controller_start(self, train_run_context: Any) -> None:
        if self._is_disabled:
            return
        recorder = self._recorder
        name = recorder.name = recorder.name or train_run_context.run_config.name
        self._checkpoints.keep_in(folders.run_folder(self._root, name))
        if recorder.options["relay"] is None:
            host = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
            bind = f"tcp://[{host}]" if ":" in host else f"tcp://{host}"
            self._relay = Relay(bind, self._root, recorder.options["key"])
            self._relay.start()
            recorder.options["relay"] = self._relay.address

    @harmless
    def after_worker_group_poll_status(self, worker_group_status: Any) -> None:
        for status in worker_group_status.worker_statuses.values():
            self._checkpoints.note(status.training_report)

    async def before_controller_shutdown(self) -> None:
        self._close_relay()

    @harmless
    def _close_relay(self) -> None:
        if self._relay is not None:
            self._relay.close()
            self._relay = None

    @harmless
    def after_init_train_context(self) -> None:
        keep_media_from_ray()
        if not self._is_disabled:
            self._rank = RayWorker(self._recorder, self._checkpoints)

    @harmless
    def before_worker_shutdown(self) -> None:
        if self._rank is not None:
            self._rank.stop()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_relay": None, "_rank": None}

    def __repr__(self) -> str:
        return self._recorder.describe(self)
