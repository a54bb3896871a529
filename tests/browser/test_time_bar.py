"""The bar of the run's time, in a report as on the page."""

from playwright.sync_api import expect

from ..analysis.test_time_spent import Attempt


def test_it_shows_every_part_as_text_and_leaves_the_overview_on_one_screen(report, runs_dir):
    phase = {"<b>mine</b>_time_ms": 100, "computation_time_ms": 600}
    for rank in range(2):
        killed = Attempt(rank, 2).steps(0, 50, at=10, **phase).tell(activities={"validation": 40.0}).beat(100)
        resumed = Attempt(rank, 2, attempt=1, at=120).steps(30, 70, at=130, **phase).end(200)
        for script in (killed, resumed):
            script.write(runs_dir / "job")
    monitor = report("job")
    bar = monitor.panel("time_spent")
    expect(bar.locator(".note")).to_have_text("3 min 20 s over 2 attempts, of which it ran 3 min 0 s")
    expect(bar.locator(".legend")).to_contain_text("validation 20%")
    expect(bar.get_by_role("img", name="<b>mine</b>: 10 s, 5%")).to_be_visible()
    whole, piece = bar.locator(".body"), bar.get_by_role("img", name="downtime: 20 s")
    assert abs(piece.bounding_box()["width"] / whole.bounding_box()["width"] - 0.1) < 0.005
    expect(monitor.panel("phases").locator(".note")).to_contain_text("leaves out validation (20% of the run)")
    assert bar.evaluate("(bar) => bar.parentNode.scrollHeight <= bar.parentNode.clientHeight")
