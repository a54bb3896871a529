"""What a Monitor that shows a finished run sends, and takes of its kernel."""

import sys
import time

import psutil

from .loggers import Ours
from .page import open_notebook, showing, wait_for_step
from .remote import Remote
from .results import Result, Row, Settings

STEPS = 10_000
SETTLE, SECONDS = 3, 15

COUNT_MESSAGES = """() => {
    const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel
    window.messages = 0
    kernel.iopubMessage.connect((_, message) => { messages += message.header.msg_type !== "status" })
}"""


def measure(settings: Settings) -> Result:
    with open_notebook(showing("finished")) as notebook, Remote(sys.executable, Ours) as job:
        job.call("open", "finished")
        notebook.run(0)
        job.call("cost", STEPS, 0.0)
        wait_for_step(notebook, STEPS - 1)
        assert notebook.evaluate("[monitor.run.wait(30), monitor.run.status]") == [True, "finished"]
        kernel = psutil.Process(notebook.evaluate("__import__('os').getpid()"))
        time.sleep(SETTLE)
        notebook.page.evaluate(COUNT_MESSAGES)
        kernel.cpu_percent()
        time.sleep(SECONDS)
        percent, messages = kernel.cpu_percent(), notebook.page.evaluate("messages")
    ours = f"{messages} frames in {SECONDS} s; the whole kernel takes {percent:.1f}% of a core"
    met = not messages and percent < 1
    return Result([Row("A Monitor on a finished run", ours, target="none; < 1%", met=met)])
