"""From the banner to the slow line."""

from ..lines.test_verdicts import SLOW, USUAL, straggling
from ..waiting import wait_until

MARKUP = "/code/<img src=x onerror=alert(1)>.py:7 in <module>"


def rows(monitor):
    lines = monitor.panel("hot_lines").locator(".scroll .line").all_inner_texts()
    return [" ".join(text.split()) for text in lines]


def write_job(folder):
    for script in straggling([*USUAL, (SLOW, "forward", 30), (MARKUP, "wait", 5)]):
        script.write(folder / "lines")


def test_show_leads_from_the_banner_to_the_line(open_notebook, lab):
    write_job(lab.runs)
    notebook = open_notebook('import torsh_widget as tw\ntw.Monitor("lines")')
    notebook.run(0)
    monitor = notebook.monitor()
    monitor.element.get_by_text(SLOW).first.wait_for()
    monitor.element.get_by_text("show", exact=True).first.click()
    wait_until(lambda: rows(monitor)[:1] == ["model.py:31 in forward 30 ms –"], what=lambda: rows(monitor))
    assert monitor.panel("hot_lines").locator(".named .where").get_attribute("title") == SLOW


def test_a_report_shows_each_ranks_lines_beside_its_peers(report, runs_dir):
    write_job(runs_dir)
    monitor = report("lines")
    monitor.open_tab("Ranks")
    wait_until(lambda: len(rows(monitor)) == 6)
    assert "<img src=x onerror=alert(1)>.py:7 in <module> waits for ranks 5 ms –" in rows(monitor)
    monitor.panel("rank_table").locator("tbody tr").first.click()
    wait_until(lambda: rows(monitor)[0] == "train.py:30 in main 28 ms 28 ms", what=lambda: rows(monitor))
    assert "rank 0" in monitor.panel("hot_lines").locator(".head").inner_text()
