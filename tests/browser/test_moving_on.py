"""A Monitor with no name, and several open Publishers in one cell."""

from playwright.sync_api import expect

# B trains for longer than the 2 s after which A counts as set aside.
TRAINING = """
for name, total in (("A", 100), ("B", 10), ("C", None)):
    pub = publishers[name] = tw.Publisher(name, total_steps=total)
    while not os.path.exists(os.path.join(gates, name)):
        if name != "B" or (steps := steps + 1) <= total:
            with pub.step():
                pub.log(loss=1.0)
        time.sleep(0.5)
"""


def test_it_leaves_a_run_that_was_set_aside_before_or_at_its_total(open_notebook, tmp_path):
    gates = tmp_path / "gates"
    gates.mkdir()
    notebook = open_notebook(
        "import os, time\nimport torsh_widget as tw\n"
        f"os.environ['TORSH_WIDGET_DIR'] = {str(tmp_path / 'runs')!r}\n"
        f"gates, publishers, steps = {str(gates)!r}, {{}}, 0\ntw.Monitor()",
        TRAINING,
        spoils_kernel=True,
    )
    notebook.run(0)
    monitor = notebook.monitor()
    expect(monitor.element).to_be_visible()
    notebook.run(1, wait=False)
    for name in "ABC":
        expect(monitor.locator(".top .name")).to_have_text(name)
        if name == "B":
            expect(monitor.locator(".header")).to_contain_text("10 / 10")
        (gates / name).touch()
