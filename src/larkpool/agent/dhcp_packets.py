"""DHCPv4 messages as whole Ethernet frames, which the agent sends in a job's name."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface
from typing import Any

DISCOVER, OFFER, REQUEST, ACK, NAK, RELEASE = 1, 2, 3, 5, 6, 7
CLIENT_PORT, SERVER_PORT = 68, 67
ETH_P_IP = 0x0800
# Mask, router, lease time, T1 and T2.
_WANTED_OPTIONS = [1, 3, 51, 58, 59]
_REPLY_BY_BROADCAST = 0x8000
_SHORTEST_BOOTP = 300


@dataclass(frozen=True)
class Lease:
    mac: str
    address: IPv4Interface
    router: IPv4Address | None
    expires: int  # Seconds since the epoch.
    server: IPv4Address
    next_hop: str  # The MAC that the server's answer came from.

    def __str__(self) -> str:
        return f"{self.mac} {self.address} {self.router or '-'} {self.expires} {self.server} {self.next_hop}"

    @classmethod
    def parse(cls, text: str) -> Lease:
        mac, address, router, expires, server, next_hop = text.split()
        gateway = None if router == "-" else IPv4Address(router)
        return cls(mac, IPv4Interface(address), gateway, int(expires), IPv4Address(server), next_hop)


@dataclass(frozen=True)
class Reply:
    kind: int
    xid: int
    mac: str
    server: IPv4Address
    text: str
    lease: Lease | None = None  # What an offer or an acknowledgement grants, and its three spans in seconds.
    renew: int = 0
    rebind: int = 0
    duration: int = 0


def _message(content: dict[str, Any] | None = None, wire: bytes = b"") -> Any:
    # Imported late: pyroute2 is most of the agent's start-up time, and few nodes use DHCP.
    from pyroute2.dhcp.dhcp4msg import dhcp4msg

    return dhcp4msg(content, wire)


def discover(mac: str, xid: int) -> bytes:
    return _frame(mac, xid, message_type=DISCOVER, parameter_list=_WANTED_OPTIONS)


def request(lease: Lease, xid: int, *, offered: bool) -> bytes:
    """Take an offer, or extend a lease.

    An extension has the form that a client uses after a reboot (RFC 2131, 4.3.2). The answer to the usual form goes
    to the job's address, where the agent would not see it.
    """
    chosen: dict[str, Any] = {"server_id": str(lease.server)} if offered else {}
    address = str(lease.address.ip)
    return _frame(lease.mac, xid, message_type=REQUEST, requested_ip=address, parameter_list=_WANTED_OPTIONS, **chosen)


def release(lease: Lease, xid: int) -> bytes:
    return _frame(lease.mac, xid, lease, message_type=RELEASE, server_id=str(lease.server))


def _frame(mac: str, xid: int, held: Lease | None = None, **options: Any) -> bytes:
    source, target = (held.address.ip, held.server) if held else (IPv4Address(0), IPv4Address(2**32 - 1))
    fields = {"xid": xid, "chaddr": mac, "ciaddr": str(source), "flags": 0 if held else _REPLY_BY_BROADCAST}
    payload = bytes(_message({**fields, "options": options}).encode().buf).ljust(_SHORTEST_BOOTP, b"\0")
    udp = struct.pack("!HHHH", CLIENT_PORT, SERVER_PORT, 8 + len(payload), 0) + payload
    header = struct.pack("!BxH4xBB2x4s4s", 0x45, 20 + len(udp), 64, 17, source.packed, target.packed)
    checksum = -int.from_bytes(header) % 0xFFFF
    # The job's MAC is the sender too: a switch that snoops on DHCP drops a frame whose two MACs differ.
    ethernet = bytes.fromhex(f"{held.next_hop if held else 'ff' * 6}{mac}{ETH_P_IP:04x}".replace(":", ""))
    return ethernet + header[:10] + checksum.to_bytes(2) + header[12:] + udp


def parse(frame: bytes, now: float) -> Reply | None:
    """A server's answer, or None for anything else that the network sends."""
    try:
        message = _message(wire=frame[14 + (frame[14] & 15) * 4 + 8 :]).decode()
        options = message["options"]
        kind, mac, server = options["message_type"], message["chaddr"], IPv4Address(options["server_id"])
        head = kind, message["xid"], mac, server, repr(options.get("message", "no reason given"))
        if kind == NAK:
            return Reply(*head)
        # The codec reads these as signed, so that "for ever" is -1.
        duration, rebind, renew = (options.get(f"{name}_time", 0) % 2**32 for name in ("lease", "rebinding", "renewal"))
        address = IPv4Interface(f"{message['yiaddr']}/{options['subnet_mask']}")
        router = IPv4Address(options["router"][0]) if options.get("router") else None
    except (ValueError, LookupError, TypeError, struct.error):
        return None
    if kind not in (OFFER, ACK) or not duration or not int(address.ip):
        return None
    rebind = rebind if 0 < rebind < duration else duration * 7 // 8
    renew = renew if 0 < renew <= rebind else min(duration // 2, rebind)
    lease = Lease(mac, address, router, int(now) + duration, server, frame[6:12].hex(":"))
    return Reply(*head, lease, renew, rebind, duration)
