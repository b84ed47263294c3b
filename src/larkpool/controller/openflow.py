"""The two OpenFlow 1.3 messages that come by the ten thousand, as bytes. os-ken's objects are too slow."""

import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

Key = bytes
"""What tells one flow of a table from another: its priority, then its match's fields in the order of their numbers."""

TAG, TAG_MASK = 0x4C << 56, 0xFF << 56
"""In the cookie of each flow of ours. The rest of it says which host the flow is for."""
_FIELD = struct.Struct("!HBB")
_FLOW_MOD = struct.Struct("!BBHI QQBB4x 2s III4x HH")
_FLOW_STATS = struct.Struct("!H10x 2s10x Q16x 2xH")
_CLASS_BASIC = 0x8000


def field(number: int, value: bytes, mask: bytes = b"") -> bytes:
    """A switch gives a mask of all ones back as none."""
    if mask.strip(b"\xff"):
        return _FIELD.pack(_CLASS_BASIC, number << 1 | 1, 2 * len(value)) + value + mask
    return _FIELD.pack(_CLASS_BASIC, number << 1, len(value)) + value


def key(priority: int, fields: Iterable[bytes]) -> Key:
    return priority.to_bytes(2) + b"".join(sorted(fields))


def instructions(port: int, queue: int | None = None, in_dscp: bool = False) -> bytes:
    actions = [] if queue is None else [parser.OFPActionSetQueue(queue)]
    actions += [parser.OFPActionSetField(ip_dscp=queue)] if in_dscp else []
    buffer = bytearray()
    parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, [*actions, parser.OFPActionOutput(port, 0)]).serialize(
        buffer, 0
    )
    return bytes(buffer)


def flow_mod(xid: int, table: int, cookie: int, flow: Key, to_do: bytes | None) -> bytes:
    """Adds or replaces a flow or, with nothing ``to_do``, deletes it."""
    body = flow[2:] + bytes(-(len(flow) + 2) % 8) + (to_do or b"")
    # Given a whole cookie, Open vSwitch would go through all of that host's flows to find one.
    command, mask = (ofp.OFPFC_DELETE_STRICT, TAG_MASK) if to_do is None else (ofp.OFPFC_ADD, 0)
    header = (ofp.OFP_VERSION, ofp.OFPT_FLOW_MOD, _FLOW_MOD.size + len(body), xid)
    anywhere = (ofp.OFP_NO_BUFFER, ofp.OFPP_ANY, ofp.OFPG_ANY)
    return (
        _FLOW_MOD.pack(*header, cookie, mask, table, command, flow[:2], *anywhere, ofp.OFPMT_OXM, len(flow) + 2) + body
    )


def describe(flow: Key) -> str:
    match = struct.pack("!HH", ofp.OFPMT_OXM, len(flow) + 2) + flow[2:] + bytes(8)
    fields = parser.OFPMatch.parser(match, 0).items()
    shown = (f"{name}={'/'.join(map(str, value)) if isinstance(value, tuple) else value}" for name, value in fields)
    return ",".join([f"priority={int.from_bytes(flow[:2])}", *shown])


class Listed(NamedTuple):
    """One flow in a switch's list of them."""

    length: int
    cookie: int
    key: Key
    instructions: bytes

    @classmethod
    def parser(cls, buffer: Any, offset: int) -> "Listed":
        length, priority, cookie, match_length = _FLOW_STATS.unpack_from(buffer, offset)
        start = offset + _FLOW_STATS.size
        if length < _FLOW_STATS.size:
            raise ValueError("a flow's entry is too short")
        match, fields, at = bytes(buffer[start : start + match_length - 4]), [], 0
        while at < len(match):
            fields.append(match[at : (at := at + 4 + match[at + 3])])
        fields.sort()
        end = start - 4 + (match_length + 7) // 8 * 8
        return cls(length, cookie, priority + b"".join(fields), bytes(buffer[end : offset + length]))
