"""A service on loopback that takes Apprise's `json://` messages."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..waiting import wait_until

SECRETS = "hunter2", "t0ken"


class Service(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"json://me:{SECRETS[0]}@127.0.0.1:{self.server_port}/{SECRETS[1]}"
        self.taken, self.calls = [], 0
        self.answer = lambda message: 200

    @property
    def titles(self):
        return [message["title"] for message in self.taken]

    def wait_for(self, title):
        wait_until(lambda: title in self.titles, what=lambda: f"{title!r} among {self.titles}")
        return self.taken[self.titles.index(title)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls += 1
        if (status := self.server.answer(message)) == 200:
            self.server.taken.append(message)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.path.encode())  # as error pages do

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Service() as service:
        threading.Thread(target=service.serve_forever, args=[0.01]).start()
        try:
            yield service
        finally:
            service.shutdown()
