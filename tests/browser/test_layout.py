"""The page builds itself from the layout, whatever its tabs are called."""

from playwright.sync_api import expect

import torsh_widget as tw

from ..waiting import wait_until

WITH_A_TAB_OF_ITS_OWN = """
import torsh_widget as tw
from functools import partial
from torsh_widget.dashboard.layout import TABS
from torsh_widget.dashboard.panels import learning
from torsh_widget.dashboard.scene import Panel, Tab

rewards = Tab(
    {"reward": Panel("lines", partial(learning.metric, "reward"))},
    is_offered=lambda scene: "reward" in scene.history.metrics,
    has_plot_controls=False,
    opens_for="step",
)
TABS["Overview"] = TABS["Overview"]._replace(opens_for=None)
TABS["Rewards"] = rewards
tw.Monitor("own tab")
"""


def test_a_new_tab_appears_with_its_data_and_a_finding_leads_to_it(open_notebook):
    notebook = open_notebook(WITH_A_TAB_OF_ITS_OWN, spoils_kernel=True)
    notebook.run(0)
    monitor = notebook.monitor()
    tab = monitor.element.get_by_role("tab", name="Rewards")
    with tw.Publisher("own tab") as pub:
        pub.log(step=0, loss=1.0)
        wait_until(monitor.curve)
        expect(tab).to_be_hidden()
        expect(monitor.locator(".controls")).to_be_visible()
        pub.log(step=1, loss=1.0, reward=3.0)
        pub.log(step=2, loss=float("nan"), reward=5.0)
    expect(tab).to_be_visible()
    monitor.press("show")
    expect(tab).to_have_attribute("aria-selected", "true")
    wait_until(lambda: monitor.curve("reward") == {1: 3, 2: 5})
    expect(monitor.locator(".controls")).to_be_hidden()
    assert monitor.faults() == []
