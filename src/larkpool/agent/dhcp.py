"""A DHCPv4 client that holds the leases of all of a node's jobs, on one socket and one thread."""

from __future__ import annotations

import ctypes
import logging
import math
import os
import secrets
import select
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from larkpool.agent import dhcp_packets as packets
from larkpool.agent.dhcp_packets import Lease, Reply

__all__ = ["Client", "DhcpError", "Lease"]

log = logging.getLogger(__name__)

# Switches that snoop on DHCP shut a port that sends too much of it.
_SEND_GAP = 1 / 50
_REQUESTS_PER_OFFER = 4
_ADOPTION_GRACE = 30
_SO_ATTACH_FILTER = 26
# Classic BPF for "udp dst port 68", so that the host's other traffic stays in the kernel.
_FILTER = (
    (0x30, 0, 0, 23),  # Load the IP protocol.
    (0x15, 0, 6, socket.IPPROTO_UDP),
    (0x28, 0, 0, 20),  # Load the fragment offset.
    (0x45, 4, 0, 0x1FFF),
    (0xB1, 0, 0, 14),  # Load the IP header's length,
    (0x48, 0, 0, 16),  # and from behind it the port.
    (0x15, 0, 1, packets.CLIENT_PORT),
    (0x06, 0, 0, 0xFFFF),  # Pass.
    (0x06, 0, 0, 0),  # Drop.
)


class DhcpError(Exception):
    """No lease could be had."""


@dataclass
class _Binding:
    """One MAC's dealings with the servers. Times are on the monotonic clock."""

    mac: str
    offer: Lease | None = None
    lease: Lease | None = None
    xid: int = field(default_factory=partial(secrets.randbits, 32))
    tries: int = 0
    due: float = 0
    rebind: float = 0
    expiry: float = math.inf
    trouble: str = "no server made an offer: is there one on that network, with a free address?"

    def start_exchange(self, due: float) -> None:
        self.offer, self.xid, self.tries, self.due = None, secrets.randbits(32), 0, due

    def next_frame(self, now: float) -> bytes:
        if self.offer and self.tries >= _REQUESTS_PER_OFFER:
            self.start_exchange(now)
        self.due = now + min(2**self.tries, 64)
        self.tries += 1
        if lease := self.lease or self.offer:
            return packets.request(lease, self.xid, offered=not self.lease)
        return packets.discover(self.mac, self.xid)


def _ignore(lease: Lease) -> None:
    pass


class Client:
    """Any thread may call it. The callbacks run on the client's own thread, so they must not wait for a lease."""

    def __init__(
        self, bridge: str, on_lost: Callable[[Lease], object] = _ignore, on_renewed: Callable[[Lease], object] = _ignore
    ) -> None:
        self._bridge, self._on_lost, self._on_renewed = bridge, on_lost, on_renewed
        self._bindings: dict[str, _Binding] = {}
        self._releases: deque[Lease] = deque()
        self._callbacks: deque[Callable[[], object]] = deque()
        self._changed = threading.Condition()
        self._closed = False
        self._next_send = 0.0
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 0)
        program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in _FILTER))
        self._socket.setsockopt(
            socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(_FILTER), ctypes.addressof(program))
        )
        try:
            self._socket.bind((bridge, packets.ETH_P_IP))
        except OSError as error:
            self._socket.close()
            raise DhcpError(f"can't speak DHCP on {bridge}: {error.strerror}") from error
        self._alarm = os.eventfd(0)
        self._thread = threading.Thread(target=self._serve, name="dhcp", daemon=True)
        self._thread.start()

    def acquire(self, mac: str, timeout: float = 10) -> Lease:
        (binding,) = self._wait_for([mac], timeout)
        if not binding.lease:
            raise DhcpError(f"no DHCP lease for {mac} on {self._bridge} in {timeout:g} s: {binding.trouble}")
        return binding.lease

    def acquire_many(self, macs: Iterable[str], timeout: float = 10) -> dict[str, Lease]:
        """The leases of those MACs that got one in time."""
        macs = list(macs)
        return {mac: got.lease for mac, got in zip(macs, self._wait_for(macs, timeout), strict=True) if got.lease}

    def adopt(self, lease: Lease) -> None:
        """Take over a lease of an earlier process, and renew it at once: the record may predate its last renewal."""
        expiry = time.monotonic() + max(lease.expires - time.time(), _ADOPTION_GRACE)
        with self._changed:
            self._bindings[lease.mac] = _Binding(lease.mac, lease=lease, rebind=expiry - _ADOPTION_GRACE, expiry=expiry)
        os.eventfd_write(self._alarm, 1)

    def release(self, lease: Lease) -> None:
        with self._changed:
            self._bindings.pop(lease.mac, None)
            self._releases.append(lease)
        os.eventfd_write(self._alarm, 1)

    def close(self) -> None:
        """Send the releases that are waiting, and stop. The other leases stay valid, for `adopt`."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        os.eventfd_write(self._alarm, 1)
        self._thread.join()
        self._socket.close()
        os.close(self._alarm)

    def _wait_for(self, macs: list[str], timeout: float) -> list[_Binding]:
        with self._changed:
            wanted = [self._bindings.setdefault(mac, _Binding(mac)) for mac in map(str.lower, macs)]
            os.eventfd_write(self._alarm, 1)
            self._changed.wait_for(lambda: self._closed or all(binding.lease for binding in wanted), timeout)
            for binding in wanted:
                if not binding.lease and self._bindings.get(binding.mac) is binding:
                    del self._bindings[binding.mac]
        return wanted

    def _serve(self) -> None:
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        poller.register(self._alarm, select.POLLIN)
        while not self._closed or self._releases:
            with self._changed:
                pause = self._act(time.monotonic())
            while self._callbacks:
                try:
                    self._callbacks.popleft()()
                except Exception:
                    log.exception("a DHCP callback failed")  # The other leases still need this thread.
            for ready, _ in poller.poll(0 if self._closed and not self._releases else pause * 1000):
                if ready == self._alarm:
                    os.eventfd_read(self._alarm)
                else:
                    self._receive()

    def _act(self, now: float) -> float:
        """Give up expired leases, send one frame if it is time, and return the seconds until there is more to do."""
        for binding in [binding for binding in self._bindings.values() if binding.expiry <= now]:
            self._lose(binding, "no server renewed it")
        if now >= self._next_send:
            # An exchange that has an offer goes first, so that a crowd of MACs doesn't finish all at the very end.
            due = [binding for binding in self._bindings.values() if binding.due <= now]
            if self._releases:
                self._send(packets.release(self._releases.popleft(), secrets.randbits(32)), now)
            elif due:
                self._send(min(due, key=lambda binding: (not binding.offer, binding.due)).next_frame(now), now)
        times = [min(max(binding.due, self._next_send), binding.expiry) for binding in self._bindings.values()]
        return max(0, min([self._next_send if self._releases else now + 3600, *times]) - now)

    def _send(self, frame: bytes, now: float) -> None:
        self._next_send = now + _SEND_GAP
        try:
            self._socket.bind((self._bridge, packets.ETH_P_IP))  # The bridge may have been made anew.
            self._socket.send(frame)
        except OSError as error:
            for binding in self._bindings.values():
                binding.trouble = f"can't send there: {error.strerror}"

    def _receive(self) -> None:
        try:
            reply = packets.parse(self._socket.recv(4096), time.time())
        except OSError:
            return  # The bridge went down, which `_send` reports.
        with self._changed:
            if reply and (binding := self._bindings.get(reply.mac)) and binding.tries and binding.xid == reply.xid:
                self._take(binding, reply, time.monotonic())

    def _take(self, binding: _Binding, reply: Reply, now: float) -> None:
        asked = binding.lease or binding.offer
        if not asked:
            if reply.kind == packets.OFFER:
                binding.offer, binding.tries, binding.due = reply.lease, 0, now
                binding.trouble = f"{reply.server} made an offer and did not confirm it"
        elif reply.server != asked.server and (not binding.lease or now < binding.rebind):
            return  # Other servers have a say only from T2 on.
        elif reply.kind == packets.NAK and binding.lease:
            self._lose(binding, f"{reply.server} refused to renew it: {reply.text}")
        elif reply.kind == packets.NAK:
            binding.trouble = f"{reply.server} withdrew its offer: {reply.text}"
            binding.start_exchange(now + 1)
        elif reply.kind == packets.ACK and reply.lease and reply.lease.address.ip == asked.address.ip:
            if binding.lease:
                self._callbacks.append(partial(self._on_renewed, reply.lease))
            binding.lease, binding.rebind, binding.expiry = reply.lease, now + reply.rebind, now + reply.duration
            binding.start_exchange(now + max(reply.renew, 1))
            self._changed.notify_all()

    def _lose(self, binding: _Binding, reason: str) -> None:
        assert binding.lease
        log.warning("lost the DHCP lease of %s: %s", binding.lease.address, reason)
        del self._bindings[binding.mac]
        self._callbacks.append(partial(self._on_lost, binding.lease))
