"""Remakes the README's picture from the demo job in a real JupyterLab: `make screenshot`."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from .lab import Lab, Notebook, chromium

# A server's default font is much wider than a desktop's.
FONT = ":root { --jp-ui-font-family: Inter, system-ui, sans-serif !important }"
TENTH_EPOCH_OR_LATER = re.compile(r"epoch \d\d/")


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
                # Polling the plot would take a core from the job, and show in its throughput.
                monitor.locator(".position").get_by_text(TENTH_EPOCH_OR_LATER).wait_for(timeout=300_000)
                notebook.page.locator(".jp-Cell").first.screenshot(path=picture)
            finally:
                job.terminate()
        finally:
            lab.close()


if __name__ == "__main__":
    main(sys.argv[1])
