"""The little that every writer of nftables rules needs."""

import socket
import struct
from collections.abc import Iterable

from larkpool.shared.system import run

FAMILIES = {4: "ip", 6: "ip6"}
TYPES = {4: "ipv4_addr", 6: "ipv6_addr"}


def version_of(address: str) -> int:
    return 6 if ":" in address else 4


def apply(lines: Iterable[str]) -> None:
    """All or nothing."""
    run("nft", "-f", "-", lines=lines)


def without(table: str) -> list[str]:
    """Lines that remove a table, whether or not it is there."""
    return [f"add table {table}", f"delete table {table}"]


def address_sets(name: str, networks: Iterable[str]) -> list[str]:
    """The sets ``NAME4`` and ``NAME6``. Networks may overlap."""
    networks, lines = list(networks), []
    for version, kind in TYPES.items():
        members = ", ".join(each for each in networks if version_of(each) == version)
        elements = f"elements = {{ {members} }};" if members else ""
        lines.append(f"set {name}{version} {{ type {kind}; flags interval; auto-merge; {elements} }}")
    return lines


def generation() -> int:
    """The number that nftables raises with each change to any table."""
    netlink_netfilter, get_generation, request = 12, 0x0A10, 1
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, netlink_netfilter) as link:
        link.send(struct.pack("=IHH12x", 20, get_generation, request))
        return int.from_bytes(link.recv(4096)[24:28], "big")
