"""What differs between OVS's kernel datapath, which sites use, and its userspace one, which serves containers."""

import ctypes
import fcntl
import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from larkpool.shared.system import run, sockets_of

_SIOCETHTOOL = 0x8946
_ETHTOOL_STXCSUM = 0x17
_SO_RCVBUFFORCE = 33
_RECEIVE_BUFFER = 2 << 20


@dataclass(frozen=True)
class Hook:
    """A place on a device where a tc filter can take every frame."""

    device: str
    qdisc: str
    parent: str

    def diverts(self, shaper: str) -> bool:
        return f"device {shaper})" in run("tc", "filter", "show", "dev", self.device, *self.parent.split())

    def divert(self, shaper: str) -> list[str]:
        lines = [
            f"filter replace dev {self.device} {self.parent} protocol all prio 1 handle ::1 u32 match u32 0 0 "
            f"action mirred egress redirect dev {shaper}"
        ]
        if self.qdisc.split()[-1] in run("tc", "qdisc", "show", "dev", self.device):
            return [f"filter delete dev {self.device} {self.parent}", *lines]
        return [f"qdisc add dev {self.device} {self.qdisc}", *lines]


def clsact(device: str, direction: str) -> Hook:
    return Hook(device, "clsact", direction)


def root(device: str) -> Hook:
    """Of a port's qdiscs, OVS spares only the root."""
    return Hook(device, "root handle 1: htb", "parent 1:")


class Kernel:
    ovs_type = "system"

    def prepare(self, device: str) -> None:
        """Fit a device, in the calling thread's namespace, to send into the bridge."""

    def tune(self, vswitchd: int, ports: Sequence[str]) -> None:
        """Fit ovs-vswitchd, given by its pid, to the ports whose names begin with one of these."""

    def outbound(self, trunk: str, gateway: str) -> Hook:
        """Queued frames stay charged to the job's socket here, so its TCP slows down without a loss."""
        return clsact(gateway, "ingress")


class Userspace(Kernel):
    ovs_type = "netdev"

    def prepare(self, device: str) -> None:
        """Turn checksum offload off: this datapath passes unfinished checksums on as they are."""
        request = ctypes.create_string_buffer(struct.pack("II", _ETHTOOL_STXCSUM, 0))
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
            fcntl.ioctl(control, _SIOCETHTOOL, struct.pack("16sP16x", device.encode(), ctypes.addressof(request)))

    def tune(self, vswitchd: int, ports: Sequence[str]) -> None:
        """Enlarge the sockets that OVS reads our ports with. It has no setting for them, and the default of some 90
        frames loses a fifth of a stream at 500 Mbit/s."""
        for each in sockets_of(vswitchd):
            if each.family == socket.AF_PACKET and each.getsockname()[0].startswith(tuple(ports)):
                each.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _RECEIVE_BUFFER)

    def outbound(self, trunk: str, gateway: str) -> Hook:
        """Divert a copy, as an egress hook does. The frame itself is charged to the one socket that OVS sends all
        ports' traffic on, so one job's backlog would stall them all."""
        return root(trunk)


def of(name: str) -> Kernel:
    return Userspace() if name == "userspace" else Kernel()
