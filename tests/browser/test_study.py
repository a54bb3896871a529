"""The leaderboard of a study: pruned trials, an objective, folds, and more columns than there is room for."""

import re

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

import torsh_widget as tw
from torsh_widget.dashboard.listing import Listing
from torsh_widget.dashboard.report import save_report

from ..ui.test_row_parts import ended_row
from ..waiting import wait_until
from .test_leaderboard import Board, finish
from .test_saved_plots import csv_of
from .test_search import board_of

# The results that lie across an edge of the table, each with whether it can be read.
ACROSS_AN_EDGE = """(box) => {
  const place = (element) => element.getBoundingClientRect();
  const edges = [place(box.querySelector("th")).right, place(box).left + box.clientWidth];
  return [...box.querySelectorAll('td[data-kind="summary"] span')]
    .filter((text) => edges.some((x) => place(text).left < x - 1 && x + 1 < place(text).right))
    .map((text) => getComputedStyle(text).webkitTextFillColor !== "rgba(0, 0, 0, 0)");
}"""


@pytest.fixture
def listed(page, tmp_path):
    """The leaderboard of these rows, of which only the first has curves."""

    def show(rows, **choices):
        states = [tw.load(finish("open"))._state]
        save_report(tmp_path / "rows.html", states, choices, Listing(rows, [rows[0].key], sweep="*"))
        return board_of(page, tmp_path / "rows.html")

    return show


def test_the_filter_its_menu_and_the_header_count_the_word_that_the_table_shows(listed):
    counts = {"finished": 1, "pruned": 3, "ended early": 2}
    words = [word for word, count in counts.items() for _ in range(count)]
    board = listed([replace(ended_row(at), condition=word) for at, word in enumerate(words)])
    expect(board.monitor.locator(".top .position")).to_have_text(
        "6 runs: 2 ended early, 3 pruned, 1 finished"
    )
    expect(board.monitor.locator(".top .timing")).to_have_text("curves of 1 of 6")
    for word, count in counts.items():
        term = 'status:"ended early"' if " " in word else f"status:{word}"
        board.monitor.press("Filter by")
        expect(board.locator(".dropped").get_by_label(term, exact=True)).to_contain_text(f"{count} run")
        board.card.page.keyboard.press("Escape")
        for typed in (term, f'"{word}"'):
            board.filter.fill(typed)
            expect(board.column("status")).to_have_text([word] * count)
        curves = "" if word == "finished" else f"curves of 0 of {count}"
        expect(board.monitor.locator(".top .timing")).to_have_text(curves)


def test_a_headline_that_cannot_rank_has_its_column_and_the_page_says_what_would_make_it(listed):
    rows = [replace(ended_row(at), summary={"objective": at + 0.5}) for at in range(3)]
    board = listed(rows, headline=["objective"])
    expect(board.column("summary.objective")).to_have_text(["2.500", "1.500", "0.5000"])
    expect(board.leader).to_contain_text(re.compile(r'Not ranked by “objective”.*define\("objective", best='))
    expect(board.monitor.locator(".figure").nth(2)).to_contain_text("its objective")

    board = listed([replace(row, best_end={"objective": "min"}) for row in rows], headline=["objective"])
    expect(board.leader).to_have_text(re.compile("^Best: .*0, with the lowest summary.objective, 0.5000"))


def test_folds_are_averaged_and_neither_a_resume_nor_a_stray_run_gets_in_the_way(listed):
    grid = [(decay, fold) for decay in (0.028648679132350478, 0.1) for fold in range(3)]
    rows = [
        replace(ended_row(at), config={"decay": decay, "fold": fold, "resume": at == 1})
        for at, (decay, fold) in enumerate(grid)
    ]
    board = listed(rows)
    expect(board.filter).to_have_attribute("placeholder", "Filter: a word, decay<=0.029, status:running")
    board.monitor.press("Group all but the fold")
    expect(board.names).to_have_text(["decay=0.1", "decay=0.02865"])
    expect(board.column("status")).to_have_text(["3 runs"] * 2)
    expect(board.column("verdict")).to_have_text([""] * 2)
    expect(board.locator(".board th span").nth(-1)).to_have_text("resume")
    expect(board.locator(".board th span").nth(-2)).to_have_text("fold")

    board = listed([*rows, replace(ended_row(9), config={"lr": 0.1})], leaderboard={"plot": True})
    expect(board.card.get_by_label("Setting of the plot")).to_have_value("config.decay")


def test_no_edge_of_the_table_shows_a_part_of_a_number(listed):
    summary = {f"score {letter}": 123456.5 for letter in "abcdef"}
    board = listed([replace(ended_row(at), summary=summary) for at in range(3)], headline=list(summary))
    board.card.page.set_viewport_size({"width": 600, "height": 900})
    box, cut = board.locator(".board"), 0
    for left in range(0, 200, 25):
        box.evaluate("(box, left) => box.scrollTo(left, 0)", left)
        wait_until(lambda: not any(box.evaluate(ACROSS_AN_EDGE)))
        cut += len(box.evaluate(ACROSS_AN_EDGE))
    assert cut
    box.evaluate("(box) => box.scrollTo(box.scrollWidth, 0)")
    expect(board.locator('td[data-cut="right"]')).to_have_count(0)


def test_a_group_s_file_says_interpolated_only_where_a_run_is(report):
    for name, steps in {"dense": range(5), "sparse": (0, 2, 4)}.items():
        with tw.Publisher(name, config={"lr": 0.1}) as pub:
            for step in steps:
                pub.log(step=step, loss=5.0 - step)
    monitor = Board(report("dense", "sparse", group_by=["lr"])).monitor
    monitor.open_tab("Overview")
    wait_until(lambda: monitor.is_drawn("Overview"))
    table = csv_of(monitor.panel("loss"))[1]
    means = table[table["run"].isna()]
    assert list(means["step"][means["meaning"].str.contains("interpolated")]) == [1, 3]
    assert list(means["step"]) == list(range(5))
