"""The active controller's side of `larkpool.shared.protocol`."""

import asyncio
import contextlib
import itertools
import logging
import math
import ssl
import time
from collections.abc import Mapping
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import certificates
from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import Authority, CertificateError, Holder
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import VERSION

from larkpool.controller.claims import Rights, packed
from larkpool.controller.peers import Peers
from larkpool.controller.registry import Host, Registry
from larkpool.controller.settings import Settings
from larkpool.controller.switch import Switch
from larkpool.shared import protocol
from larkpool.shared.protocol import Message, ProtocolError

log = logging.getLogger(__name__)

_MAX_KEY = 128
_PIECE = 16384
_MOST_LOGGED = 3
_ANSWER_PATIENCE = 5
_PEERS_EVERY = 0.05
_NEWCOMERS_AT_ONCE = 8
# A host that doesn't read what it is sent is cut off at this backlog.
_MAX_BACKLOG = 2 * protocol.MAX_MESSAGE


async def read(
    reader: asyncio.StreamReader,
) -> Message:
    try:
        return protocol.decode(await reader.readuntil())
    except asyncio.IncompleteReadError as error:
        raise ConnectionResetError("it has hung up, or fallen silent") from error
    except asyncio.LimitOverrunError as error:
        raise ProtocolError(f"a message is longer than {protocol.MAX_MESSAGE} bytes") from error


class Session:
    def __init__(self, host: Host, holder: Holder, rights: Rights, writer: asyncio.StreamWriter) -> None:
        self.host, self.holder, self.rights, self.writer = host, holder, rights, writer
        self.task = asyncio.current_task()
        self.has_reported = self.has_peers = self.has_renewed = False
        self.waiting_since = math.inf
        """For its next message. A timer for each would cost more than most messages do."""
        self.doubtful: set[str] = set()
        """Dropped keys whose flows a switch that is out of reach may still have."""
        self.questions: dict[int, asyncio.Future[Message]] = {}

    def send(self, data: bytes) -> None:
        if self.writer.transport.get_write_buffer_size() > _MAX_BACKLOG:
            self.writer.transport.abort()
        # In pieces, as a connection's TLS buffer keeps the size of the largest write.
        for start in range(0, 0 if self.writer.is_closing() else len(data), _PIECE):
            self.writer.write(data[start : start + _PIECE])


class Sessions:
    def __init__(
        self, settings: Settings, registry: Registry, switches: Mapping[str, Switch], authority: Authority
    ) -> None:
        self._settings, self._registry, self._switches, self._authority = settings, registry, switches, authority
        self._hosts_by_address = {packed(address): name for address, name in settings.hosts.items()}
        self.by_host: dict[Host, Session] = {}
        self._numbers = itertools.count()
        self._peers = Peers(registry)
        self._changed = asyncio.Event()
        for switch in switches.values():
            switch.on_lead = self._changed.set

    async def serve(self, holder: Holder, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not (host := self._registry.hosts.get(f"{holder.kind}:{holder.name}")):
            raise ProtocolError(f"this controller's inventory has no {holder.kind} on {holder.name}: converge it too")
        while (earlier := self.by_host.get(host)) and earlier.task:
            earlier.task.cancel()
            await asyncio.wait([earlier.task])
        session = Session(host, holder, Rights(holder, self._settings, self._hosts_by_address), writer)
        self.by_host[host], host.connected, host.silent_since = session, True, None
        try:
            session.send(protocol.encode("welcome", {"version": VERSION}))
            while True:
                session.waiting_since = time.monotonic()
                message = await read(reader)
                session.waiting_since = math.inf
                await self._handle(session, message)
                # A message that is in the buffer already would be read without giving any other host a turn.
                await asyncio.sleep(0)
        finally:
            del self.by_host[host]
            host.connected, host.silent_since = False, time.monotonic()

    async def _handle(self, session: Session, message: Message) -> None:
        kind = message["type"]
        if kind == "update":
            await self._update(session, message)
        elif kind == "ping":
            session.send(protocol.encode("pong"))
        elif kind == "answer" and type(message.get("ask")) is int:
            if (future := session.questions.get(message["ask"])) and not future.done():
                future.set_result(message)
        elif kind == "renew" and not session.has_renewed:
            session.has_renewed = True
            try:
                session.send(
                    protocol.encode("certificate", {"certificate": await asyncio.to_thread(self._renew, session)})
                )
            except CertificateError as error:
                log.error("could not renew the certificate of %s: %s", session.host.owner, error)

    def _renew(self, session: Session) -> str:
        shown = session.writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        return self._authority.issue(session.holder, certificates.public_key_in(ssl.DER_cert_to_PEM_cert(shown)))

    async def _update(self, session: Session, message: Message) -> None:
        put, drop, full, host = message.get("put"), message.get("drop"), message.get("full") is True, session.host
        if type(message.get("version")) is not int or abs(message["version"] - VERSION) > 1:
            raise ProtocolError(f"this controller speaks version {VERSION}: run the site playbook on every host")
        if not (isinstance(put, dict) and isinstance(drop, list) and (full or session.has_reported)):
            raise ProtocolError("an update needs put and drop, and the first must be full")
        if len(put) > protocol.MAX_ENTRIES or len(drop) > protocol.MAX_ENTRIES:
            raise ProtocolError(f"an update has more than {protocol.MAX_ENTRIES} entries")
        if not all(isinstance(key, str) and len(key) <= _MAX_KEY and key.isprintable() for key in (*put, *drop)):
            raise ProtocolError(f"a key is not printable text of up to {_MAX_KEY} characters")
        since = {key: 0 if full else host.since.get(key, 0) for key in drop}
        refused = self._registry.update(host, session.rights, put, drop, full)
        session.has_reported, session.has_peers = True, session.has_peers and "peers" not in put
        for key, reason in itertools.islice(refused.items(), _MOST_LOGGED):
            log.warning("refused %s of %s: %r", key, host.owner, reason)
        self._changed.set()
        for switch in self._switches.values():
            await switch.in_step()
        lost_at = max((switch.doubtful_until() for switch in self._switches.values()), default=-1)
        released = [key for key in drop if since[key] > lost_at]
        if host.owner.startswith("agent:") and len(session.doubtful) < protocol.MAX_ENTRIES:
            session.doubtful.update(key for key in drop if since[key] <= lost_at)
        session.doubtful.difference_update(put)
        session.send(protocol.encode("done", {"refused": refused, "released": released}))

    async def ask(self, host: Host, about: str, **arguments: Any) -> Message:
        """Empty if the host does not answer."""
        if not (session := self.by_host.get(host)):
            return {}
        future = session.questions[number := next(self._numbers)] = asyncio.get_running_loop().create_future()
        session.send(protocol.encode("question", {"ask": number, "about": about, "arguments": arguments}))
        try:
            return await asyncio.wait_for(future, _ANSWER_PATIENCE)
        except TimeoutError:
            return {}
        finally:
            del session.questions[number]

    async def run(self) -> None:
        """The work that no message asks for."""
        # A host takes a while to notice that its last controller has hung.
        start = time.monotonic() + max(2 * protocol.DEAD_AFTER - self._settings.expiry, 0)
        for host in self._registry.hosts.values():
            host.silent_since = None if host.connected else start
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), 1)
            self._changed.clear()
            self._expire()
            self._tell_peers()
            await self._release_doubtful()
            await asyncio.sleep(_PEERS_EVERY)

    def _expire(self) -> None:
        deadline = time.monotonic() - protocol.DEAD_AFTER
        for session in self.by_host.values():
            if session.waiting_since < deadline:
                session.writer.transport.abort()
        deadline = time.monotonic() - self._settings.expiry
        for host in self._registry.hosts.values():
            if host.silent_since is not None and host.silent_since < deadline:
                log.warning("%s has been silent for %d s: its entries expire", host.owner, self._settings.expiry)
                self._registry.expire(host)

    def _tell_peers(self) -> None:
        hosts, sessions = self._registry.hosts.values(), self.by_host.values()
        knows_all = all(host.reported or not (host.connected or host.silent_since) for host in hosts)
        news, newcomers = self._peers.news(knows_all), 0
        for session in sessions:
            if not (session.has_reported and "peers" in session.host.claims):
                session.has_peers = False
            elif session.has_peers:
                session.send(news)
            elif (newcomers := newcomers + 1) <= _NEWCOMERS_AT_ONCE:
                session.has_peers = True
                session.send(self._peers.everything())
            else:
                self._changed.set()
        if not any(session.has_peers for session in sessions):
            self._peers.rest()

    async def _release_doubtful(self) -> None:
        waiting = {session: set(session.doubtful) for session in self.by_host.values() if session.doubtful}
        for switch in self._switches.values() if waiting else ():
            await switch.in_step()
        if all(switch.doubtful_until() < 0 for switch in self._switches.values()):
            for session, keys in waiting.items():
                session.send(protocol.encode("released", {"released": list(keys & session.doubtful)}))
                session.doubtful -= keys
