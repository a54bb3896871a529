"""The Details tab: what made a run, how runs differ, and editing tags and the note."""

from playwright.sync_api import expect

import torsh_widget as tw

from ..ui.edited_jobs import Repository
from ..waiting import wait_until

MARKUP = "<img src=x onerror=window.hacked=1>"


def open_details(monitor):
    monitor.open_tab("Details")
    wait_until(lambda: monitor.is_drawn("Details"))
    return monitor.panel("details")


def rows_of(panel):
    return panel.locator("tbody tr:visible").evaluate_all(
        "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.innerText))"
    )


def test_tags_and_the_note_are_edited_also_while_a_cell_runs(open_notebook, lab, tmp_path):
    Repository(tmp_path / "code").train("tagged", 0.1, f"private = '{MARKUP}'")
    run, signal = tw.load("tagged"), tmp_path / "go on"
    busy = f"import os, time\nwhile not os.path.exists({str(signal)!r}): time.sleep(0.05)"
    notebook = open_notebook("import torsh_widget as tw\ntw.Monitor('tagged')", busy)
    notebook.run(0)
    panel = open_details(notebook.monitor())
    tags, said = panel.locator(".tag > span"), panel.locator(".said")
    field, note = panel.get_by_label("Add a tag"), panel.get_by_label("Note")
    expect(panel.locator(".added").last).to_have_text(f"+private = '{MARKUP}'")
    assert ["model.width", "64"] in rows_of(panel)
    assert notebook.monitor().faults() == []

    field.fill(MARKUP)
    field.press("Enter")
    panel.get_by_label("Remove the tag mnist").click()
    wait_until(lambda: run.tags == [MARKUP])
    field.fill("x" * 101)
    field.press("Enter")
    expect(said).to_contain_text("up to 100 characters")
    expect(field).to_have_value("x" * 101)

    note.fill("half a thought")
    run.tags.append("theirs")
    expect(tags).to_have_text([MARKUP, "theirs"])
    expect(note).to_have_value("half a thought")
    note.press("Control+Enter")
    expect(said).to_have_text("Stored.")
    assert run.note == "half a thought"

    notebook.run(1, wait=False)
    wait_until(notebook.is_running_a_cell)
    field.fill("late")
    field.press("Enter")
    expect(said).to_contain_text("Not stored yet")
    expect(panel.locator(".unstored > span")).to_have_text("late")
    signal.touch()
    expect(said).to_have_text("Stored.")
    assert run.tags == [MARKUP, "theirs", "late"]

    notebook.command("docmanager:save")
    assert "torsh" in notebook.path.read_text()
    assert "private =" not in notebook.path.read_text()
    assert notebook.page.evaluate("window.hacked") is None


def test_the_ticked_runs_are_compared_offline(browser, report, tmp_path):
    repository = Repository(tmp_path / "code")
    for name, lr, line in (("a", 0.1, "drop = 1"), ("b", 0.1, "drop = 2"), ("c", 0.5, "drop = 2")):
        repository.train(name, lr, line)

    panel = open_details(report("a", "b", "c", diff=True))
    assert ["lr", "0.1", "0.1", "0.5"] in rows_of(panel)
    assert panel.locator(".added").all_inner_texts() == ["+drop = 1", "+drop = 2", "+drop = 2"]
    expect(panel.locator(".shared")).to_have_count(3)
    expect(panel).to_contain_text("Changed alike in all: data.py")

    panel = open_details(monitor := report("a", "b"))
    assert [row[0] for row in rows_of(panel)] == ["test_acc", "command", "uncommitted changes"]
    expect(panel).to_contain_text("No difference in the recorded settings")
    expect(panel).to_contain_text("The changes themselves are left out")
    assert monitor.faults() == []
    panel.get_by_role("button", name="b", exact=True).first.click()
    expect(panel).to_contain_text("A report cannot change tags")
    expect(panel.get_by_label("Add a tag")).to_be_hidden()
    assert ["commit", repository.commit] in rows_of(panel)


def test_what_is_not_known_of_a_file_is_not_called_unchanged(browser, report, tmp_path):
    repository = Repository(tmp_path / "code")
    with tw.Publisher("bare", info=False) as pub:
        pub.log(loss=1.0)
    (extra := repository.path / "extra.txt").write_text("a longer line than the others have\n")
    repository.train("untracked", 0.1, "drop = 1")
    repository.git("add", extra.name)
    repository.train("small", 0.1, "drop = 1")
    for number in range(210):
        (repository.path / f"{number}.py").write_text("")
    repository.git("add", ".")
    repository.train("crowded", 0.1, "drop = 1")

    panel = open_details(report("bare", "untracked", "small", "crowded", diff=True))
    fold = panel.locator("details", has_text="extra.txt")
    fold.evaluate("(fold) => { fold.open = true; }")
    cells = fold.locator("td")
    expect(cells).to_contain_text(
        ["not recorded", "git did not track", "+a longer line", "files are left out"]
    )
    lefts = "(cells) => cells.map((cell) => Math.round(cell.getBoundingClientRect().left))"
    assert cells.evaluate_all(lefts) == panel.locator("thead").last.locator("th").evaluate_all(lefts)
    expect(panel.locator(".caution")).to_contain_text("The diff is not whole")
    expect(open_details(report("bare", "small"))).not_to_contain_text("What made them")


def test_many_runs_are_summed_up_by_value(report):
    for seed in range(8):
        with tw.Publisher(f"r{seed}", config={"seed": seed, "amp": seed == 7, "lr": 0.1}, info=False) as pub:
            pub.log(loss=1.0)
    panel = open_details(report(*(f"r{seed}" for seed in range(8))))
    assert rows_of(panel) == [["seed", "another in each run"], ["amp", "false 7 runs\ntrue “r7”"]]
