import json

from playwright.sync_api import expect

import torsh_widget as tw

from ..versions import OPEN_WIDGETS
from ..waiting import wait_until

TRAIN_UNTIL_TOLD = """
import pathlib, time, torsh_widget as tw
display(tw.Monitor("same kernel"))
with tw.Publisher("same kernel") as pub:
    while not pathlib.Path("stop").exists():
        sum(range(200_000))
        pub.log(loss=1.0)
"""
HELD = f"[process.num_threads(), process.num_fds(), len({OPEN_WIDGETS})]"
DOCUMENTS = (
    "[...globalThis[Symbol.for('torsh_widget')].values()][0].then((code) => code.Bokeh.documents.length)"
)


def log_and_see(pub, loss, *monitors):
    pub.log(loss=loss)
    for monitor in monitors:
        wait_until(lambda monitor=monitor: loss in monitor.curve().values())


def test_it_appears_and_updates_while_its_own_cell_trains(open_notebook, lab):
    notebook = open_notebook(TRAIN_UNTIL_TOLD)
    notebook.run(0, wait=False)
    monitor = notebook.monitor()
    newest = max(wait_until(monitor.curve))
    for _ in range(5):
        newest = wait_until(lambda newest=newest: (step := max(monitor.curve())) > newest and step)
    monitor.open_tab("System")
    assert wait_until(lambda: monitor.curve("memory"))
    expect(notebook.page.locator(".jp-InputPrompt").first).to_have_text("[*]:")
    (lab.root / "stop").touch()
    expect(monitor.locator(".status")).to_have_text("finished")


def test_it_survives_a_second_display_a_reload_and_a_kernel_restart(open_notebook):
    notebook = open_notebook("import torsh_widget as tw\nmonitor = tw.Monitor('lasting')\nmonitor", "monitor")
    notebook.run(0)
    expect(notebook.monitor().locator(".banner")).to_contain_text("Waiting for a run")
    with tw.Publisher("lasting") as pub:
        log_and_see(pub, 4.0, notebook.monitor())
        notebook.run(1)
        log_and_see(pub, 3.0, notebook.monitor(1))
        notebook.monitor(0).element.scroll_into_view_if_needed()
        assert wait_until(lambda: len(notebook.monitor(0).curve()) == 2)

        notebook.command("docmanager:save")
        notebook.page.reload()
        notebook.wait_for_kernel()
        log_and_see(pub, 2.0, notebook.monitor())

        notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        notebook.wait_for_kernel()
        notebook.run(0)
        log_and_see(pub, 1.0, notebook.monitor())
        assert notebook.monitor().curve() == {0: 4.0, 1: 3.0, 2: 2.0, 3: 1.0}


def test_running_the_cell_20_times_leaks_nothing_and_saves_little(open_notebook):
    notebook = open_notebook(
        "import psutil, torsh_widget as tw\nprocess = psutil.Process()\ntw.Monitor('again')"
    )
    with tw.Publisher("again") as pub:
        notebook.run(0)
        log_and_see(pub, 0.5, notebook.monitor())
        held = notebook.evaluate(HELD)
        for repeat in range(20):
            notebook.run(0)
            if repeat % 4 == 3:  # the others are replaced while they are still starting
                log_and_see(pub, float(repeat), notebook.monitor())
        wait_until(
            lambda: all(now <= before for now, before in zip(notebook.evaluate(HELD), held, strict=True)),
            timeout=20,
            what=lambda: f"{notebook.evaluate(HELD)} to fall to {held}",
        )
        plots = notebook.monitor().locator(".body[data-unit]")
        wait_until(lambda: notebook.page.evaluate(DOCUMENTS) == plots.count() == 3, timeout=20)

    notebook.command("docmanager:save")
    assert json.loads(notebook.path.read_text())["metadata"]["widgets"]
    assert notebook.path.stat().st_size < 50_000


def test_a_hidden_page_is_sent_no_queue_and_catches_up_when_shown(open_notebook):
    notebook = open_notebook("import torsh_widget as tw\nmonitor = tw.Monitor('hidden')\nmonitor")
    updates_sent = "monitor._bridge._pacing.number"
    with tw.Publisher("hidden") as pub:
        notebook.run(0)
        monitor = notebook.monitor()
        log_and_see(pub, 0.5, monitor)
        monitor.element.evaluate("(element) => { element.style.display = 'none' }")
        before = notebook.evaluate(updates_sent)
        for step in range(1, 40):
            pub.log(loss=float(step))
            wait_until(lambda step=step: notebook.evaluate("len(monitor.run.series('loss'))") > step)
        assert notebook.evaluate(updates_sent) - before <= 4
        monitor.element.evaluate("(element) => { element.style.display = '' }")
        wait_until(lambda: len(monitor.curve()) == 40)


def test_an_error_in_a_background_thread_shows(open_notebook):
    notebook = open_notebook(
        "import torsh_widget as tw\nmonitor = tw.Monitor('faulty')\nmonitor",
        "monitor.run._state.history.add_batch = lambda *_: 1 / 0",
    )
    with tw.Publisher("faulty") as pub:
        notebook.run(0)
        log_and_see(pub, 0.5, notebook.monitor())
        notebook.run(1)
        expect(notebook.monitor().locator(".banner")).to_contain_text("ZeroDivisionError")
