import random
from io import FileIO

import pytest

from torsh_widget.protocol import frames
from torsh_widget.protocol.content import Body
from torsh_widget.worker.sending import journal_writer
from torsh_widget.worker.sending.journal_writer import JournalWriter
from torsh_widget.worker.warn_once import WarnOnce


class CountingFile(FileIO):
    bytes_read = 0

    def read(self, size):
        data = super().read(size)
        self.bytes_read += len(data)
        return data


@pytest.mark.slow
def test_replay_finds_any_frame_of_a_long_journal_and_reads_little_of_it(tmp_path):
    def frame(number):
        return frames.encode(1, number, Body(0, 1))

    writer, count, dice = JournalWriter(tmp_path / "journal", WarnOnce()), 70_000, random.Random(0)
    for number in range(count):
        writer.append(frames.decode(frame(number)))
    writer._file.close()
    file = writer._file = CountingFile(tmp_path / "journal")
    for first in [0, count - 1, *dice.sample(range(count), 100)]:
        last, file.bytes_read = min(first + 40, count - 1), 0
        assert writer.read(first, first + 40) == (list(map(frame, range(first, last + 1))), last)
        assert file.bytes_read < 256 << 10
    writer.close()


def test_replay_passes_over_a_frame_that_the_disk_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(journal_writer, "_RECENT_BYTES", 0)
    written = [frames.encode(1, number, Body(0, 1)) for number in range(3)]
    writer = JournalWriter(tmp_path / "journal", WarnOnce())
    for frame in written:
        writer.append(frames.decode(frame))
    with (tmp_path / "journal").open("r+b") as file:
        file.seek(file.read().index(frames.MAGIC, 1) + 10)
        file.write(b"\xff")
    assert writer.read(0, 9) == ([written[0], written[2]], 2)
    writer.close()
