"""A daemon's line to the controller. Nothing waits for it: entries are kept here, and sent when there is a line."""

import contextlib
import itertools
import logging
import os
import random
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import SERVER_NAME, Identity
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import REPORT_PORT, VERSION, DaemonError

from larkpool.shared import protocol, service
from larkpool.shared.protocol import Message, ProtocolError

log = logging.getLogger(__name__)

Counts = Mapping[str, Sequence[int]]
_CONNECT_PATIENCE = 3
_RENEW_EVERY = 6 * 3600


class Reporter:
    """``count`` gives the bytes in and out under each key, ``answers`` serve other questions, and ``handlers`` take
    messages by type. The reporter's thread calls them."""

    def __init__(
        self,
        identity: Identity,
        controllers: Sequence[str],
        count: Callable[[], Counts] = dict,
        handlers: Mapping[str, Callable[[Message], None]] | None = None,
        answers: Mapping[str, Callable[..., object]] | None = None,
        held_file: Path | None = None,
    ) -> None:
        self._identity, self._controllers = identity, controllers
        self._answers: dict[str, Callable[..., object]] = {"count": count, **(answers or {})}
        self._handlers, self._held_file = handlers or {}, held_file
        self._lock = threading.Lock()
        self._entries: dict[str, Mapping[str, Any]] = {}
        self._changed: set[str] = set()
        self._lasting: set[str] = set()
        self._held: set[str] = set(service.load(held_file).get("keys", ())) if held_file and controllers else set()
        self._alarm = os.eventfd(0, os.EFD_NONBLOCK)
        self._faults: dict[str, str] = {}
        self._refused: dict[str, str] = {}
        self.controller = ""
        """The one that has our entries now, if any."""

    def start(self) -> None:
        """Put the entries that exist first: the controller takes the first update for all of them."""
        if self._controllers:
            threading.Thread(target=self._run, daemon=True, name="reporter").start()

    def put(self, key: str, entry: Mapping[str, Any], hold: bool = False) -> None:
        """With ``hold``, the key counts as held from when it is sent until no switch has its flows any more."""
        with self._lock:
            if not self._controllers or self._entries.get(key) == entry:
                return
            self._entries[key] = entry
            self._changed.add(key)
            if hold:
                self._lasting.add(key)
        os.eventfd_write(self._alarm, 1)

    def drop(self, key: str) -> None:
        with self._lock:
            if self._entries.pop(key, None) is None:
                return
            self._lasting.discard(key)
            self._refused.pop(key, None)
            if self.controller:
                self._changed.add(key)
            else:
                self._changed.discard(key)
        os.eventfd_write(self._alarm, 1)

    def is_held(self, key: str) -> bool:
        with self._lock:
            return key in self._held

    def warnings(self) -> list[str]:
        with self._lock:
            found = [f"the controller refuses {key}: {reason}" for key, reason in self._refused.items()][:10]
        if not self.controller and len(self._faults) == len(self._controllers) > 0:
            causes = "; ".join(f"{name}: {self._faults[name]}" for name in self._controllers)
            found.append(f"no controller is in reach, so new traffic gets no WAN queue ({causes})")
        return found

    def _run(self) -> None:
        for turn, controller in enumerate(itertools.cycle(self._controllers), 1):
            try:
                self._talk(controller)
            except (OSError, ValueError, KeyError, TypeError, DaemonError) as error:
                fault = getattr(error, "strerror", None) or str(error)
                if self.controller or fault != self._faults.get(controller):
                    log.warning("no line to the controller %s: %s", controller, fault)
                self._faults[controller], self.controller = fault, ""
            if turn % len(self._controllers) == 0:
                time.sleep(random.uniform(0.2, 0.8))

    def _talk(self, controller: str) -> None:
        if not self._identity.certificate.exists():
            raise DaemonError("this host has no certificate: run the site playbook while a controller is up")
        issued = self._identity.certificate.stat().st_ino
        with contextlib.closing(_Line(controller, protocol.tls_context(self._identity))) as line:
            greeting = line.receive(_CONNECT_PATIENCE)
            if not greeting or greeting["type"] != "welcome":
                raise ProtocolError(greeting.get("reason", "it is standing by") if greeting else "it does not answer")
            self.controller = controller
            self._faults.clear()
            log.info("reporting to the controller %s", controller)
            line.send("update", self._update(full=True))
            renewed = pinged = -float(_RENEW_EVERY)
            while self._identity.certificate.stat().st_ino == issued:
                if (now := time.monotonic()) - line.heard > protocol.DEAD_AFTER:
                    raise ProtocolError("it has fallen silent")
                if now - renewed >= _RENEW_EVERY:
                    renewed = now
                    if self._identity.is_due():
                        line.send("renew")
                if now - pinged >= protocol.PING_EVERY:
                    pinged = now
                    line.send("ping")
                if message := line.receive(pinged + protocol.PING_EVERY - now, self._alarm):
                    self._handle(message, line)
                self._flush(line)
        raise ProtocolError("this host has a new certificate")

    def _flush(self, line: "_Line") -> None:
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(self._alarm)
        if self._changed:
            line.send("update", self._update(full=False))

    def _update(self, full: bool) -> Message:
        with self._lock:
            keys = {*self._entries, *self._held} if full else self._changed
            put = {key: self._entries[key] for key in keys if key in self._entries}
            self._changed = set()
            self._refused = {key: reason for key, reason in self._refused.items() if key not in keys}
            if newly_held := (self._lasting & keys) - self._held:
                self._held |= newly_held
        if newly_held:
            self._save_held()
        return {"version": VERSION, "full": full, "put": put, "drop": list(keys - put.keys())}

    def _handle(self, message: Message, line: "_Line") -> None:
        kind = message["type"]
        if kind == "refused":
            raise ProtocolError(message["reason"])
        if kind == "certificate":
            self._identity.install(message["certificate"])
        elif kind == "question" and message["about"] in self._answers:
            result = self._answers[message["about"]](**message["arguments"])
            self._flush(line)
            line.send("answer", {"ask": message["ask"], "time": time.monotonic(), "result": result})
        elif kind in ("done", "released"):
            for key, reason in message.get("refused", {}).items():
                log.error("the controller refuses %s: %s", key, reason)
            with self._lock:
                self._refused |= {key: why for key, why in message.get("refused", {}).items() if key in self._entries}
                released = self._held.intersection(message["released"]) - self._entries.keys()
                self._held -= released
            if not released:
                return
            self._save_held()
            kind = "released"
        if kind in self._handlers:
            self._handlers[kind](message)

    def _save_held(self) -> None:
        if self._held_file:
            service.store(self._held_file, {"keys": sorted(self._held)}, durable=True)


class _Line:
    def __init__(self, controller: str, context: ssl.SSLContext) -> None:
        with socket.create_connection((controller, REPORT_PORT), _CONNECT_PATIENCE) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._socket = context.wrap_socket(plain, server_hostname=SERVER_NAME)
        self._socket.settimeout(protocol.DEAD_AFTER)
        self._buffer = bytearray()
        self.heard = time.monotonic()

    def close(self) -> None:
        self._socket.close()

    def send(self, kind: str, fields: Mapping[str, Any] | None = None) -> None:
        self._socket.sendall(protocol.encode(kind, fields))

    def receive(self, patience: float, *alarms: int) -> Message | None:
        """None if the time passes, or an alarm rings, before a message begins."""
        if not self._buffer and not self._socket.pending():
            waiting = select.poll()
            for descriptor in (self._socket.fileno(), *alarms):
                waiting.register(descriptor, select.POLLIN)
            if self._socket.fileno() not in dict(waiting.poll(max(patience, 0) * 1000)):
                return None
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            if (searched := len(self._buffer)) > protocol.MAX_MESSAGE:
                raise ProtocolError("a message is too long")
            if not (data := self._socket.recv(1 << 16)):
                raise ProtocolError("it has hung up")
            self._buffer += data
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        self.heard = time.monotonic()
        return protocol.decode(line)
