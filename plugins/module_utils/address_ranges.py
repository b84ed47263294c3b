"""Ranges of IP addresses as admins write them."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass
from typing import Union

Address = Union[ipaddress.IPv4Address, ipaddress.IPv6Address]


@dataclass(frozen=True)
class AddressRange:
    first: Address
    last: Address

    @property
    def version(self) -> int:
        return self.first.version

    @property
    def size(self) -> int:
        return int(self.last) - int(self.first) + 1

    def holds(self, address: Address) -> bool:
        return address.version == self.version and int(self.first) <= int(address) <= int(self.last)

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"


def parse_range(text: str) -> AddressRange:
    """From ``FIRST-LAST``, a block such as ``10.0.0.64/26`` (all of it) or one address."""
    first, dash, last = (part.strip() for part in text.partition("-"))
    if not dash:
        block = ipaddress.ip_network(first)
        return AddressRange(block.network_address, block.broadcast_address)
    found = AddressRange(ipaddress.ip_address(first), ipaddress.ip_address(last))
    if found.first.version != found.last.version:
        raise ValueError(f"{text} mixes IPv4 and IPv6")
    if found.size < 1:
        raise ValueError(f"{text} ends before it starts")
    return found
