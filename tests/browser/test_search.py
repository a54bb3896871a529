"""A random search on the screen: short names and numbers, one winner, and the same words everywhere."""

from contextlib import closing

from msgspec.structs import replace
from playwright.sync_api import expect

import torsh_widget as tw
from torsh_widget.dashboard.listing import Listing
from torsh_widget.dashboard.report import save_report

from ..ui.test_row_parts import ended_row
from ..ui.test_standings import search
from .lab import MonitorView
from .test_leaderboard import Board, finish


def board_of(page, path):
    page.goto(path.as_uri())
    return Board(MonitorView(page.locator(".torsh-monitor")))


def saved_search(page, folder, **traits):
    with closing(tw.Monitor("search-2027/*", **traits)) as monitor:
        monitor.save_html(folder / "search.html")
    return board_of(page, folder / "search.html")


def test_names_and_rates_are_short_and_the_filter_takes_what_is_shown(page, tmp_path):
    names = search()
    board = saved_search(page, tmp_path)
    expect(board.names).to_have_text([f"t{number}" for number in range(6)])
    expect(board.leader).to_contain_text("Best: t0,")
    best = page.locator(".figures button")
    expect(best).to_have_text("t0")
    expect(best).to_have_attribute("title", names[0])
    expect(page.locator(".banner .message")).not_to_contain_text("search-2027")
    assert list(board.saved()["name"]) == names
    expect(board.column("config.optim.lr")).to_have_text(["1.408", "0.9238", "0.5", "0.25", "0.125", "0.1"])
    for typed, found in {
        "lr=1.408": ["t0"],
        "lr=0.9": [],
        "diverged": ["t4", "t5"],
        "status:diverged": ["t4", "t5"],
        "status:pruned -diverged": ["t1", "t2"],
        "status:crashed": [],
    }.items():
        board.filter.fill(typed)
        expect(board.names).to_have_text(found)
    expect(board.leader).to_contain_text("For status they have diverged, failed, finished, pruned.")


def test_grouped_the_header_names_the_table_s_winner_which_a_narrow_window_shows(page, tmp_path):
    search()
    board = saved_search(page, tmp_path, group_by=["width"])
    expect(board.names).to_have_text(["model.width=8", "model.width=9"])
    expect(page.locator(".figure .value")).to_have_text(["model.width=8", "0.3388", "0.330", "3"])
    board.pick("Group by", "optim.lr")
    expect(page.locator(".figure .value").first).to_have_text("8, 1.408")
    expect(page.locator(".figure .label").first).to_have_text("best group by model.width, optim.lr")
    page.set_viewport_size({"width": 420, "height": 900})
    expect(board.names.first).to_have_text("8, 1.408")
    expect(board.locator(".winner")).to_be_in_viewport(ratio=1)

    board = saved_search(page, tmp_path, group_by=["rate"])
    expect(board.leader).to_contain_text("Not grouped by “rate”: no run has that setting.")
    expect(page.locator(".top .timing")).to_have_text("not grouped by “rate”")
    expect(page.get_by_role("button", name="Ungroup")).to_have_count(0)


def test_a_doubt_is_told_once_and_a_run_that_is_done_changes_nothing(page, tmp_path):
    lost = replace(ended_row(9), status="lost", condition="lost", verdict="lost", verdict_severity="error")
    done = replace(ended_row(2), status="running", condition="done", is_live=True)
    rows = [ended_row(1), done, lost]
    states = [tw.load(finish("open"))._state]
    save_report(tmp_path / "report.html", states, {}, Listing(rows, [rows[0].key], sweep="*"))
    board = board_of(page, tmp_path / "report.html")
    expect(board.leader).to_contain_text("(lost). Best")
    board.pick("Group by", "seed")
    expect(board.leader).to_contain_text("(1 lost). Best")
    board.filter.fill("-lost")
    expect(board.leader).to_have_text(
        "Best of these: seed=2, with the highest mean of best.val_acc, 0.0004000."
    )


def test_the_legend_shows_whole_rows_and_offers_the_rest(page, tmp_path):
    search()
    board = saved_search(page, tmp_path, group_by=["width", "lr"])
    page.set_viewport_size({"width": 420, "height": 900})
    board.monitor.open_tab("Overview")
    entries = page.locator(".run-legend .entries")
    assert entries.bounding_box()["height"] == 2 * entries.locator(".entry").first.bounding_box()["height"]
    board.monitor.press("Whole legend")
    expect(entries.locator(".entry").last).to_be_in_viewport(ratio=1)
