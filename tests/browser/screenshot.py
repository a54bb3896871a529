"""Remakes the README's picture from the demo job in a real JupyterLab: `make screenshot`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ..waiting import wait_until
from .lab import Lab, Notebook, chromium

# A server's default font is much wider than a desktop's.
FONT = ":root { --jp-ui-font-family: Inter, system-ui, sans-serif !important }"


def main(picture):
    with tempfile.TemporaryDirectory() as home, chromium() as browser:
        lab = Lab(Path(home))
        try:
            cell = 'import torsh_widget as tw\ntw.Monitor("demo")'
            notebook = Notebook(browser, lab, lab.write([cell]), height=900, scale=1.5)
            notebook.page.add_style_tag(content=FONT)
            notebook.run(0)
            monitor = notebook.monitor()
            monitor.element.wait_for()
            job = subprocess.Popen(
                [sys.executable, "-m", "torsh_widget", "demo"], env=os.environ | lab.shared
            )
            try:
                wait_until(lambda: max(monitor.curve(), default=0) > 950, timeout=300)
                notebook.page.locator(".jp-Cell").first.screenshot(path=picture)
            finally:
                job.terminate()
        finally:
            lab.close()


if __name__ == "__main__":
    main(sys.argv[1])
