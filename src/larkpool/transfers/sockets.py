"""This host's TCP connections, as the kernel's socket diagnostics give them."""

import ipaddress
import os
import socket
import struct
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import NamedTuple

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST = 4, 20, 0x301
_ERROR, _DONE = 2, 3
_INFO = 2
_TIME_WAIT, _LISTEN = 6, 10
_STATES = 0xFFF & ~(1 << _TIME_WAIT)
_HEADER = struct.Struct("=IHHII")
_ROW = struct.Struct("=BBxx4s16s16s4xQ8xI4xI")
_ATTRIBUTE = struct.Struct("=HH")
_BYTES = struct.Struct("=120xQQ")


class Connection(NamedTuple):
    ends: tuple[str, int, str, int] | None
    """Local address and port, then remote. None for a listener, and on loopback."""
    inode: int
    """0 once its process has closed it."""
    received: int
    acknowledged: int
    queued: int


def connections(inodes: Container[int], cookies: Container[int]) -> dict[int, Connection]:
    """Those with one of these inodes or cookies, by cookie: the kernel's name for a socket, which it never reuses."""
    found = {}
    for row in _rows():
        family, state, ports, local, remote, cookie, queued, inode = _ROW.unpack_from(row)
        if inode in inodes or cookie in cookies:
            local_port, remote_port = struct.unpack("!HH", ports)
            here, there = _address(family, local), _address(family, remote)
            ends = (here, local_port, there, remote_port) if state != _LISTEN and there and here != there else None
            acknowledged, received = _byte_counts(row)
            found[cookie] = Connection(ends, inode, received, acknowledged, queued)
    return found


@lru_cache(4096)
def _address(family: int, packed: bytes) -> str:
    address = ipaddress.ip_address(packed[:4] if family == socket.AF_INET else packed)
    address = getattr(address, "ipv4_mapped", None) or address
    return "" if address.is_loopback or address.is_unspecified else str(address)


def _byte_counts(row: memoryview) -> tuple[int, int]:
    offset = _ROW.size
    while offset < len(row):
        length, kind = _ATTRIBUTE.unpack_from(row, offset)
        if kind == _INFO:
            acknowledged, received = _BYTES.unpack_from(row, offset + _ATTRIBUTE.size)
            return acknowledged, received
        offset += (length + 3) & ~3
    return 0, 0


def _rows() -> Iterator[memoryview]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        for family in (socket.AF_INET, socket.AF_INET6):
            request = struct.pack("=BBBxI48x", family, socket.IPPROTO_TCP, 1 << (_INFO - 1), _STATES)
            kernel.send(_HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, 0, 0) + request)
            yield from _replies(kernel)


def _replies(kernel: socket.socket) -> Iterator[memoryview]:
    while True:
        data = memoryview(kernel.recv(1 << 16))
        while data:
            length, kind, *_ = _HEADER.unpack_from(data)
            if kind in (_DONE, _ERROR):
                if code := -struct.unpack_from("=i", data, _HEADER.size)[0]:
                    raise OSError(code, f"the kernel lists no TCP sockets (module tcp_diag): {os.strerror(code)}")
                return
            yield data[_HEADER.size : length]
            data = data[(length + 3) & ~3 :]
