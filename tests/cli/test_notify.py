"""`notify`, against services of our own on loopback."""

import logging
import math
import os
import re
import shutil
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest

import torsh_widget as tw
from torsh_widget.cli.notify import delivery, run_watch
from torsh_widget.protocol.content import Goodbye, Heartbeat

from ..relays import serving_relay
from ..streams import Script
from .services import SECRETS, serving
from .test_live import started

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def directly_and_quickly(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(delivery, "_FIRST_WAIT", 0.01)
    monkeypatch.setattr(run_watch, "_SETTLING", 0.1)


@pytest.fixture
def service():
    with serving() as service:
        yield service


@pytest.fixture
def once(cli, service, tmp_path):
    """Runs the command once, and gives the titles that it sent."""

    def run(*arguments, code=0):
        before = len(service.taken)
        result, *output = cli("notify", *arguments, "--to", service.url, "--once")
        assert result == code, output
        run.output = "".join(output)
        assert_no_secret(run.output, tmp_path)
        return service.titles[before:]

    return run


def assert_no_secret(output, folder):
    files = [path for path in (folder / "data").rglob("*") if path.is_file()]
    for text in (output, *map(str, files), *(path.read_text("latin1") for path in files)):
        assert not any(secret in text for secret in SECRETS), text


def job(name, losses=(0.5,), error=None, **options):
    with suppress(ValueError), tw.Publisher(name, **options) as pub:
        for loss in losses:
            pub.log(loss=loss)
        if error:
            raise ValueError(error)


@contextmanager
def notifying(*arguments):
    with started("notify", *arguments) as process:
        assert process.stdout.readline().startswith("Telling"), process.stderr.read()
        yield process


@slow
def test_history_is_not_sent_and_what_happens_between_starts_is_sent_once(once, service, cli, runs_dir):
    job("sweep/old", [math.nan], "long ago")
    job("sweep/moved")
    Script(name="sweep/killed").rows([0], loss=1).write(runs_dir / "sweep%2Fkilled")
    assert once("sweep/*") == []

    job("sweep/short")
    job("other", error="not asked for")
    job("sweep/old", [1, 1, math.nan], "a bad batch", start_step=1)
    job("sweep/old", [1, 1, 1], start_step=2)  # which supersedes the NaN
    assert cli("rename", "sweep/moved", "sweep/renamed")[0] == 0
    Script(name="sweep/copied", started=9).goodbye("years ago").write(runs_dir / "sweep%2Fcopied")
    tw.compare()  # the rows now come from the cache
    expected = ["sweep/old (attempt 1) failed", "sweep/old (attempt 2) finished", "sweep/short finished"]
    assert once("sweep/*") == expected
    assert [message["type"] for message in service.taken] == ["failure", "success", "success"]
    failure = service.taken[0]["message"]
    assert (failure.count("ValueError: a bad batch"), "NaN" in failure, "long ago" in failure) == (
        1,
        True,
        False,
    )
    assert "loss 0.500" in service.taken[2]["message"]
    assert once("sweep/*") == []

    shutil.rmtree(runs_dir / "sweep%2Fshort")
    job("sweep/short")
    assert once("sweep/*") == ["sweep/short finished"]


@slow
def test_a_finding_is_not_sent_again_as_it_grows_and_the_ending_has_it_all_the_same(once, service):
    with tw.Publisher("job") as pub:
        for expected in (["job: non finite"], []):
            for loss in (1, math.nan, math.nan):
                pub.log(loss=loss)
            pub.flush()
            assert once() == expected
    assert once() == ["job finished"]
    ending = service.taken[-1]
    assert (ending["type"], "became NaN at step 1" in ending["message"]) == ("failure", True)


@slow
def test_a_nan_now_and_then_is_sent_once_and_one_that_stays_again(once, service):
    blip, sent = [1] * 15 + [math.nan] + [1] * 15, ["job: non finite"]
    with tw.Publisher("job") as pub:
        for losses, expected in ((blip, sent), (blip * 3, []), ([math.nan] * 12, sent)):
            for loss in losses:
                pub.log(loss=loss)
            pub.flush()
            assert once() == expected
    assert once() == ["job finished"]
    _, lasting, more, *_ = service.taken[-1]["message"].splitlines()
    assert ("at step 124 (12 such steps" in lasting, more) == (True, "And 4 more findings.")


def stepping(script, steps):
    return script.rows(steps, batch_time_ms=50).pulse(step=steps[-1])


def standing(script, step, seconds):
    for idle in range(1, seconds + 1):
        script.pulse(step=step, idle=idle + 0.2, stack=["train.py:9 in save"] * (idle > 1))
    return script


@slow
def test_a_hang_is_told_with_its_end_and_a_pause_that_has_proved_usual_is_not(once, service, runs_dir):
    once()
    script, folder = Script(), runs_dir / "job"
    standing(stepping(script, range(40)), 39, 14).write(folder)
    assert once("--threshold", "hang_seconds=20") == []
    for go_on, expected in (
        (lambda: script, ["job: hang"]),
        (lambda: stepping(script, range(40, 80)), ["job goes on"]),
        (lambda: standing(script, 79, 16), []),
        (lambda: stepping(script, range(80, 120)), []),
        (lambda: standing(script, 119, 40), ["job: hang"]),
    ):
        go_on().write(folder)
        assert once() == expected
    script._add(pulse=Heartbeat(time.time(), 119, 50.0, stack=["train.py:9 in save"]))
    os.utime(script.write(folder), (1, 1))
    assert once() == ["job hung and was lost"]
    assert "hung after step 119, and rank 0 was stuck at train.py:9" in service.taken[-1]["message"]


@slow
def test_a_threshold_does_not_change_what_other_commands_say(once, runs_dir):
    standing(stepping(Script(), range(40)), 39, 14).goodbye("KeyboardInterrupt").write(runs_dir / "job")
    once("--threshold", "hang_seconds=inf")
    assert tw.compare().verdict.tolist() == ["hang"]


@slow
def test_attempts_are_told_in_order_and_one_that_did_not_train_says_what_it_added(once, service, runs_dir):
    once()
    script = Script(started=time.time()).rows([0], loss=1)._add(pulse=Heartbeat(time.time()))
    os.utime(script.write(runs_dir / "job"), (1, 1))
    job("job", start_step=1)
    with tw.Publisher("job") as pub:
        pub.summary["test_acc"] = 0.9
    assert once() == ["job was lost", "job (attempt 1) finished", "job (attempt 2) finished"]
    assert service.taken[-1]["message"].endswith("\nIt did not train. It set the summary's test_acc 0.900.")


@slow
def test_a_lost_job_is_told_and_so_is_its_coming_back(once, runs_dir):
    assert once("job") == []
    assert "no run named 'job'" in once.output
    script = Script(started=time.time()).rows([0], loss=1)
    script._add(pulse=Heartbeat(time.time()))
    os.utime(script.write(runs_dir / "job"), (1, 1))
    assert (once("job"), once("job")) == (["job was lost"], [])
    script.rows([1], loss=1)._add(pulse=Heartbeat(time.time(), step=1)).write(runs_dir / "job")
    assert (once("job"), once("job")) == (["job goes on"], [])
    os.utime(script.write(runs_dir / "job"), (1, 1))
    assert once("job") == ["job was lost"]
    script._add(goodbye=Goodbye(time.time(), None)).write(runs_dir / "job")
    assert once("job") == ["job finished"]


@slow
def test_a_failing_service_is_retried_reported_and_owed_while_another_is_told(once, service, caplog):
    caplog.set_level(logging.DEBUG)
    with serving() as other:
        both = "--to", other.url
        once(*both)
        job("first")
        job("second")
        service.answer = lambda message: 503
        assert once(*both, code=1) == []
        failures = re.findall(r"service 2 \(JSON\) failed: HTTP status 503\. .* in ([\d.]+) s", once.output)
        assert failures[:3] == ["0.01", "0.02", "0.04"]
        assert "Kept 2 messages for service 2" in once.output
        service.answer = lambda message: 200
        assert once(*both) == other.titles == ["first finished", "second finished"]
    assert caplog.text == ""


@slow
def test_a_message_that_a_working_service_refuses_blocks_no_other(once, service, monkeypatch):
    monkeypatch.setattr(delivery, "_SUSPECT_AFTER", 1)
    once()
    job("refused")
    job("taken")
    service.answer = lambda message: 400 if "refused" in message["title"] else 200
    assert once() == ["taken finished"]
    assert "Gave up" in once.output
    assert "refused finished" in once.output


@slow
def test_a_service_that_is_down_is_reported(cli, monkeypatch, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TORSH_WIDGET_NOTIFY", f"json://127.0.0.1:{closed.getsockname()[1]}/{SECRETS[1]}")
        assert cli("notify", "--once")[0] == 0
        job("job")
        code, _, errors = cli("notify", "--once")
    assert (code, "no connection" in errors) == (1, True)
    assert_no_secret(errors, tmp_path)


@slow
@pytest.mark.parametrize(
    ("form", "name"), [("text", "<b>*x*</b>"), ("html", "&lt;b&gt;*x*&lt;/b&gt;"), ("markdown", r"\*x\*")]
)
def test_users_text_stays_text(once, service, form, name):
    service.url += f"?format={form}&emojis=yes"
    once()
    job("<b>*x*</b>", error=f"@everyone <!channel> \x1b[2J :smile: \udcff {service.url}")
    assert once() == ["A run failed"]
    body = service.taken[0]["message"]
    assert (name in body, ":smile:" in body) == (True, True)
    assert not any(part in body for part in ("@everyone", "<!channel", "\x1b", *SECRETS))


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("notify URL", 2, "goes after --to"),
        ("notify --dir URL", 2, "goes after --to"),
        ("notify job --to URL t0ken", 2, "1 argument too many"),
        ("notify job --too URL", 2, "too many"),
        ("notify --once=t0ken", 2, "--once"),
        ("notify --threshold URL", 2, "name of a threshold"),
        ("notify --threshold hang_second=5", 2, "such as hang_seconds"),
        ("notify --threshold hang_seconds=t0ken", 2, "and a number"),
        ("notify --threshold hang_seconds=0", 2, "above 0"),
        ("--to URL notify", 2, "invalid choice"),
        ("status job --to URL", 2, "unrecognized"),
        ("notify", 1, "TORSH_WIDGET_NOTIFY"),
        ("notify --to=", 1, "no URL"),
        pytest.param("notify --to URL --to t0ken://hunter2", 1, "cannot use URL 2", marks=slow),
        pytest.param("notify --to hunter2", 1, "cannot use URL 1", marks=slow),
    ],
)
def test_bad_arguments_are_explained_without_the_url(cli, service, tmp_path, arguments, code, cause):
    result, output, errors = cli(*arguments.replace("URL", service.url).split())
    assert (result, cause in errors) == (code, True), errors
    assert_no_secret(output + errors, tmp_path)


def test_without_apprise_it_says_what_to_install(once, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    once(code=1)
    assert "pip install 'torsh-widget[notify]'" in once.output


@slow
def test_a_damaged_memory_is_an_error_that_names_the_remedy(once, tmp_path):
    once()
    (memory,) = (tmp_path / "data").rglob("*.json")
    memory.write_text("{")
    once(code=1)
    assert f"Cannot read {memory}" in once.output


@slow
def test_it_follows_a_relay_across_restarts_and_a_slow_service_holds_up_no_other(service, once, tmp_path):
    may_answer = threading.Event()
    with serving() as slow_service, ExitStack() as stack:
        stack.callback(may_answer.set)
        slow_service.answer = lambda message: may_answer.wait() and 200
        with serving_relay("tcp://127.0.0.1", tmp_path / "kept") as relay:
            address = relay.address
            job("old", relay=address, error="long ago")
            process = stack.enter_context(notifying(address, "--to", slow_service.url, "--to", service.url))
            pub = stack.enter_context(tw.Publisher("long", relay=address))
            pub.log(loss=math.nan)
            service.wait_for("long: non finite")
            once(address, code=1)
            assert "Another notify" in once.output
        for line in process.stderr:
            if address in line:  # it has missed the relay
                break
        with serving_relay(address, tmp_path / "kept"):
            pub.log(loss=math.nan)
            job("short", relay=address)
            service.wait_for("short finished")
            pub.close()
            service.wait_for("long finished")
            assert (slow_service.calls, slow_service.taken) == (1, [])
            may_answer.set()
            slow_service.wait_for("long finished")
            process.send_signal(signal.SIGTERM)
            output = "".join(process.communicate(timeout=60))
            assert (process.returncode, once(address)) == (0, [])
        assert (
            service.titles == slow_service.titles == ["long: non finite", "short finished", "long finished"]
        )
    assert_no_secret(output, tmp_path)
