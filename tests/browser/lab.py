"""A real Jupyter server on loopback, and a notebook open in a real Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import sync_playwright

from ..waiting import wait_until

UNWANTED_FEATURES = [
    # Each window would load two pages for its address bar, which take longer than most of ours.
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    # Chromium reads only the last such list, so this one repeats what we need of Playwright's.
    "AimEnabled",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "HttpsUpgrades",
    "LensOverlay",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PaintHolding",
    "PreconnectToSearch",
]
QUIET_BROWSER = [
    f"--disable-features={','.join(UNWANTED_FEATURES)}",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    # Voila's page links to fonts on the web.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
QUIET_FIREFOX = {
    "app.normandy.enabled": False,
    "app.update.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.update.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    # Whatever is left cannot look up a name, by itself or through a proxy.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
}
PATIENCE_MS = 120_000
ZONE = "America/New_York"  # of the pages that show reports
BROWSER = os.environ.get("TEST_BROWSER", "chromium")
needs_double_clicks = pytest.mark.skipif(
    BROWSER == "firefox", reason="Playwright's double click reaches Firefox as two single clicks"
)
BASE_URL = "/user/first.last@lab"  # as on JupyterHub
FAULTS = """(root) => {
    const frame = root.getBoundingClientRect()
    const isFaulty = (one) => {
        // The leaderboard scrolls sideways, so only its box has to fit.
        const board = one.closest(".board")
        if (board) return board.getBoundingClientRect().right > frame.right + 1
        const box = one.getBoundingClientRect()
        const canvas = one.plot?.canvas_view.el.getBoundingClientRect() ?? box
        const misfit = Math.max(Math.abs(canvas.width - box.width), Math.abs(canvas.height - box.height))
        // A long name has a tooltip.
        const mayBeCut = one.matches(".figure .run, .way-back span") ||
            one.matches(".stack, select, .catalogue .name, .names button, .layer_lines .note")
        const isCut = one.clientWidth && one.scrollWidth > one.clientWidth + 1 && !mayBeCut
        return isCut || box.right > frame.right + 1 || misfit > 1 || (one.plot && box.height < 100)
    }
    const shown = [root, ...root.querySelectorAll(":not(svg *)")].filter((one) => one.checkVisibility())
    const describe = (one) => `${one.localName}.${one.className}: ${one.textContent.slice(0, 40)}`
    return shown.filter(isFaulty).map(describe)
}"""
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyter-widgets/jupyterlab-manager:plugin": {"saveState": True},
    # One that meets a test's own save opens a dialog, which blocks the page.
    "@jupyterlab/docmanager-extension:plugin": {"autosave": False},
    # Each blink would be a frame to draw.
    "@jupyterlab/codemirror-extension:plugin": {"defaultConfig": {"cursorBlinkRate": 0}},
}


@contextmanager
def chromium():
    """Chromium from PATH, else Playwright's own. With neither, launching fails."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET_BROWSER)
        yield browser
        browser.close()


@contextmanager
def firefox():
    """Firefox from PATH, as its makers ship it. Playwright drives it over WebDriver BiDi."""
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    assert path, "Firefox is not installed. On Debian, the package is firefox-esr."
    with sync_playwright() as playwright:
        browser = playwright.firefox.launch(
            channel="moz-firefox", executable_path=path, firefox_user_prefs=QUIET_FIREFOX
        )
        yield browser
        browser.close()


BROWSERS = {"chromium": chromium, "firefox": firefox}


class Lab:
    """Serves JupyterLab, Notebook 7 and Voila."""

    def __init__(self, home: Path):
        self.root = home / "notebooks"
        self.root.mkdir(parents=True)
        for plugin, values in SETTINGS.items():
            package, name = plugin.split(":")
            path = home / "settings" / package / f"{name}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        self.token = secrets.token_hex()
        self.runs = home / "runs"
        self.shared = {"TORSH_WIDGET_DIR": str(self.runs), "TORSH_WIDGET_KEY": secrets.token_hex()}
        folders = {
            "JUPYTER_RUNTIME_DIR": "runtime",
            "JUPYTER_CONFIG_DIR": "config",
            "JUPYTER_DATA_DIR": "data",
            "JUPYTERLAB_SETTINGS_DIR": "settings",
            "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
            "IPYTHONDIR": "ipython",
            "TORSH_WIDGET_CACHE_DIR": "cache",
        }
        env = os.environ | self.shared | {name: str(home / folder) for name, folder in folders.items()}
        options = [
            "--no-browser",
            "--allow-root",
            "--ip=127.0.0.1",
            "--port=0",
            f"--ServerApp.base_url={BASE_URL}/",
            "--ServerApp.terminals_enabled=False",
            "--ServerApp.jpserver_extensions=jupyter_lsp=False",
            "--expose-app-in-browser",
            "--JupyterNotebookApp.expose_app_in_browser=True",
            "--LabApp.extension_manager=readonly",
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ]
        with (home / "lab.log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *options],
                cwd=self.root,
                env=env | {"JUPYTER_TOKEN": self.token},
                stdout=log,
                stderr=log,
            )
        info = home / "runtime" / f"jpserver-{self.process.pid}.json"
        wait_until(lambda: info.exists() and info.read_text().rstrip().endswith("}"), timeout=300)
        self.url = f"http://127.0.0.1:{json.loads(info.read_text())['port']}{BASE_URL}"

    def write(self, cells):
        path = self.root / f"test-{secrets.token_hex(4)}.ipynb"
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
        nbformat.write(
            nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel), path
        )
        return path

    def close(self):
        self.process.terminate()
        self.process.wait(60)


class Notebook:
    def __init__(self, browser, lab, path, width=1280, height=1000, scale=1, app="lab"):
        """`app` is "lab" for JupyterLab, or "notebooks" for Notebook 7."""
        self.lab, self.path = lab, path
        self.page = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
        self.page.set_default_timeout(PATIENCE_MS)
        self.errors, self.requests = [], []
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or str(error)))
        self.page.on("request", lambda request: self.requests.append(request.url))
        place = f"lab/workspaces/{path.stem}/tree" if app == "lab" else app
        self.page.goto(f"{lab.url}/{place}/{path.name}?token={lab.token}")
        self.wait_for_kernel()
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def wait_for_kernel(self):
        self.page.wait_for_function(
            """() => {
                const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel
                return kernel?.connectionStatus === "connected" && kernel.status === "idle"
            }"""
        )

    def set_cells(self, sources):
        self.page.evaluate(
            """(sources) => {
                const cells = jupyterapp.shell.currentWidget.model.sharedModel
                const cellOf = (source) => ({cell_type: "code", source, metadata: {trusted: true}})
                cells.insertCells(0, sources.map(cellOf))
                cells.deleteCellRange(sources.length, cells.cells.length)
            }""",
            list(sources),
        )

    def is_running_a_cell(self):
        return "[*]:" in self.page.locator(".jp-InputPrompt").all_text_contents()

    def command(self, name, wait=True, **arguments):
        script = "([name, args, wait]) => { const done = jupyterapp.commands.execute(name, args); "
        self.page.evaluate(script + "return wait ? done.then(() => null) : null }", [name, arguments, wait])

    def run(self, cell, wait=True):
        self.page.evaluate(
            "(cell) => { jupyterapp.shell.currentWidget.content.activeCellIndex = cell }", cell
        )
        self.command("notebook:run-cell", wait)

    def evaluate(self, expression):
        """The value of a Python expression in the notebook's kernel."""
        reply = self.page.evaluate(
            """async (value) => {
                const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel
                const request = {code: "", silent: true, user_expressions: {value}}
                return (await kernel.requestExecute(request).done).content.user_expressions.value
            }""",
            f"__import__('json').dumps({expression}).encode().hex()",
        )
        assert reply["status"] == "ok", reply
        return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))

    def monitor(self, index=0):
        return MonitorView(self.page.locator(".torsh-monitor").nth(index))

    def use_theme(self, name):
        self.command("apputils:change-theme", theme=name)
        self.page.wait_for_selector(f'body[data-jp-theme-name="{name}"]', state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def shut_down_kernel(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")

    def replace_kernel(self):
        self.page.evaluate(
            "jupyterapp.shell.currentWidget.sessionContext.changeKernel({name: 'python3'}).then(() => null)"
        )
        self.wait_for_kernel()

    def close(self):
        self.shut_down_kernel()
        self.page.close()


class MonitorView:
    def __init__(self, element):
        self.element = element
        self.locator = element.locator

    def panel(self, key):
        return self.locator(f'[data-panel="{key}"]')

    def open_tab(self, name):
        self.element.get_by_role("tab", name=name).click()

    def model(self, panel, name, script):
        """`script` applied to a named model of a panel's Bokeh plot; None until that is drawn."""
        return self.panel(panel).evaluate(
            f"""(card, name) => {{
                const model = card.querySelector(".body").plot?.model.document?.get_model_by_name(name)
                return model ? ({script})(model) : null
            }}""",
            name,
        )

    def source(self, panel, name):
        """The columns of a named source, as the Bokeh plot holds them now."""
        script = """({data}) => {
            const plain = (values) => Array.from(values, (one) => ArrayBuffer.isView(one) ? [...one] : one)
            return Object.fromEntries(Object.entries(data).map(([column, values]) => [column, plain(values)]))
        }"""
        return self.model(panel, name, script) or {"x": [], "y": [], "value": []}

    def curve(self, panel="loss", index=0, source="lines"):
        columns = self.source(panel, source)
        if index >= len(columns["x"]):
            return {}
        return dict(zip(columns["x"][index], columns["value"][index], strict=True))

    def range(self, panel="loss", axis="x"):
        return self.model(panel, axis, "(range) => [range.start, range.end]")

    def press(self, name):
        self.element.get_by_role("button", name=name, exact=True).click()

    def is_drawn(self, tab):
        """Whether this tab is open, with something in it, and all its plots are painted."""
        return self.locator(f'[data-tab="{tab}"]').evaluate(
            """(page) => {
                const bodies = [...page.querySelectorAll(".body")].filter((body) => body.checkVisibility())
                const isPlot = (body) => body.matches(":is(.lines, .heat, .layer_map, .layer_lines) > *")
                const isDone = (body) => isPlot(body) ? body.plot?.is_idle : body.firstChild
                return bodies.length > 0 && bodies.every(isDone)
            }"""
        )

    def faults(self):
        """What is cut off or sticks out sideways, and which plots do not fill their cards."""
        return self.locator(".monitor").evaluate(FAULTS)
