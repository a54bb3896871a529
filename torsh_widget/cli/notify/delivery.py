"""The thread that empties one service's outbox, so that a slow service holds up no other."""

import threading

from ... import wording
from ..messages import log
from .message import Message
from .recipient import Recipient
from .service import Service

_FIRST_WAIT, _LONGEST_WAIT = 1.0, 300.0
_SUSPECT_AFTER = 4  # failures of one message, which may then be the cause itself


class Delivery:
    def __init__(self, service: Service, recipient: Recipient) -> None:
        self.service, self.recipient = service, recipient
        self.failures = 0  # in a row
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="torsh_widget notify", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self._woken.set()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _run(self) -> None:
        wait = _FIRST_WAIT
        while not self._stopping.is_set():
            if not (owed := self.recipient.owed()):
                self._woken.wait()
                self._woken.clear()
            elif (cause := self._send_first(owed)) is None:
                self.failures, wait = 0, _FIRST_WAIT
            else:
                waiting = f"{wording.count(len(owed), 'message')} will be tried again in {wait:g} s"
                log(f"Sending to {self.service.label} failed: {cause}. {waiting}.")
                self.failures += 1
                self._stopping.wait(wait)
                wait = min(2 * wait, _LONGEST_WAIT)

    def _send_first(self, owed: list[Message]) -> str | None:
        """A message that a working service refuses must not keep the later ones from it."""
        if (cause := self._send(owed[0])) is None:
            return None
        if self.failures < _SUSPECT_AFTER or len(owed) == 1 or self._send(owed[-1]) is not None:
            return cause
        if (cause := self._send(owed[0])) is not None:
            log(f"Gave up on a message that {self.service.label} alone refuses ({cause}): {owed[0].body}")
            self.recipient.remove(owed[0])
        return None

    def _send(self, message: Message) -> str | None:
        if (cause := self.service.send(message)) is None:
            self.recipient.remove(message)
            log(f"Sent to {self.service.label}: {message.title}")
        return cause
