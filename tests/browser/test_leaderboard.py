"""The leaderboard, in a notebook and in a saved report, checked against pandas."""

import math
import re
from contextlib import closing, suppress
from itertools import product

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import torsh_widget as tw
from torsh_widget.dashboard.listing import Listing
from torsh_widget.dashboard.report import save_report

from ..ui.test_row_parts import ended_row
from ..waiting import wait_until
from .lab import MonitorView

STEPS = 40
RATES, OPTIMIZERS, SEEDS = (0.001, 0.01, 0.1), ("plain", "momentum"), (0, 1, 2)


def train(name, lr, optimizer, seed):
    """Least squares by stochastic gradient descent. Returns its own record of the results."""
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(200, 4))
    targets = inputs @ [1.0, -2.0, 0.5, 3.0] + random.normal(size=200) / 4
    weights, speed, losses, held_out = np.zeros(4), np.zeros(4), [], []
    config = {"lr": lr, "opt": {"name": optimizer}, "seed": seed, "width": 4, "out": f"/results/{name}"}
    with tw.Publisher(name, config=config, tags=["first"] if seed == 0 else []) as pub:
        for step in range(STEPS):
            batch = random.integers(150, size=16)
            errors = inputs[batch] @ weights - targets[batch]
            speed = (0.5 if optimizer == "momentum" else 0) * speed + inputs[batch].T @ errors / 8
            weights -= lr * speed
            held_out.append(float(np.mean((inputs[150:] @ weights - targets[150:]) ** 2)))
            losses.append(float(np.mean(errors**2)))
            pub.log(step=step, loss=losses[-1], val_loss=held_out[-1])
    results = {"best.val_loss": min(held_out), "last.val_loss": held_out[-1], "losses": losses}
    return {"name": name, "lr": lr, "optimizer": optimizer, "seed": seed, **results}


@pytest.fixture
def sweep():
    grid = enumerate(product(RATES, OPTIMIZERS, SEEDS))
    return pd.DataFrame([train(f"fit-{number}", *settings) for number, settings in grid])


def finish(name, config=None, **results):
    with tw.Publisher(name, config=config) as pub:
        pub.log(step=0, loss=1.0, **results)
    return name


class Board:
    def __init__(self, monitor):
        monitor.open_tab("Runs")
        self.monitor, self.card = monitor, monitor.panel("comparison")
        self.locator = self.card.locator
        self.names, self.count = self.locator(".board td button"), self.locator(".count")
        self.leader, self.filter = self.locator(".leader"), self.card.get_by_label("Filter the runs")
        expect(self.names.first).to_be_visible()

    def column(self, name):
        return self.locator(f'.board td[data-column="{name}"]')

    def line(self, name):
        return self.locator(".board tr").filter(has=self.card.page.get_by_text(name, exact=True))

    def sort_by(self, column):
        self.monitor.press(f"Sort by {column}")

    def pick(self, menu, item):
        self.monitor.press(menu)
        self.locator(".dropped").get_by_label(item, exact=True).click()
        self.card.page.keyboard.press("Escape")

    def saved(self):
        with self.card.page.expect_download() as saving:
            self.monitor.press("Save the table as CSV")
        return pd.read_csv(saving.value.path())

    def points(self, source="points"):
        script = "(body, name) => body.plot?.is_idle && body.plot.model.document.get_model_by_name(name).data"
        return wait_until(lambda: self.locator(".against .body").evaluate(script, source))


@pytest.fixture(params=["notebook", "report"])
def board(request, sweep, runs_dir, tmp_path):
    """The sweep's leaderboard, with a kernel or with no network at all."""
    if request.param == "notebook":
        cell = f"import torsh_widget as tw\ntw.Monitor('fit-*', dir={str(runs_dir)!r})"
        notebook = request.getfixturevalue("open_notebook")(cell)
        notebook.run(0)
        expect(notebook.monitor().locator(".top .position")).to_contain_text("18 finished")
        return Board(notebook.monitor())
    with closing(tw.Monitor("fit-*")) as monitor:
        monitor.save_html(tmp_path / "sweep.html")
    page = request.getfixturevalue("page")
    page.goto((tmp_path / "sweep.html").as_uri())
    return Board(MonitorView(page.locator(".torsh-monitor")))


def numbers(cells):
    return [float(text.replace(",", "")) for text in cells.all_inner_texts()]


def test_a_sweep_is_ranked_sorted_and_filtered_as_pandas_does_it(board, sweep):
    ranked = sweep.sort_values("best.val_loss")
    expect(board.names).to_have_text(list(ranked.name))
    assert numbers(board.column("best.val_loss")) == pytest.approx(list(ranked["best.val_loss"]), rel=1e-3)
    expect(board.leader).to_contain_text(f"Best: {ranked.name.iloc[0]}, with the lowest best.val_loss")
    expect(board.column("config.width")).to_have_count(0)
    board.pick("Columns", "config.width")
    expect(board.column("config.width")).to_have_text(["4"] * len(sweep))

    board.sort_by("config.lr")
    expect(board.names).to_have_text(list(ranked.sort_values("lr", kind="stable").name))
    board.sort_by("best.val_loss")
    for typed, query in {
        "lr=1e-2": "lr == 0.01",
        "lr < 0.1 config.seed>=1": "lr < 0.1 and seed >= 1",
        "lr=0.1,0.001 opt.name!=plain": "lr != 0.01 and optimizer != 'plain'",
        "MOMENT -tag:first": "optimizer == 'momentum' and seed != 0",
        "val_loss<1 status:finished": "`best.val_loss` < 1",
    }.items():
        board.filter.fill(typed)
        expect(board.names).to_have_text(list(ranked.query(query).name))
        expect(board.count).to_have_text(f"{len(ranked.query(query))} of 18 runs")
    saved = board.saved()
    assert list(saved["last.val_loss"]) == pytest.approx(
        list(ranked.query(query)["last.val_loss"]), rel=1e-12
    )

    for typed, why in {
        "rate=1": "No run has a setting",
        "lr<fast": "a number",
        "lr<": "Write a word",
    }.items():
        board.filter.fill(typed)
        expect(board.leader).to_contain_text(re.compile(f"“{typed}” is ignored.*{why}"))
        expect(board.count).to_have_text("18 runs")
    board.filter.fill("")
    board.pick("Filter by", "opt.name=plain")
    expect(board.names).to_have_text(list(ranked.query("optimizer == 'plain'").name))


def test_groups_have_the_mean_and_spread_of_pandas_and_a_point_selects_its_run(board, sweep):
    board.monitor.press("Group all but the seed")
    groups = sweep.groupby(["lr", "optimizer"])["best.val_loss"].agg(["mean", "std"]).sort_values("mean")
    expect(board.names).to_have_text([f"lr={lr}, opt.name={name}" for lr, name in groups.index])
    expect(board.count).to_have_text("18 runs in 6 groups")
    shown = [text.split(" ± ") for text in board.column("best.val_loss").all_inner_texts()]
    assert np.array(shown, float) == pytest.approx(groups.to_numpy(), rel=1e-2)
    saved = board.saved()[["best.val_loss.mean", "best.val_loss.std"]]
    assert saved.to_numpy() == pytest.approx(groups.to_numpy(), rel=1e-12)

    points = board.points()
    runs = sweep.set_index("name").loc[points["name"]]
    assert points["x"] == pytest.approx(list(np.log10(runs.lr)))
    assert points["y"] == pytest.approx(list(np.log10(runs["best.val_loss"])))
    expect(board.locator(".against .note")).to_have_text("Log scale in x and y.")
    worst = runs["best.val_loss"].idxmax()
    plot = board.locator(".against .body")
    script = "({plot: {frame}}, [x, y]) => ({x: frame.x_scale.compute(x), y: frame.y_scale.compute(y)})"
    place = [math.log10(runs.lr[worst]), math.log10(runs["best.val_loss"].max())]
    plot.click(position=plot.evaluate(script, place))
    expect(board.locator('tr[aria-selected="true"] button')).to_have_text(worst)
    expect(board.locator(".selected b")).to_have_text(worst)

    board.card.get_by_label("Setting of the plot").select_option("config.opt.name")
    board.filter.fill("seed=1")
    wait_until(lambda: sorted(map(round, board.points()["x"])) == [0, 0, 0, 1, 1, 1])

    board.filter.fill("lr=0.01 opt.name=plain")
    board.monitor.open_tab("Overview")
    seeds = sweep.query("lr == 0.01 and optimizer == 'plain'")
    means = pd.DataFrame(list(seeds["losses"])).mean().to_dict()
    wait_until(lambda: board.monitor.curve() == pytest.approx(means, rel=1e-12))


def test_values_that_differ_look_different_and_what_is_no_number_comes_last(report):
    sizes = [1, "1", True, 2**60 + 1, 2**60, None]
    scores = [0.91234561, 0.91234562, math.nan, 0.5, 0.7, None]
    names = [
        finish(f"r{at}", {"size": size, "__proto__": at}, **({"val_acc": score} if score else {}))
        for at, (size, score) in enumerate(zip(sizes, scores, strict=True))
    ]
    board = Board(report(*names, leaderboard={"sort": ["last.val_acc", True]}))
    expect(board.column("last.val_acc")).to_have_text(
        ["0.91234562", "0.91234561", "0.7000", "0.5000", "NaN", ""]
    )
    expect(board.column("config.size")).to_have_text(['"1"', "1", str(2**60), str(2**60 + 1), "true", "null"])
    board.sort_by("last.val_acc")
    expect(board.names).to_have_text(["r3", "r4", "r0", "r1", "r2", "r5"])
    for typed, name in {"1": "r0", '"1"': "r1", "True": "r2", str(2**60 + 1): "r3", "None": "r5"}.items():
        board.filter.fill(f"size={typed}")
        expect(board.names).to_have_text([name])


def test_no_run_or_group_passes_for_the_best_without_a_word(report):
    with suppress(MemoryError), tw.Publisher("crashed", config={"lr": 1, "depth": 2}) as pub:
        pub.log(step=0, loss=1.0, val_acc=0.9, heat=1.0)
        raise MemoryError
    names = [
        "crashed",
        finish("sound", {"lr": 1, "depth": 3}, val_acc=0.8, heat=2.0),
        finish("broken", {"lr": 1, "depth": 3}, val_acc=math.nan),
        finish("silent", {"lr": 1, "depth": 3}, heat=3.0),
        finish("bare", {"depth": 3}, val_acc=0.1),
    ]
    board = Board(report(*names, leaderboard={"result": "last.val_acc"}))
    expect(board.leader).to_contain_text(re.compile(r"crashed.*0.9000 \(failed.*no finding: sound, 0.8000"))
    board.sort_by("verdict")
    expect(board.column("verdict").first).not_to_be_empty()
    expect(board.column("verdict").last).to_be_empty()
    board.line("crashed").locator("td").nth(1).click()
    expect(board.locator(".selected")).to_contain_text("MemoryError")
    board.sort_by("last.heat")
    expect(board.leader).to_contain_text("No best is marked")
    expect(board.locator(".winner")).to_have_count(0)

    board = Board(report(*names, group_by=["config.lr", "rate"], leaderboard={"result": "last.val_acc"}))
    expect(board.names).to_have_text(["lr=1", "no lr"])
    expect(board.column("last.val_acc")).to_have_text(["0.8500 ± 0.0707 (2 of 4)", "0.1000"])
    expect(board.column("status")).to_have_text(["4 runs: 1 failed", "1 run"])
    expect(board.column("verdict").first).to_contain_text("1 NaN, 1 with no value; differ in depth")
    expect(board.leader).to_contain_text("(1 failed")
    expect(board.leader).to_contain_text("Not grouped by “rate”")
    board.monitor.press("lr=1")
    expect(board.names).to_have_text(["lr=1", "crashed", "sound", "broken", "silent", "no lr"])


def test_one_run_has_no_controls(report):
    board = Board(report(finish("only", {"lr": 0.1}, val_loss=0.25)))
    expect(board.names).to_have_text(["only"])
    expect(board.filter).to_be_hidden()
    expect(board.locator(".beside")).to_contain_text("0.250")


def test_of_5000_runs_only_those_in_view_are_in_the_page(page, tmp_path):
    rows = [ended_row(number) for number in range(5000)]
    states = [tw.load(finish("open"))._state]
    save_report(tmp_path / "report.html", states, {}, Listing(rows, [rows[0].key], sweep="*"))
    page.goto((tmp_path / "report.html").as_uri())
    board = Board(MonitorView(page.locator(".torsh-monitor")))
    expect(board.count).to_have_text("5,000 runs")
    expect(board.names.first).to_have_text("run 4999")
    expect(board.locator(".notes")).to_contain_text("4,999 of 5,000 ticked runs not drawn: this report")
    board.locator(".board").evaluate("(box) => box.scrollTo(0, box.scrollHeight)")
    expect(board.line("run 0")).to_be_in_viewport()
    assert board.names.count() < 60
    board.filter.fill("seed=3")
    expect(board.count).to_have_text("1,000 of 5,000 runs")
    expect(board.line("run 4998")).to_be_in_viewport()


def test_live_rows_stay_under_the_pointer_and_choices_reach_the_kernel(open_notebook, tmp_path):
    for value in (0.2, 0.5):
        with tw.Publisher("try/old", dir=tmp_path, config={"lr": 0.1}) as pub:
            pub.log(step=0, loss=1.0, val_acc=value)
    notebook = open_notebook(
        f"import torsh_widget as tw\nmonitor = tw.Monitor('try/*', dir={str(tmp_path)!r})\nmonitor"
    )
    with tw.Publisher("try/new", dir=tmp_path, config={"lr": 0.2}) as pub:
        pub.log(step=0, loss=1.0, val_acc=0.4)
        notebook.run(0)
        board = Board(notebook.monitor())
        expect(board.column("best.val_acc")).to_have_text(["0.5000", "0.4000"])
        board.column("status").first.hover()
        pub.log(step=1, loss=1.0, val_acc=0.6)
        expect(board.column("best.val_acc")).to_have_text(["0.5000", "0.6000"])
        expect(board.leader).to_contain_text("(still running")
        board.filter.hover()
        expect(board.names).to_have_text(["new", "old"])

    ticks = board.locator(".board td input")
    board.card.get_by_label("Draw all of these runs").uncheck()
    expect(ticks.last).not_to_be_checked()
    board.column("status").last.click()
    board.monitor.press("Draw only this")
    expect(ticks.last).to_be_checked()
    wait_until(lambda: notebook.evaluate("[key[-3:] for key in monitor._unticked]") == ["new"])
    board.monitor.press("Compare attempt")
    expect(board.names).to_have_text(["new", "old", "old (attempt 0)"])
    expect(board.column("best.val_acc").last).to_have_text("0.2000")
    board.pick("Group by", "lr")
    wait_until(lambda: notebook.evaluate("monitor.group_by") == ["lr"])
    notebook.evaluate("setattr(monitor, 'group_by', [])")
    board.card.get_by_role("button", name="try/new").click()
    expect(board.monitor.locator(".top .name")).to_have_text("try/new")


def test_the_plot_follows_log_y_and_sets_a_diverged_run_apart(report):
    for name, lr, losses in (("a", 1, [1.0] * 60), ("b", 2, [10.0] * 60), ("c", 3, 30.0 ** np.arange(60))):
        with tw.Publisher(name, config={"lr": lr}) as pub:
            for loss in losses:
                pub.log(loss=loss)
    board = Board(report("a", "b", "c", log_y=True, leaderboard={"plot": True}))
    low, high, far = sorted(board.points()["y"])
    assert (low, high) == pytest.approx((0, 1))
    assert high < far < 2
