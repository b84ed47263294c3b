"""The kernel's side of a job's queue: the filter that leads to it and the qdisc inside it.

OVS owns the HTB classes. Each gets a token bucket as its leaf, which does three things that the class does not: it
caps a job the moment it attaches, without a wait for ovs-vswitchd; it bounds the backlog; and it cuts up offloaded
packets. These messages are on a job's start path and need 64-bit rates, so they are packed here.
"""

import errno
import json
import os
import socket
import struct
from collections.abc import Iterable

from ansible_collections.larkpool.htcondor.plugins.module_utils.job_macs import mac_of

from larkpool.agent.links import INBOUND, SHAPERS
from larkpool.agent.ports import MAX_PORTS, Port
from larkpool.agent.shares import Share
from larkpool.shared.system import NetworkError, batch, run

_RTM_NEWQDISC = 36
_REQUEST_ACK_REPLACE_CREATE = 0x505
_TCA_KIND, _TCA_OPTIONS = 1, 2
_TBF_PARMS, _TBF_RATE64, _TBF_PRATE64, _TBF_BURST, _TBF_PBURST = 1, 4, 5, 6, 7
_FQ_CODEL_TARGET, _FQ_CODEL_INTERVAL = 1, 3
_ETHERNET = 1
_U32_MAX = 2**32 - 1
# Bytes a second. The peak bucket is there only for its size, which is where the kernel cuts packets.
_PEAK_RATE = 10**12
_LEAF_HANDLE = 0x1000


def unclassified() -> list[str]:
    """The shapers that lack their filters, as a new one does."""
    last = _filter_handle(MAX_PORTS)
    query = ("parent", "1:", "protocol", "all", "prio", "1", "handle", last, "u32")
    return [name for name in SHAPERS if last not in run("tc", "filter", "get", "dev", name, *query, accept=(0, 1, 2))]


def classify(shaper: str, node: int) -> None:
    """Send every port's frames to its class, by a hash of the job's MAC.

    Call this while the shaper has no job's class: the kernel refuses to delete a class that a filter was bound to.
    """
    side, last_byte = ("dst", "mask 0x000000ff at -12") if shaper == INBOUND else ("src", "mask 0x00ff0000 at -4")
    head = f"filter add dev {shaper} parent 1: protocol all prio 1"
    lines = [
        f"filter delete dev {shaper} parent 1:",
        f"{head} handle 2: u32 divisor 256",
        f"{head} u32 match u32 0 0 hashkey {last_byte} link 2:",
    ]
    lines += [
        f"{head} handle {_filter_handle(index)} u32 ht 2:{index & 255:x}: "
        f"match ether {side} {mac_of(index, node)} classid 1:{index + 1:x}"
        for index in range(1, MAX_PORTS + 1)
    ]
    batch("tc", lines)


def _filter_handle(index: int) -> str:
    return f"2:{index & 255:x}:{(index >> 8) + 1:x}"


def leafless(ports: Iterable[Port]) -> list[Port]:
    parents = [
        {qdisc.get("parent") for qdisc in json.loads(run("tc", "-json", "qdisc", "show", "dev", shaper))}
        for shaper in SHAPERS
    ]
    return [port for port in ports if not all(f"1:{port.index + 1:x}" in found for found in parents)]


class Leaves:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._netlink = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        self._has_fq_codel = True

    def put(self, port: Port, share: Share) -> None:
        """Create or change the port's leaves. Frames that are waiting stay."""
        handle = (_LEAF_HANDLE + port.index) << 16
        for shaper in SHAPERS:
            device = socket.if_nametoindex(shaper)
            failure = self._replace(device, handle, 1 << 16 | port.index + 1, b"tbf", token_bucket(share))
            if not failure and self._has_fq_codel:
                # Where the kernel has it, this keeps delay low without starving a long path of buffer.
                failure = self._replace(device, 0, handle | 1, b"fq_codel", _fq_codel(share))
                if failure == errno.ENOENT:
                    self._has_fq_codel, failure = False, 0
            if failure:
                raise NetworkError(f"the kernel refused queue {port.index} on {shaper}: {os.strerror(failure)}")

    def _replace(self, device: int, handle: int, parent: int, kind: bytes, options: bytes) -> int:
        body = struct.pack("BxxxiIII", 0, device, handle, parent, 0)
        body += _attribute(_TCA_KIND, kind + b"\0") + _attribute(_TCA_OPTIONS, options)
        header = struct.pack("IHHII", 16 + len(body), _RTM_NEWQDISC, _REQUEST_ACK_REPLACE_CREATE, 0, 0)
        self._netlink.send(header + body)
        return -int(struct.unpack_from("i", self._netlink.recv(4096), 16)[0])


def token_bucket(share: Share) -> bytes:
    """A shade looser than the class, which then sets the pace: HTB complains of a leaf that holds frames back."""
    rate = share.max_rate * 101 // 800
    specs = b"".join(struct.pack("BBHhHI", 0, _ETHERNET, 0, 0, 0, min(each, _U32_MAX)) for each in (rate, _PEAK_RATE))
    return (
        _attribute(_TBF_PARMS, specs + struct.pack("III", share.backlog, 0, 0))
        + _attribute(_TBF_RATE64, struct.pack("Q", rate))
        + _attribute(_TBF_PRATE64, struct.pack("Q", _PEAK_RATE))
        + _attribute(_TBF_BURST, struct.pack("I", share.burst + 2 * share.quantum))
        + _attribute(_TBF_PBURST, struct.pack("I", share.quantum))
    )


def _fq_codel(share: Share) -> bytes:
    """CoDel's usual 5 ms and 100 ms, stretched on a queue so slow that one frame takes longer."""
    target = max(5000, share.frame * 12_000_000 // share.max_rate)
    return _attribute(_FQ_CODEL_TARGET, struct.pack("I", target)) + _attribute(
        _FQ_CODEL_INTERVAL, struct.pack("I", 95_000 + target)
    )


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
