"""What hosts and controllers say to each other: lines of JSON over mutual TLS, each with a ``type``.

    controller   welcome {version}, or standby; refused {reason} before it hangs up
    host         update {version, full, put: {KEY: entry}, drop: [KEY]}; the first is full, and replaces all before it
    controller   done {refused: {KEY: reason}, released: [KEY]}, once the switches have that update
    controller   released {released: [KEY]}, for dropped keys that a switch out of reach still had
    controller   peers {first, complete, peers: [[[user, project] or null, [address]]]}, to hosts that isolate jobs;
                 with complete, the host forgets the peers that it has not been told of since the last first
    controller   question {ask, about, arguments}, and the host: answer {ask, time, result}
    host         renew, and the controller: certificate {certificate}
    host         ping, and the controller: pong

`larkpool.controller.claims` has the entries. Each side passes over the types and fields that it doesn't know.
"""

import json
import ssl
from collections.abc import Mapping
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import Identity

MAX_MESSAGE = 16 << 20
MAX_ENTRIES = 10_000
MAX_STREAMS = 256
"""Of one transfer."""
MAX_TEXT = 1024
PING_EVERY = 5.0
DEAD_AFTER = 15.0
Message = dict[str, Any]


class ProtocolError(ValueError):
    """The other side has said something that makes no sense."""


def encode(kind: str, fields: Mapping[str, Any] | None = None) -> bytes:
    return json.dumps({"type": kind, **(fields or {})}, separators=(",", ":")).encode() + b"\n"


def decode(line: bytes) -> Message:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ProtocolError("a message is not JSON") from error
    if not isinstance(message, dict) or not isinstance(message.get("type"), str):
        raise ProtocolError("a message has no type")
    return message


def tls_context(identity: Identity, serving: bool = False) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if serving else ssl.PROTOCOL_TLS_CLIENT)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(identity.authority)
    context.load_cert_chain(identity.certificate, identity.key)
    if serving:
        context.num_tickets = 0
    return context
