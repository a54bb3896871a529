"""What a live Monitor costs a loop that trains in the same kernel, against one with no monitor at all."""

from .page import open_notebook, wait_for_step
from .results import Result, Settings, Slowdown

ROUNDS = 8
STEPS, WARM_UP = 60, 10  # of 50 ms

CELLS = {
    "set up": """
import torsh_widget as tw
from benchmarks.training import Training
training, bare, live = Training(tensors=20), [], []
def logged_step(x):
    pub.log(loss=training.step(x))
""",
    "show": """
pub = tw.Publisher(f"kernel{len(live)}")
tw.watch(pub, training.model, training.optimizer)
training.time(3, logged_step)
monitor = tw.Monitor(pub.name)
monitor
""",
    "live": f"live.append(training.time({STEPS}, logged_step, warm_up={WARM_UP}).wall)",
    "close": "monitor.close(); pub.close()",
    "bare": f"bare.append(training.time({STEPS}, warm_up={WARM_UP}).wall)",
}
# Counts the times that the loss is painted while the kernel is busy, to show that the Monitor was live.
COUNT_PAINTS = """(card) => {
    const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel
    window.paints ??= 0
    card.querySelector(".body").plot.repainted.connect(() => { paints += kernel.status === "busy" })
}"""


def measure(settings: Settings) -> Result:
    rounds, cell = settings.rounds(ROUNDS, least=6), list(CELLS).index
    with open_notebook(*CELLS.values()) as notebook:

        def live() -> None:
            notebook.run(cell("show"))
            wait_for_step(notebook, 0)
            notebook.monitor().panel("loss").evaluate(COUNT_PAINTS)
            # Not `run`, which would scroll the Monitor out of sight, where it rests.
            notebook.evaluate(f"get_ipython().run_cell({CELLS['live']!r}).raise_error()")
            notebook.run(cell("close"))

        notebook.run(cell("set up"))
        for index in range(rounds):
            for block in (live, lambda: notebook.run(cell("bare")))[:: 1 if index % 2 else -1]:
                block()
        pairs, paints = notebook.evaluate("list(zip(bare, live))"), notebook.page.evaluate("paints")
    assert len(pairs) == rounds
    assert paints >= rounds, "the Monitor did not draw while the loop trained"
    pause = sum(live for _, live in pairs) * (STEPS + WARM_UP) / paints
    row = Slowdown.of(pairs).row("A live Monitor and `watch` slow training in the same kernel", 3)
    return Result([row._replace(ours=f"{row.ours}, painted every {pause:.1f} s")])
