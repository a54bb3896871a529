"""The banner and Events on the screen: what they say, where they lead, and that they fit."""

import math
import re
from contextlib import suppress

from playwright.sync_api import expect

import torsh_widget as tw

from ..ui.jobs import publish_ranks
from ..waiting import wait_until
from .lab import MonitorView


def publish_resumed(name):
    with suppress(MemoryError), tw.Publisher(name, total_steps=300) as pub:
        for _ in range(190):
            pub.log(loss=1.0)
        raise MemoryError("no room")
    with tw.Publisher(name, total_steps=300, start_step=150) as pub:
        for _ in range(150):
            pub.log(loss=0.5)


def open_report(page, path, *names, width=1100):
    monitor = tw.Monitor(*names)
    monitor.save_html(path)
    monitor.close()
    page.set_viewport_size({"width": width, "height": 1000})
    page.goto(path.as_uri())
    return MonitorView(page.locator(".torsh-monitor"))


def test_after_a_clean_resume_the_crash_is_in_events_with_its_time_and_attempt(page, tmp_path):
    publish_resumed("resumed")
    monitor = open_report(page, tmp_path / "report.html", "resumed")
    expect(monitor.locator(".banner")).to_have_attribute("data-level", "calm")
    clear = monitor.locator(".banner p").first
    page.set_viewport_size({"width": 800, "height": 1000})
    expect(clear).to_contain_text(re.compile(r"No sign of .* since the restart.* \d+ not judged: "))
    monitor.locator(".more").click()
    expect(clear).to_contain_text(re.compile("No sign of .*NaN.* since the restart.* No data on "))
    monitor.locator(".line", has_text="The earlier attempt 0 crashed.").get_by_text("show").click()
    expect(monitor.locator(".event b")).to_have_text(["restart", "crash"])
    expect(monitor.locator(".event .moment")).to_have_text(
        [re.compile(rf"\d\d:\d\d:\d\d ?attempt {attempt}") for attempt in (1, 0)]
    )
    expect(monitor.locator(".event .trace").last).to_contain_text("MemoryError: no room")


def test_show_opens_the_run_of_a_straggler_and_a_nan_at_its_first_step(open_notebook):
    publish_ranks("limping", ranks=3, steps=600, slow_rank=1, slow_from=300)
    with tw.Publisher("diverged") as pub:
        for step in range(600):
            pub.log(loss=math.nan if step >= 200 else 1.0)
    notebook = open_notebook("import torsh_widget as tw\ntw.Monitor('diverged', 'limping')")
    notebook.run(0)
    monitor = notebook.monitor()
    monitor.locator(".more").click()
    monitor.locator(".line", has_text="“limping”: Rank 1 was slow").get_by_text("show", exact=True).click()
    expect(monitor.locator(".top .name")).to_have_text("limping")
    expect(monitor.locator('tbody tr[aria-selected="true"] td').first).to_have_text("1")
    expect(monitor.panel("rank_table")).to_contain_text("steps 275–500")
    monitor.press("All runs")
    monitor.open_tab("Events")
    monitor.locator(".event", has_text="became NaN").get_by_text("show", exact=True).click()
    expect(monitor.locator(".top .name")).to_have_text("diverged")
    expect(monitor.locator(".position")).to_have_text("as at step 200")
    wait_until(lambda: monitor.range() == [149.5, 250.5])


def test_every_tab_is_whole_at_368_pixels(page, tmp_path):
    publish_ranks("a rather long name", ranks=3, steps=300, slow_rank=1)
    publish_resumed("resumed")
    monitor = open_report(page, tmp_path / "report.html", "a rather long name", "resumed")
    monitor.element.evaluate("(element) => { element.style.width = '368px' }")

    def check(*tabs):
        for tab in tabs:
            monitor.open_tab(tab)
            wait_until(lambda tab=tab: monitor.is_drawn(tab))
            wait_until(lambda: not monitor.faults(), what=monitor.faults)

    check("Overview", "Ranks", "Metrics", "Events", "Runs")
    monitor.locator(".banner .run").first.click()
    check("Overview", "Ranks", "Metrics", "System", "Events", "Details")
    expect(monitor.locator(".figure .value")).to_have_count(5)
    assert monitor.locator(".banner p").first.evaluate("(text) => text.scrollHeight <= text.clientHeight")


def test_an_events_button_chooses_all_its_ranks_and_a_lone_line_offers_no_less(open_notebook):
    def publish(rank):
        is_slow = 4 <= rank <= 6
        with tw.Publisher("uneven", rank=rank, world_size=8) as pub:
            for _ in range(100):
                pub.log(loss=1.0, batch_time_ms=100.0, communication_time_ms=2.0 if is_slow else 52.0)

    for rank in range(7):
        publish(rank)
    notebook = open_notebook("import torsh_widget as tw\ntw.Monitor('uneven')")
    notebook.run(0)
    monitor = notebook.monitor()
    monitor.press("1 more")  # the last rank has not appeared
    expect(monitor.locator(".more")).to_have_text("less")
    publish(7)
    expect(monitor.locator(".banner .line")).to_have_count(1)
    expect(monitor.locator(".more")).to_be_hidden()
    monitor.open_tab("Events")
    expect(monitor.panel("events")).to_contain_text("finished after")  # this row moves the others
    monitor.press("ranks 4–6")
    expect(monitor.locator('tbody tr[aria-selected="true"]')).to_have_count(3)
