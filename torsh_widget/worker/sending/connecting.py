"""Opening a worker's connections. One that fails costs a warning, and the run goes on without it."""

import secrets

import zmq

from ...errors import TorshWidgetError
from ...transport.addresses import Bind
from ...transport.keys import Keys, user_secret
from ..options import Options
from ..warn_once import WarnOnce
from .journal_writer import JournalWriter
from .server import Server
from .stored_media import StoredMedia
from .uplink import StreamOrigin, Uplink


def find_secret(options: Options, warner: WarnOnce) -> str:
    try:
        return options.secret or user_secret()
    except TorshWidgetError as error:
        warner.warn("key", f"{error} Until then, viewers can only follow the run's folder")
        return secrets.token_hex()


def call_relay(
    options: Options, keys: Keys, origin: StreamOrigin, writer: JournalWriter, warner: WarnOnce
) -> Uplink | None:
    try:
        if options.relay is not None:
            return Uplink(options.relay, keys, origin, writer, warner)
    except (OSError, zmq.ZMQError) as error:
        warner.warn("relay", f"cannot call the relay, so it does not get this run: {error}")
    return None


def listen(wanted: Bind, keys: Keys, stream: int, writer: JournalWriter, warner: WarnOnce) -> Server | None:
    # Several ranks on one host cannot all have the same port.
    failures, server = [], None
    for bind in dict.fromkeys([wanted, Bind(wanted.host), Bind()]):
        try:
            server = Server(bind, keys, stream, writer, StoredMedia(writer.folder, stream))
            break
        except (OSError, zmq.ZMQError) as error:
            failures.append(error)
    if server is None:
        warner.warn("bind", f"cannot listen, so viewers must follow the run's folder: {failures[-1]}")
    elif failures:
        warner.warn("bind", f"cannot listen as asked, so pub.address differs: {failures[0]}")
    return server
