"""The lab's network: a bridge and router in a namespace of its own, with no route out."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from larkpool.lab.spec import GATEWAY, GATEWAY6, WIRE_MTU, HostSpec
from larkpool.lab.system import run, wait_until

NAMESPACES = Path("/run/netns")
BRIDGE = "wire"


def _ip(namespace: str, commands: Iterable[str]) -> None:
    run(["ip", "-netns", namespace, "-batch", "-"], input="".join(f"{command}\n" for command in commands))


def management_addresses(host: HostSpec) -> tuple[str, str]:
    """The wire's and the guest's end of the link that ``lab exec`` uses."""
    return f"198.19.255.{host.number * 2}", f"198.19.255.{host.number * 2 + 1}"


class Wire:
    address = GATEWAY
    address6 = GATEWAY6

    def __init__(self, lab: str) -> None:
        self.namespace = f"larkpool.{lab}"
        self.enter = ["nsenter", f"--net={NAMESPACES / self.namespace}"]
        self._far_sides: dict[str, str] = {}
        """By a switch's name, the bridge that joins it to the hosts behind it."""

    def host_namespace(self, host: HostSpec) -> Path:
        return NAMESPACES / f"{self.namespace}.{host.name}"

    def run(self, command: str | Sequence[str], **options: Any) -> subprocess.CompletedProcess[str]:
        """Run one of this machine's programs on the wire's router."""
        return run([*self.enter, *(["sh", "-c", command] if isinstance(command, str) else command)], **options)

    def create(self, hosts: Iterable[HostSpec]) -> None:
        run(["ip", "netns", "add", self.namespace])
        self.run("echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding")
        _ip(
            self.namespace,
            [
                "link set lo up",
                f"link add {BRIDGE} address 02:77:00:00:00:01 type bridge mcast_snooping 0",
                f"link set {BRIDGE} mtu {WIRE_MTU} up",
                f"address add {GATEWAY}/24 dev {BRIDGE}",
                f"address add {GATEWAY6}/64 dev {BRIDGE} nodad",
            ],
        )

        for switch in {host.behind for host in hosts} - {""}:
            name = self._far_sides[switch] = f"far{len(self._far_sides)}"
            _ip(self.namespace, [f"link add {name} type bridge mcast_snooping 0"])
            _ip(self.namespace, [f"link set {name} mtu {WIRE_MTU} arp off addrgenmode none", f"link set {name} up"])

    def _bridge_of(self, host: HostSpec, nic: int) -> str:
        far_side = host.behind or (host.name if nic == host.nics - 1 else "")
        return self._far_sides.get(far_side, BRIDGE)

    def plug(self, host: HostSpec) -> None:
        (self._plug_guest if host.guest else self._plug_container)(host)
        commands = [
            f"link set {host.port(nic)} mtu {WIRE_MTU} master {self._bridge_of(host, nic)} up"
            for nic in range(host.nics)
        ]
        if host.foreign_address:
            via = host.address6 if ":" in host.foreign_address else host.address
            commands.append(f"route add {host.foreign_address} via {via}")
        _ip(self.namespace, commands)

    def _plug_guest(self, host: HostSpec) -> None:
        management = host.port(host.nics)
        commands = [f"tuntap add {host.port(nic)} mode tap vnet_hdr" for nic in range(host.nics + 1)]
        commands += [f"address add {management_addresses(host)[0]}/31 dev {management}", f"link set {management} up"]
        _ip(self.namespace, commands)

    def _plug_container(self, host: HostSpec) -> None:
        namespace = self.host_namespace(host).name
        run(["ip", "netns", "add", namespace])
        for nic in range(host.nics):
            peer = f"eth{nic} address {host.mac(nic)} mtu {host.mtu} netns {namespace}"
            _ip(self.namespace, [f"link add {host.port(nic)} type veth peer name {peer}"])
            # Like a real cable, deliver whole frames with checksums: OVS's userspace datapath needs them.
            self.run(["ethtool", "--offload", host.port(nic), "tx", "off"])
        commands = [
            "link set lo up",
            "link set eth0 up",
            f"address add {host.address}/24 dev eth0",
            f"address add {host.address6}/64 dev eth0 nodad",
            f"route add default via {GATEWAY}",
            f"route add ::/0 via {GATEWAY6}",
        ]
        if host.foreign_address:
            commands.append(f"address add {host.foreign_address} dev eth0")
        _ip(namespace, commands)

    def remove(self) -> None:
        """Delete the lab's namespaces, and end what runs in them: QEMU, SSH proxies, servers of tests."""
        for path in [*NAMESPACES.glob(f"{self.namespace}.*"), *NAMESPACES.glob(self.namespace)]:
            wait_until(lambda name=path.name: not _kill_all_in(name), f"processes in {path} to end", interval=0.05)  # type: ignore[misc]
            run(["ip", "netns", "delete", path.name])


def _kill_all_in(namespace: str) -> list[str]:
    pids = run(["ip", "netns", "pids", namespace], check=False).stdout.split()
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    return pids
