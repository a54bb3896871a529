"""Choosing the header, the Overview and the x axis in the page."""

import numpy as np
from playwright.sync_api import expect

import torsh_widget as tw

from ..streams import Script
from ..waiting import wait_until
from .test_saved_plots import csv_of

TRILLION = 10**12


def publish(name, scale=1):
    with tw.Publisher(name) as pub:
        pub.define("bleu", x="lr")
        for step in range(100):
            values = {"loss": 1 / (1 + step), "acc": scale * step / 100, "val_acc": step / 200, "bleu": step}
            pub.log(values, step=step, lr=abs(step - 50), tokens=(step + 1) * (TRILLION // 10 + 1))


def titles(monitor):
    return monitor.locator('[data-tab="Overview"] .card:visible:not(.time_bar) .title')


def add(monitor, where, name):
    box = monitor.element.get_by_label(f"Add to {where}")
    box.fill(name)
    box.press("Enter")


def test_the_page_and_the_traits_follow_each_other(open_notebook):
    publish("chosen")
    notebook = open_notebook(
        'import torsh_widget as tw\nm = tw.Monitor("chosen", panels="loss", headline="acc")\nm'
    )
    notebook.run(0)
    monitor = notebook.monitor()
    expect(titles(monitor)).to_have_text(["loss"])
    monitor.press("edit")
    add(monitor, "Plots", "*acc")
    add(monitor, "Header", "val_acc")
    wait_until(lambda: monitor.curve("panel:acc,val_acc", 1) == {step: step / 200 for step in range(100)})
    expect(monitor.locator(".figure").nth(1)).to_have_text("val_acc0.495")
    monitor.press("Move *acc up")
    expect(titles(monitor)).to_have_text(["*acc", "loss"])
    monitor.press("Join loss to the plot above")
    expect(titles(monitor)).to_have_text(["acc, val_acc, loss"])
    monitor.press("edit")
    monitor.open_tab("Metrics")
    monitor.locator(".catalogue").get_by_role("button", name="lr", exact=True).click()
    monitor.press("Pin lr")
    wanted = [["lr", ["*acc", "loss"]], ["acc", "val_acc"]]
    wait_until(lambda: notebook.evaluate("[m.panels, m.headline]") == wanted)

    monitor.open_tab("Overview")
    monitor.element.get_by_label("x axis").select_option("tokens")
    wait_until(lambda: monitor.curve("panel:lr").get(TRILLION + 10) == 41)
    assert notebook.evaluate("m.x_axis") == "tokens"
    body = monitor.panel("panel:lr").locator(".body")
    expect(body).to_have_attribute("data-unit", "tokens")
    notebook.evaluate("setattr(m, 'window', (8, 10))")
    wait_until(lambda: monitor.range("panel:lr")[1] < 1.2 * TRILLION)
    body.hover(position={"x": body.bounding_box()["width"] / 2 + 20, "y": 60})
    expect(notebook.page.locator(".bk-tooltip-content:visible")).to_contain_text("tokens1,000,000,000,010")

    monitor.press("edit")
    monitor.press("Reset Plots")
    expect(titles(monitor).first).to_have_text("Loss")
    wait_until(lambda: notebook.evaluate("m.panels") == [])


def test_a_report_is_rearranged_with_no_kernel(report):
    publish("job")
    monitor = report("job", panels=[["acc", "bleu"], "valacc"])
    expect(titles(monitor)).to_have_text(["acc", "bleu", "valacc"])  # two x axes cannot share a plot
    expect(monitor.panel("panel:valacc")).to_contain_text("Did you mean “val_acc”")
    monitor.press("edit")
    monitor.press("Remove valacc")
    add(monitor, "Plots", "val_acc")
    monitor.press("Join val_acc to the plot above")
    expect(titles(monitor)).to_have_text(["acc, val_acc", "bleu"])
    add(monitor, "Plots", "nothing")
    expect(monitor.locator(".editor")).to_contain_text("“nothing” is not in this report.")
    add(monitor, "Header", "acc")
    expect(monitor.locator(".figure").nth(2)).to_have_text("acc0.990")
    monitor.element.page.keyboard.press("Escape")
    expect(monitor.locator(".editor")).to_be_hidden()
    assert not monitor.faults()


def test_a_plot_with_its_own_x_shows_the_steps_in_view_and_moves_no_other(report):
    publish("job")
    monitor = report("job", panels=["bleu", "acc"], window=[60, 80], follow=False, smoothing=0.5)
    wait_until(lambda: monitor.curve("panel:bleu") == {step - 50: step for step in range(60, 81)})
    expect(monitor.panel("panel:bleu").locator(".body")).to_have_attribute("data-unit", "lr")
    smooth = tw.load("job").series("bleu").ewm(alpha=0.5).mean().loc[60:80]
    assert np.allclose(list(monitor.curve("panel:bleu", source="smooth").values()), smooth)
    monitor.model("panel:bleu", "x", "(range) => { range.setv({start: 12, end: 14}) }")
    wait_until(lambda: monitor.range("panel:bleu") == [9.5, 30.5])
    assert monitor.range("panel:acc") == [59.5, 80.5]


def test_several_runs_share_a_plot_of_several_metrics(report):
    publish("one")
    publish("two", scale=2)
    monitor = report("one", "two", panels=[["acc", "val_acc"]])
    ends = [monitor.curve("panel:acc,val_acc", index)[99] for index in range(4)]
    assert sorted(ends) == [0.495, 0.495, 0.99, 1.98]
    expect(monitor.panel("panel:acc,val_acc").locator(".styles > span")).to_have_text(["acc", "val_acc"])


def test_a_findings_link_brings_its_plot_until_the_zoom_ends(report, runs_dir):
    steps = np.arange(300)
    Script().rows(steps, loss=np.where(steps < 200, 1.0, np.nan), acc=0.5).goodbye().write(runs_dir / "job")
    monitor = report("job", panels=["acc"])
    monitor.locator(".banner .show").first.click()
    expect(titles(monitor)).to_have_text(["Loss", "acc"])
    wait_until(lambda: 200 in monitor.source("loss", "non_finite")["x"])
    monitor.press("show all")
    expect(titles(monitor)).to_have_text(["acc"])


def test_enter_as_it_is_typed_adds_a_plot_and_breaks_a_notes_line(open_notebook):
    publish("typed")
    notebook = open_notebook('import torsh_widget as tw\nm = tw.Monitor("typed", panels="loss")\nm')
    notebook.run(0)
    monitor, keyboard = notebook.monitor(), notebook.page.keyboard
    monitor.press("edit")
    monitor.element.get_by_label("Add to Plots").click()
    keyboard.type("lr\n")
    wait_until(lambda: notebook.evaluate("m.panels") == ["loss", "lr"])
    monitor.open_tab("Details")
    expect(monitor.locator(".edit > button")).to_be_hidden()
    expect(monitor.locator(".editor")).to_be_hidden()
    monitor.element.get_by_label("Add a tag").click()
    keyboard.type("best\n")
    monitor.element.get_by_label("Note", exact=True).click()
    keyboard.type("one\ntwo")
    keyboard.press("Control+Enter")
    wait_until(lambda: notebook.evaluate("[m.run.tags, m.run.note]") == [["best"], "one\ntwo"])


def test_a_new_metric_joins_the_loss_past_the_plots_of_speed(report):
    publish("job")
    monitor = report("job", panels=["Loss", "Throughput"])
    monitor.press("edit")
    refused = monitor.element.get_by_label("Join Throughput to the plot above")
    expect(refused).to_have_attribute("title", "Not possible: this built-in plot cannot be shared")
    add(monitor, "Plots", "acc")
    monitor.press("Join acc to Loss")
    expect(titles(monitor)).to_have_text(["loss, acc", "Throughput"])


def test_a_mean_of_several_values_is_not_called_logged(report):
    with tw.Publisher("episodes") as pub:
        pub.define("reward", x="samples")
        for step, rewards in enumerate([[1], [2, 3, 7], [5]]):
            pub.log(step=step, samples=10)
            for reward in rewards:
                pub.log(step=step, reward=reward)
    monitor = report("episodes", panels=["reward"])
    card = monitor.panel("panel:reward")
    table = csv_of(card)[1]
    assert list(table.meaning) == ["logged", "mean of the 3 values logged at this step", "logged"]
    assert (list(table.plotted_samples), list(table.value)) == ([10, 20, 30], [1, 4, 5])
    card.locator(".body").hover()
    expect(card.page.locator(".bk-tooltip-content:visible")).to_contain_text("mean of 3 values4")


def test_the_kernel_counts_the_values_of_a_long_curve_for_its_csv(open_notebook):
    with tw.Publisher("long") as pub:
        for step in [0, *range(20_000)]:
            pub.log(step=step, loss=step)
    notebook = open_notebook('import torsh_widget as tw\ntw.Monitor("long")')
    notebook.run(0)
    monitor = notebook.monitor()
    wait_until(lambda: 19_999 in monitor.curve())
    meanings = csv_of(monitor.panel("loss"))[1].meaning.value_counts().to_dict()
    assert meanings == {"logged": 19_999, "mean of the 2 values logged at this step": 1}
