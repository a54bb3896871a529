"""Many runs in a narrow cell, and many metrics."""

from playwright.sync_api import expect

import torsh_widget as tw

from .lab import MonitorView

BROKEN_WORDS = """(card) => {
  const [texts, range, broken] = [document.createTreeWalker(card, NodeFilter.SHOW_TEXT), new Range(), []];
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/\\w+/g)) {
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


def test_scores_follow_the_losses_and_eight_runs_break_no_word(page, tmp_path):
    runs = [*"abcdef", "unequal", "hfa/trainer_state.json"]
    families = [f"{prefix}class_{n}_ap" for prefix in ("", "val/") for n in range(20)]
    for name in runs:
        with tw.Publisher(name) as pub:
            pub.log(dict.fromkeys(["loss", "val/acc", "tokens", *families], 0.5))
    widget = tw.Monitor(*runs)
    widget.save_html(tmp_path / "report.html")
    widget.close()
    page.set_viewport_size({"width": 620, "height": 900})
    page.goto((tmp_path / "report.html").as_uri())
    monitor = MonitorView(page.locator(".torsh-monitor"))
    monitor.open_tab("Metrics")
    names = monitor.locator(".catalogue .name")
    expect(names.first).to_be_visible()
    titles = names.evaluate_all("names => names.map((name) => name.title)")
    assert (titles[:3], titles[-40:]) == (["loss", "val/acc", "tokens"], families)

    monitor.open_tab("Runs")
    monitor.press("Side by side")
    expect(monitor.locator(".beside th span")).to_have_text(["Results", *runs])
    assert monitor.locator(".beside").evaluate(BROKEN_WORDS) == []
    monitor.locator(".beside th").last.scroll_into_view_if_needed()
    expect(monitor.locator(".beside td").first).to_be_in_viewport(ratio=0.99)
