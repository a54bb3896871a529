import pytest

from torsh_widget.integrations.pytorch.learning.sampling import SampleSchedule


@pytest.fixture(params=[0.0002, 0.004], ids=["cheap samples", "dear samples"])
def known_cost(request, monkeypatch):
    """Which steps are sampled follows from a measured cost, which a busy machine would change."""
    note_sample = SampleSchedule.note_sample
    monkeypatch.setattr(
        SampleSchedule, "note_sample", lambda self, index, _: note_sample(self, index, request.param)
    )
