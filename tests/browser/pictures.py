"""Remakes the manual's pictures from real jobs in a real JupyterLab: `make pictures`.

The notebooks' cells are the manual's own examples, so a picture shows what its page's reader gets.
The names of scenes, after the folder, remake only those.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import nbformat
from PIL import Image

from ..frameworks.launching import TORCHRUN
from ..manual.pages import DOCS, blocks
from ..waiting import wait_until
from .lab import Lab, Notebook, chromium

# A server's default font is much wider than a desktop's.
STYLE = """
    :root { --jp-ui-font-family: Inter, system-ui, sans-serif !important }
    .jp-cell-toolbar { display: none !important }
"""
SWEEP = DOCS.parent / "notebooks" / "sweep.ipynb"
SIXTH_EPOCH_OR_LATER = re.compile(r"epoch ([6-9]|\d\d)/")


class Camera:
    """Opens notebooks, and saves pictures of their Monitors in a folder."""

    def __init__(self, browser, lab, folder):
        self.browser, self.lab, self.folder = browser, lab, folder

    @contextmanager
    def notebook(self, cells):
        path = self.lab.write(cells)
        with closing(Notebook(self.browser, self.lab, path, width=1200, height=1800, scale=1.5)) as notebook:
            notebook.page.add_style_tag(content=STYLE)
            yield notebook

    def save(self, name, monitor, tab="Overview", frame=None):
        monitor.element.page.mouse.move(0, 0)
        wait_until(lambda: monitor.is_drawn(tab), timeout=60)
        path = self.folder / f"{name}.png"
        (frame or monitor.element).screenshot(path=path)
        # A palette makes the file a third of the size.
        Image.open(path).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1).save(
            path, optimize=True
        )
        print(f"{path} ({path.stat().st_size // 1000} kB)")


def wait_for_sixth_epoch(monitor):
    # Polling a plot would take a core from the job, and show in its throughput.
    monitor.locator(".position").get_by_text(SIXTH_EPOCH_OR_LATER).wait_for(timeout=300_000)


def cell_with(text, cells):
    return next(index for index, cell in enumerate(cells) if text in cell)


def tour(camera):
    cells = blocks(DOCS / "tour.md", "python")
    with camera.notebook(cells) as notebook:
        notebook.run(cell_with("def train(", cells))
        notebook.run(cell_with('tw.Monitor("first")', cells))
        first = notebook.monitor()
        first.element.wait_for()
        notebook.run(cell_with('train("first"', cells), wait=False)
        wait_for_sixth_epoch(first)
        camera.save("first-run", first)

        notebook.run(cell_with('train("second"', cells))
        both = notebook.monitor(1)
        both.element.scroll_into_view_if_needed()
        wait_until(lambda: both.curve(index=1), timeout=60)
        camera.save("two-runs", both)


def sweep(camera):
    cells = [cell.source for cell in nbformat.read(SWEEP, as_version=4).cells if cell.cell_type == "code"]
    with camera.notebook(cells) as notebook:
        for text in ("def train(", "tw.Monitor(", "itertools.product("):
            notebook.run(cell_with(text, cells))
        monitor = notebook.monitor()
        monitor.locator(".top .position").get_by_text("24 runs").wait_for()
        wait_until(lambda: monitor.locator(".against .body").evaluate("(body) => body.plot?.is_idle"))
        monitor.element.scroll_into_view_if_needed()
        camera.save("leaderboard", monitor, "Runs")
        notebook.run(cell_with("monitor.group_by", cells))
        monitor.open_tab("Overview")
        wait_until(lambda: monitor.source("panel:loss", "band")["x"])
        camera.save("groups", monitor)


def resumed_job(camera):
    cells = blocks(DOCS / "how-to" / "resume-a-job.md", "python")
    with camera.notebook(cells) as notebook:
        notebook.run(cell_with("def train(", cells))
        notebook.run(cell_with("tw.Monitor(", cells))
        monitor = notebook.monitor()
        monitor.press("superseded")
        wait_until(lambda: monitor.source("loss", "superseded")["x"], timeout=60)
        camera.save("resumed", monitor, frame=monitor.panel("loss"))


def demo(camera):
    with camera.notebook(['import torsh_widget as tw\ntw.Monitor("demo")']) as notebook:
        notebook.run(0)
        monitor = notebook.monitor()
        monitor.element.wait_for()
        command = [sys.executable, "-m", "torsh_widget", "demo"]
        with subprocess.Popen(command, env=os.environ | camera.lab.shared) as job:
            try:
                wait_for_sixth_epoch(monitor)
                camera.save("monitor", monitor, frame=notebook.page.locator(".jp-Cell").first)
                monitor.open_tab("Ranks")
                camera.save("ranks", monitor, "Ranks")
            finally:
                job.terminate()


def layers(camera):
    command = [sys.executable, Path(__file__).with_name("diverging_job.py"), "gpt"]
    subprocess.run(command, env=os.environ | camera.lab.shared, check=True)
    with camera.notebook(['import torsh_widget as tw\ntw.Monitor("gpt")']) as notebook:
        notebook.run(0)
        monitor = notebook.monitor()
        monitor.open_tab("Layers")
        wait_until(lambda: "pending" not in monitor.locator(".state").text_content())
        notebook.page.evaluate("document.activeElement.blur()")
        camera.save("layers", monitor, "Layers")


def slow_line(camera):
    script = DOCS.parent / "notebooks" / "train_ddp.py"
    # A short path, such as a reader's would be.
    with tempfile.TemporaryDirectory(prefix="job") as folder:
        options = [shutil.copy(script, folder), "--name", "slow", "--epochs", "4", "--compressed-rank", "1"]
        subprocess.run([sys.executable, *TORCHRUN, *options], env=os.environ | camera.lab.shared, check=True)
    with camera.notebook(['import torsh_widget as tw\ntw.Monitor("slow")']) as notebook:
        notebook.run(0)
        monitor = notebook.monitor()
        monitor.open_tab("Ranks")
        wait_until(lambda: monitor.panel("hot_lines").locator(".named").count())
        notebook.page.evaluate("document.activeElement.blur()")
        camera.save("hot-lines", monitor, "Ranks")


def media_at(monitor, step):
    monitor.open_tab("Media")
    monitor.locator(".exhibit img").first.wait_for()
    monitor.element.get_by_role("slider", name="Step of the media").fill(str(step))
    wait_until(lambda: set(monitor.locator(".exhibit .at").all_inner_texts()) == {f"step {step}"})
    monitor.element.page.evaluate("document.activeElement.blur()")
    return monitor


def media(camera):
    cells = blocks(DOCS / "how-to" / "see-what-the-model-makes.md", "python")
    with camera.notebook(cells) as notebook:
        notebook.run(cell_with("def train(", cells))
        notebook.run(cell_with('tw.Monitor("painter")', cells))
        camera.save("media", media_at(notebook.monitor(), 150), "Media")
        notebook.run(cell_with('train("painter-slow"', cells))
        camera.save("media-runs", media_at(notebook.monitor(1), 60), "Media")


SCENES = {scene.__name__: scene for scene in (tour, sweep, resumed_job, demo, layers, slow_line, media)}


def main(folder, names):
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home, chromium() as browser, closing(Lab(Path(home))) as lab:
        for name in names or SCENES:
            SCENES[name](Camera(browser, lab, folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
