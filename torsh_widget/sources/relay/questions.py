"""A viewer's questions to a relay."""

import time
from collections.abc import Callable

from ...errors import TorshWidgetError
from ...protocol import relay
from ...protocol.labels import Change, Labels
from ...transport.keys import Keys, user_secret
from ...transport.relay_client import Answer, RelayClient

PATIENCE = 5.0  # seconds that a caller waits for a single answer
_QUICK_ANSWER, _SLOW_ANSWER = 0.2, 0.8
_LEAST_BYTES, _FIRST_BYTES = 16 << 10, 128 << 10


def call(address: str, secret: str | None) -> RelayClient:
    return RelayClient(address, Keys.derive(secret or user_secret()))


def answer_to(
    client: RelayClient, question: Callable[[], relay.RelayMessage], *, waits_for_start: bool = True
) -> Answer:
    """Raises `TorshWidgetError` with the cause if none comes within seconds.

    Unless it `waits_for_start`, it raises as soon as nothing is seen to listen.
    """
    deadline = time.monotonic() + PATIENCE
    while (answer := client.answer()) is None:
        if client.diagnosis.error is not None:
            raise client.diagnosis.error
        if time.monotonic() > deadline or (client.diagnosis.problem and not waits_for_start):
            raise TorshWidgetError(client.diagnosis.complaint())
        if client.is_free:
            client.ask(question())
        client.sleep(0.1)
    if isinstance(answer.message, relay.Refusal):
        raise TorshWidgetError(answer.message.reason)
    return answer


def folders_on(client: RelayClient) -> list[str]:
    """The relay's runs, the newest first."""
    catalogue = answer_to(client, relay.ListRequest).message
    return catalogue.folders if isinstance(catalogue, relay.ListReply) else []


def relabel_on(client: RelayClient, folder: str, stream: int, change: Change) -> Labels:
    try:
        answer = answer_to(client, lambda: relay.RelabelRequest(folder=folder, stream=stream, change=change))
    except TorshWidgetError as error:
        # A relay that does not know the question cannot give its ticket back, so no answer is seen.
        hint = " If it runs an older release of torsh_widget, upgrade it." if client.is_awaiting else ""
        raise type(error)(f"The relay has not confirmed the change. {error}{hint}") from None
    if not isinstance(answer.message, relay.RelabelReply):
        raise TorshWidgetError("The relay has not confirmed the change.")
    return answer.message.labels


class Budget:
    """How many bytes to ask for, so that an answer takes a fraction of a second on any link."""

    def __init__(self) -> None:
        self.bytes = _FIRST_BYTES
        self._round_trip = float("inf")

    def adapt(self, answer: Answer) -> None:
        """Call it once the answer's frames have been taken, since that time counts too."""
        took = time.monotonic() - answer.asked_at
        self._round_trip = min(self._round_trip, took)
        if took - self._round_trip > _SLOW_ANSWER and 2 * len(answer.data) > self.bytes:
            self.bytes = max(self.bytes // 2, _LEAST_BYTES)
        elif took - self._round_trip < _QUICK_ANSWER and len(answer.data) >= self.bytes:
            self.bytes = min(self.bytes * 2, relay.MOST_ANSWER_BYTES)
