import math
from contextlib import suppress

from playwright.sync_api import expect

import torsh_widget as tw

from ..ui.jobs import publish_ranks
from ..waiting import wait_until

HOSTILE = '<img src=x onerror="window.hacked=1">$$\\alpha$$ @{value}'


def show(open_notebook, name):
    notebook = open_notebook(f"import torsh_widget as tw\nmonitor = tw.Monitor({name!r})\nmonitor")
    notebook.run(0)
    wait_until(notebook.monitor().curve)
    return notebook, notebook.monitor()


def test_nan_restarts_and_hostile_names(open_notebook):
    loss = HOSTILE + " loss"
    with tw.Publisher(HOSTILE) as pub:
        for value in (5.0, math.nan, 4.0, math.inf, 3.0, 9.0, 9.0):
            pub.log({loss: value})
    with suppress(ValueError), tw.Publisher(HOSTILE, start_step=5) as pub:
        with pub.step(), pub.phase(HOSTILE):
            pub.log({loss: 2.0})
        raise ValueError(HOSTILE)
    notebook, monitor = show(open_notebook, HOSTILE)

    assert monitor.source("loss", "non_finite")["x"] == [1, 3]
    assert monitor.source("loss", "dots")["value"] == [5.0, 4.0]
    assert monitor.source("loss", "restarts")["x"] == [5]
    assert monitor.curve()[5] == 2.0
    assert max(monitor.curve()) == 5
    expect(monitor.locator(".status")).to_have_text("failed")
    expect(monitor.locator(".name")).to_have_text(HOSTILE)
    for place in (".banner", '[data-panel="loss"] .legend', '[data-panel="phases"] .body'):
        expect(monitor.locator(place)).to_contain_text(HOSTILE)
    expect(monitor.panel("own_time")).to_be_hidden()
    expect(monitor.element.get_by_role("tab")).to_have_text(
        ["Overview", "Metrics", "System", "Events", "Details", "Runs"]
    )
    monitor.open_tab("Events")
    expect(monitor.panel("events")).to_contain_text(HOSTILE)
    expect(monitor.locator(".event .trace").first).to_contain_text("raise ValueError(HOSTILE)")
    expect(monitor.element.get_by_label("smoothing")).to_be_hidden()
    expect(monitor.locator("img")).to_have_count(0)
    assert notebook.page.evaluate("window.hacked") is None


def test_a_straggler_is_named_and_a_click_highlights_it_everywhere(open_notebook):
    publish_ranks("straggling", ranks=4, steps=200, slow_rank=2, slow_from=100)
    notebook, monitor = show(open_notebook, "straggling")
    expect(monitor.locator(".banner")).to_contain_text("Rank 2")
    assert monitor.source("own_time", "findings")["text"] == ["straggler"]

    monitor.panel("loss").hover()
    expect(notebook.page.locator(".bk-tooltip-content").first).to_contain_text("value")
    monitor.locator(".bar").nth(2).click()
    wait_until(lambda: monitor.source("own_time", "highlight")["y"] == [2])
    of_rank = wait_until(lambda: monitor.curve("loss", 1))
    assert of_rank == tw.load("straggling").series("loss", rank=2).to_dict()

    monitor.open_tab("Ranks")
    first_cells = monitor.locator("tbody td:first-child")
    expect(monitor.locator('tbody tr[aria-selected="true"] td').first).to_have_text("2")
    monitor.element.get_by_role("button", name="own time").press("Enter")
    expect(first_cells.first).to_have_text("2")
    monitor.element.get_by_label("Metric of the heat map").select_option("data_time_ms")
    wait_until(lambda: set(monitor.source("heat", "cells").get("value", [])) == {5.0, 35.0})
    assert wait_until(lambda: monitor.curve("balance"))[199] == 100 * ((45 * 3 + 75) / 4 / 75)
    assert set(wait_until(lambda: monitor.curve("communication")).values()) == {40.0}

    monitor.locator(".chip").click()
    expect(monitor.locator('tbody tr[aria-selected="true"]')).to_have_count(0)
    monitor.open_tab("Events")
    expect(monitor.locator(".event").first).to_contain_text("straggler")


def test_a_stuck_rank_shows_its_line_of_code(open_notebook):
    with tw.Publisher("stuck", rank=1, world_size=2) as pub:
        pub.log(loss=1.0)
        _, monitor = show(open_notebook, "stuck")
        monitor.open_tab("Ranks")
        monitor.locator("tbody tr").click()
        wait_until(lambda: "test_panels.py" in monitor.locator(".trace").text_content())


def test_among_many_ranks_the_one_that_failed_and_the_one_that_is_chosen_are_in_sight(open_notebook):
    for rank in range(20):
        with suppress(MemoryError), tw.Publisher("crashed", rank=rank, world_size=20) as pub:
            pub.log(loss=1.0)
            if rank == 13:
                raise MemoryError("a long reason " * 40)
    notebook, monitor = show(open_notebook, "crashed")
    monitor.open_tab("Ranks")
    expect(monitor.locator(".trace")).to_contain_text("MemoryError: a long reason")
    expect(monitor.locator("tbody td").first).to_have_text("13")
    expect(monitor.locator("tbody tr").last).not_to_be_in_viewport()
    notebook.evaluate("setattr(monitor, 'ranks', [19])")
    expect(monitor.locator('tbody tr[aria-selected="true"]')).to_be_in_viewport(ratio=0.9)


def test_before_the_job_it_says_how_to_publish_and_one_process_gets_a_bar_a_phase(open_notebook):
    notebook = open_notebook("import torsh_widget as tw\ntw.Monitor('alone')")
    notebook.run(0)
    monitor = notebook.monitor()
    expect(monitor.locator(".waiting")).to_be_visible()
    expect(monitor.locator(".waiting")).to_contain_text("tw.Publisher(")
    height = monitor.element.bounding_box()["height"]
    publish_ranks("alone", ranks=1, steps=60)
    expect(monitor.locator(".bar")).to_contain_text(["data5.0 ms", "computation40 ms"])
    expect(monitor.locator(".waiting")).to_be_hidden()
    assert monitor.element.bounding_box()["height"] == height
