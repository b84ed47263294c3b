"""A job's MAC says which node it is on, and so does an IPv6 address that is derived from it."""

from __future__ import annotations

NODE_BITS = 0xFFFF_FFFF_FFFF_F000
"""Those of an interface id that all jobs of a node share."""


def mac_of(index: int, node: int) -> str:
    """A locally administered address: 34 bits name the node, and the last 12 are the index."""
    return ((node >> 28 & 0x3F) << 42 | 2 << 40 | (node & 0xFFFFFFF) << 12 | index).to_bytes(6, "big").hex(":")


def interface_id(mac: str) -> int:
    """The low half of the address that IPv6 autoconfiguration would give this MAC."""
    octets = bytes.fromhex(mac.replace(":", ""))
    return int.from_bytes(bytes([octets[0] ^ 2]) + octets[1:3] + b"\xff\xfe" + octets[3:], "big")
