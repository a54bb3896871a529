"""The table and the heat map of the ranks, under a real pointer."""

import math
from contextlib import ExitStack

from playwright.sync_api import expect

import torsh_widget as tw

from ..waiting import wait_until
from .lab import MonitorView
from .test_panels import show


def point_at(monitor, panel, step, rank):
    body = monitor.panel(panel).locator(".body")
    script = "({plot: {frame}}, [x, y]) => ({x: frame.x_scale.compute(x), y: frame.y_scale.compute(y)})"
    body.hover(position=body.evaluate(script, [step, rank]))


def test_hosts_sort_naturally_and_a_cell_says_what_it_is(page, tmp_path):
    for rank, node in enumerate(["node10", "node8", "node9"]):
        with tw.Publisher("job", rank=rank, world_size=3, node_id=node) as pub:
            for step in range(1000):
                loss = math.nan if rank == 1 and step >= 990 else 1.0
                pub.log(loss=loss, batch_time_ms=100.0, communication_time_ms=50.0 - 12.5 * rank)
    widget = tw.Monitor("job")
    widget.save_html(tmp_path / "job.html")
    widget.close()
    page.goto((tmp_path / "job.html").as_uri())
    monitor = MonitorView(page.locator(".torsh-monitor"))
    monitor.open_tab("Ranks")
    expect(monitor.panel("rank_table")).to_contain_text("last 50 steps, 950–999, at any zoom")
    monitor.press("host")
    expect(monitor.locator('td[data-column="host"]')).to_have_text(["node8", "node9", "node10"])
    expect(monitor.locator('td[data-column="NaN"]:visible')).to_have_text(["loss ×10", "–", "–"])

    wait_until(lambda: monitor.is_drawn("Ranks"))
    for _ in range(5):
        monitor.locator(".strip").press("+")
    wait_until(lambda: monitor.range("heat")[0] > 400)
    point_at(monitor, "heat", 500.5, 2)
    tooltip = page.locator(".bk-tooltip-content:visible")
    expect(tooltip).to_contain_text("500–501")
    expect(tooltip).to_contain_text("75 ms (mean own time)")
    monitor.locator(".strip").press("Home")
    wait_until(lambda: monitor.range("heat")[0] < 0)
    point_at(monitor, "heat", 995, 1)
    expect(tooltip).to_contain_text("62.5 ms (mean own time); NaN or ∞ in loss")


def test_a_live_table_holds_still_under_the_pointer_and_follows_the_zoom(open_notebook):
    with ExitStack() as stack:
        ranks = [stack.enter_context(tw.Publisher("steady", rank=rank, world_size=2)) for rank in range(2)]

        def train(slow_rank):
            for rank, pub in enumerate(ranks):
                for _ in range(50):
                    pub.log(
                        loss=1.0, batch_time_ms=100, communication_time_ms=10 if rank == slow_rank else 60
                    )
                pub.flush()

        train(slow_rank=1)
        notebook, monitor = show(open_notebook, "steady")
        monitor.open_tab("Ranks")
        order, own = (monitor.locator(f'td[data-column="{name}"]') for name in ("rank", "own time"))
        monitor.press("own time")
        expect(order).to_have_text(["1", "0"])
        order.first.hover()
        train(slow_rank=0)
        expect(own).to_have_text(["40 ms", "90 ms"])
        expect(order).to_have_text(["1", "0"])
        notebook.page.mouse.move(0, 0)
        expect(order).to_have_text(["0", "1"])

        notebook.evaluate("setattr(monitor, 'window', (10, 30))")
        expect(monitor.panel("rank_table")).to_contain_text("steps 10–30")
        expect(order).to_have_text(["1", "0"])
        expect(monitor.locator('td[data-column="last step"]')).to_have_text(["30", "30"])
