"""The same checks wherever the widget may be shown. The server is under a base URL, as on JupyterHub."""

from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect

import torsh_widget as tw

from ..ui.jobs import publish_ranks
from ..waiting import wait_until
from .lab import PATIENCE_MS, MonitorView

TABS = ("Overview", "Ranks", "Metrics", "System", "Events", "Details", "Runs")
LABEL_COLOUR = "(x) => x.document.roots()[0].left[0].major_label_text_color"
OWN_PLOT = "plot = figure(height=60, name={0!r})\nplot.line([0, 1], [{1}, 0])\nshow(plot)"
OWN_VALUES = """(name) => {
    const isShown = (view) => view.is_idle && view.el.isConnected
    const views = Object.values(window.Bokeh?.index ?? {}).filter(isShown)
    const plot = views.find((view) => view.model.name === name)?.model
    return plot ? [...plot.renderers[0].data_source.data.y] : null
}"""


@contextmanager
def live_job(name):
    """Two ranks that have logged a step. Yields a check that a Monitor shows all steps, and a new one."""
    losses = {}

    def log():
        step = len(losses)
        losses[step] = 8 / 2**step
        for pub, offset in zip(ranks, (-1, 1), strict=True):
            pub.log(step=step, loss=losses[step] + offset)

    def check(monitor):
        for _ in range(2):
            log()
            wait_until(lambda: monitor.curve() == losses, what=lambda: f"{monitor.curve()} to be {losses}")
        expect(monitor.locator(".status")).to_have_text("running")
        wait_until(lambda: not monitor.faults(), what=monitor.faults)

    with ExitStack() as stack:
        ranks = [stack.enter_context(tw.Publisher(name, rank=rank, world_size=2)) for rank in range(2)]
        log()
        yield check


def showing(name):
    return f"import torsh_widget as tw\ntw.Monitor({name!r})"


def check_dark(monitor):
    expect(monitor.locator(".monitor.dark")).to_be_visible()
    wait_until(lambda: monitor.model("loss", "x", LABEL_COLOUR) == "#a4adb8")


def test_jupyterlab_and_a_change_of_theme(open_notebook):
    notebook = open_notebook(showing("in lab"))
    assert "/user/" in notebook.page.url
    with live_job("in lab") as check:
        notebook.run(0)
        monitor = notebook.monitor()
        check(monitor)
        assert monitor.model("loss", "x", LABEL_COLOUR) == "#667080"
        try:
            notebook.use_theme("JupyterLab Dark")
            check_dark(monitor)
            check(monitor)
        finally:
            notebook.use_theme("JupyterLab Light")


def test_notebook_7(open_notebook):
    notebook = open_notebook(showing("in notebook 7"), app="notebooks")
    assert notebook.page.evaluate("jupyterapp.name") == "Jupyter Notebook"
    with live_job("in notebook 7") as check:
        notebook.run(0)
        check(notebook.monitor())
        expect(notebook.page.locator('pre[class^="torsh-summary"]')).to_be_hidden()


def test_voila_in_its_dark_theme(browser, lab):
    path = lab.write([showing("in voila")])
    with live_job("in voila") as check, browser.new_page() as page:
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"{lab.url}/voila/render/{path.name}?theme=dark&token={lab.token}")
        monitor = MonitorView(page.locator(".torsh-monitor"))
        check(monitor)
        check_dark(monitor)
        expect(page.locator('pre[class^="torsh-summary"]')).to_be_hidden()
        monitor.locator(".strip").press("Enter")  # only the kernel can answer this
        expect(monitor.locator(".position")).to_contain_text("as at step")


def test_in_a_tab_that_is_hidden_at_first(open_notebook):
    notebook = open_notebook(
        "import ipywidgets, torsh_widget as tw\n"
        "tabs = ipywidgets.Tab([ipywidgets.Label('front'), tw.Monitor('behind')])\n"
        "tabs.set_title(0, 'one'), tabs.set_title(1, 'two')\n"
        "tabs"
    )
    one, two = (notebook.page.locator(".widget-tab li", has_text=title) for title in ("one", "two"))
    with live_job("behind") as check:
        notebook.run(0)
        monitor = notebook.monitor()
        monitor.element.wait_for(state="attached")
        expect(monitor.element).to_be_hidden()
        for _ in range(2):
            two.click()
            check(monitor)
            tab_width = notebook.page.locator(".widget-tab").bounding_box()["width"]
            assert monitor.element.bounding_box()["width"] == pytest.approx(tab_width, abs=40)
            one.click()


def test_at_600_pixels_nothing_is_cut_off(open_notebook):
    publish_ranks("resnet50-imagenet-warm-restart", ranks=4, steps=1000, slow_rank=2)
    notebook = open_notebook(
        "import torsh_widget as tw\ntw.Monitor('narrow', layout={'width': '600px'})",
        "tw.Monitor('resnet50-imagenet-warm-restart', 'narrow', layout={'width': '600px'})",
    )
    with live_job("narrow") as check:
        notebook.run(0)
        check(notebook.monitor())
    notebook.run(1)
    monitor = notebook.monitor(1)
    monitor.element.scroll_into_view_if_needed()
    assert wait_until(monitor.curve)[0] == pytest.approx(2.0015)
    size = monitor.element.bounding_box()
    assert size["width"] == 600
    for tab in monitor.element.get_by_role("tab").all_inner_texts():
        monitor.open_tab(tab)
        wait_until(lambda tab=tab: monitor.is_drawn(tab) and not monitor.faults(), what=monitor.faults)
        assert monitor.element.bounding_box()["height"] == size["height"]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 1, 3)], ids=["theirs first", "ours first"])
def test_beside_the_users_own_bokeh(open_notebook, order):
    name = f"beside {order}"
    notebook = open_notebook(
        "from bokeh.plotting import figure, output_notebook, show\n"
        "from bokeh.resources import INLINE\noutput_notebook(INLINE, hide_banner=True)",
        OWN_PLOT.format("above", 3),
        showing(name),
        OWN_PLOT.format("below", 7),
        own=order[0] == 0,  # a page that has yet to load our Bokeh
    )
    with live_job(name) as check:
        for cell in order:
            notebook.run(cell)
            if cell == 2:
                check(notebook.monitor())
        assert wait_until(lambda: notebook.page.evaluate(OWN_VALUES, "above")) == [3, 0]
        assert wait_until(lambda: notebook.page.evaluate(OWN_VALUES, "below")) == [7, 0]
        assert notebook.page.evaluate("Bokeh.documents.length") == 2
        check(notebook.monitor())
