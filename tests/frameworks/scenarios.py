"""Every conformance scenario of one framework, in one process: `scenarios ADAPTER FOLDER`.

Each run has its scenario's name, and what the tests need besides goes to facts.json.
"""

import json
import os
import pickle
import sys
import threading
import time
import traceback
import warnings
from contextlib import nullcontext, suppress
from dataclasses import asdict
from functools import partial
from importlib import import_module
from pathlib import Path
from unittest import mock

import torsh_widget as tw
from torsh_widget import integrations

from ..checkout import without_git
from ..waiting import wait_until
from .adapters import STEPS, Job
from .launching import progress_of

KEY = "a shared secret"
SETTINGS = {"hub_token": "hf_hunter2", "max_tokens": 7, "pad_token_id": 0}
CRASH_AFTER, PROBE_AFTER, PACE = 7, 9, 0.03


class Scenarios:
    def __init__(self, adapter, folder):
        self.adapter, self.folder = adapter, folder

    def train(self, name, callback=None, **job):
        callback = callback or self.adapter.Callback(name)
        return asdict(self.adapter.train([callback], Job(self.folder / name, **job)))

    def bare(self):
        return asdict(self.adapter.train([], Job(self.folder / "bare")))

    def plain(self):
        return self.train("plain", self.adapter.Callback("plain", config=SETTINGS))

    def accumulated(self):
        return self.train("accumulated", accumulate=2)

    def stop_with(self, name, error):
        """The status, the error and the count of losses that a viewer sees while this process lives on."""

        def stop(steps_done):
            if steps_done == CRASH_AFTER:
                raise error

        try:
            self.train(name, before_step=stop)
        except (type(error), SystemExit):  # Lightning answers an interrupt by exiting
            wait_until(lambda: tw.load(name).status != "running", timeout=20)
        run = tw.load(name)
        return {"status": run.status, "error": run.error, "losses": len(run.series("loss"))}

    def crashed(self):
        """The scenario `resumed` continues this run."""
        return self.stop_with("resumed", ValueError("a bad batch"))

    def interrupted(self):
        return self.stop_with("interrupted", KeyboardInterrupt())

    def resumed(self):
        seen = self.folder / "seen.json"  # Ray calls the hooks in another process

        def probe(steps_done):
            time.sleep(PACE)
            if steps_done == PROBE_AFTER:
                wait_until(lambda: progress_of("resumed").steps_done >= PROBE_AFTER - 1)
                now = progress_of("resumed")
                seen.write_text(json.dumps([now.steps_done, now.total_steps, now.seconds_left]))

        self.train("resumed", resume=True, before_step=probe)
        return json.loads(seen.read_text())

    def extras(self):
        """Each value is the count of steps done. The job crashes, and is resumed."""

        def before(steps_done):
            integrations.log(before=tw.Text(str(steps_done)))
            if steps_done == CRASH_AFTER and not is_resumed:
                raise ValueError("a bad batch")

        def after(steps_done):
            integrations.log({"done": steps_done}, after=tw.Text(str(steps_done)))

        for is_resumed in (False, True):
            with suppress(ValueError):
                self.train("extras", resume=is_resumed, before_step=before, after_step=after)

    def evaluated(self):
        callback = self.adapter.Callback("evaluated")
        self.adapter.evaluate([callback], Job(self.folder / "evaluated"))
        made_a_run = "evaluated" in list(tw.runs()["name"])
        result = self.train("evaluated", callback)
        self.adapter.evaluate([callback], Job(self.folder / "evaluated"))
        return result | {"made_a_run": made_a_run}

    def pickled(self):
        callback, copies = self.adapter.Callback("pickled", key=KEY, node_id="sent", tags=iter(["copy"])), []

        def copy(steps_done):
            if steps_done == STEPS - 1:
                copies.append(pickle.loads(pickle.dumps(callback)))

        self.train("pickled", callback, before_step=copy)
        return self.train("pickled", copies[0]) | {"repr": repr(callback)}

    def twice(self):
        callback = self.adapter.Callback(dir=self.folder / "unnamed")
        return [self.train("twice", callback) for _ in range(2)]

    def disabled(self):
        threads = set()

        def ours():
            return [t.name for t in threading.enumerate() if t.name.startswith("torsh_widget")]

        wait_until(lambda: not ours())  # the last scenario's waiter lingers for a second
        with mock.patch.dict(os.environ, TORSH_WIDGET_DISABLED="1"):
            result = self.train("disabled", before_step=lambda _: threads.update(ours()))
        return result | {"threads": sorted(threads)}

    def faulty(self):
        with mock.patch.object(tw.Publisher, "log", side_effect=RuntimeError("a fault of ours")):
            return self.train("faulty")

    def bad_options(self):
        errors = []
        for options in (
            {"total_step": 3},
            {"total_steps": 1.5},
            {"bind": "tcp://localhost:port"},
            {"config": 3},
        ):
            try:
                self.adapter.Callback("bad", **options)
            except (TypeError, ValueError) as error:
                errors.append(str(error))
        return errors


NAMES = (
    "bare plain accumulated crashed interrupted resumed extras evaluated pickled twice disabled faulty "
    "bad_options"
)


def record(scenarios, folder, left_out=None):
    """Run each scenario, and store its result and our warnings. One that raises spoils no other."""
    facts = {name: {"left_out": why} for name, why in (left_out or {}).items()}
    for name, scenario in scenarios.items():
        if name in facts:
            continue
        git = nullcontext() if name == "plain" else without_git()
        with git, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", tw.TorshWidgetWarning)
            try:
                facts[name] = {"result": scenario()}
            except Exception:
                facts[name] = {"raised": traceback.format_exc()}
        facts[name]["warnings"] = [str(w.message) for w in caught if w.category is tw.TorshWidgetWarning]
    (folder / "facts.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    adapter, folder = import_module(f"{__package__}.adapters.{sys.argv[1]}"), Path(sys.argv[2])
    common = Scenarios(adapter, folder)
    first, last = (
        {name: partial(run, folder / name) for name, run in getattr(adapter, own, {}).items()}
        for own in ("FIRST_SCENARIOS", "SCENARIOS")
    )
    scenarios = first | {name: getattr(common, name) for name in NAMES.split()} | last
    with getattr(adapter, "running", nullcontext)():
        record(scenarios, folder, getattr(adapter, "LEFT_OUT", None))
