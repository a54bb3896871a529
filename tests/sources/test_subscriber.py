"""The real subscriber, against a worker whose network drops, repeats and reorders."""

import pytest
import zmq
from hypothesis import given, settings, strategies as st

from torsh_widget.protocol import replay
from torsh_widget.run.state import RunState
from torsh_widget.sources.sink import Sink
from torsh_widget.sources.workers import peer, subscriber
from torsh_widget.transport.keys import Keys

from ..history.jobs import expected, held, jobs, scripts
from ..streams import Script
from ..waiting import wait_until

KEYS = Keys.derive("test")


class UnreliableWorker:
    def __init__(self, context, script, random, gone=()):
        self._script, self._random, self._gone = script, random, gone
        self._made = 1
        self._replay, self._live = context.socket(zmq.ROUTER), context.socket(zmq.PUB)
        for listener in (self._replay, self._live):
            listener.curve_server, listener.curve_secretkey = True, KEYS.server
        self.address = f"tcp://127.0.0.1:{self._replay.bind_to_random_port('tcp://127.0.0.1')}"
        self._live_port = self._live.bind_to_random_port("tcp://127.0.0.1")

    def work(self):
        random, frames = self._random, self._script.frames
        self._made = min(self._made + random.randrange(2), len(frames))
        for number in random.choices(range(self._made), k=random.randrange(2)):
            self._live.send(frames[number][:-1] if number in self._gone else frames[number])
        while self._replay.poll(0):
            viewer, question = self._replay.recv_multipart()
            answer = self._answer(replay.Request.decode(question))
            for _ in range(random.choice([0, 1, 1, 1, 2])):
                self._replay.send_multipart([viewer, *answer])

    def _answer(self, request):
        through = min(request.last, request.first + self._random.randrange(3))
        reply = replay.Reply(self._script.journal.stream, self._made, self._live_port, request.first, through)
        piece = [self._script.frames[n] for n in range(request.first, through + 1) if n not in self._gone]
        return [reply.encode(), *self._random.sample(piece, len(piece))]


def follow(made, random, monkeypatch, gone=()):
    for pause in ("_ASK_AGAIN", "_CHECK_IN", "_POLL"):
        monkeypatch.setattr(peer, pause, 0.002)
    monkeypatch.setattr(subscriber, "ASK_INTERVAL", 0)
    state, context = RunState(Sink("job")), zmq.Context()
    viewer = subscriber.Subscriber(KEYS, state._sink, {})

    def is_complete():
        for _ in range(10):
            for worker in workers:
                worker.work()
            zmq.select(viewer.sockets, [], [], 0.001)
            viewer.exchange()
        streams = [(state.history.streams.get(s.journal.stream), len(s.frames)) for s in made]
        return all(stream and stream.settled.first_gap(count)[0] == count for stream, count in streams)

    try:
        workers = [UnreliableWorker(context, script, random, gone) for script in made]
        for worker in workers:
            viewer.connect(worker.address)
        wait_until(is_complete)
    finally:
        viewer.close()
        context.destroy(linger=0)
    return state


@pytest.mark.slow
@settings(max_examples=30)
@given(job=jobs, random=st.randoms(use_true_random=True))
def test_every_value_arrives_exactly_once(monkeypatch, job, random):
    state = follow(scripts(job), random, monkeypatch)
    assert held(state.history) == expected(job)
    assert state.losses() == []


@settings(max_examples=3)
@given(random=st.randoms(use_true_random=True))
def test_frames_that_the_worker_no_longer_has_are_counted(monkeypatch, random):
    script = Script()
    for step in range(6):
        script.rows([step], loss=step)
    state = follow([script.goodbye()], random, monkeypatch, gone={2, 3})
    assert list(state.history.points("loss", 0).steps) == [0, 3, 4, 5]
    assert "2 frames" in " ".join(state.losses())
