"""The lab's network: a bridge and router in a namespace of its own, with no route out."""

import contextlib
import ipaddress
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


def add_address(address: str, device: str) -> str:
    return f"address add {address} dev {device}{' nodad' if ':' in address else ''}"


def default_route(address: str) -> str:
    """By the first address of the network that ``address`` is in."""
    return f"route replace {'::/0' if ':' in address else 'default'} via {ipaddress.ip_interface(address).network[1]}"


def management_addresses(host: HostSpec) -> tuple[str, str]:
    """The wire's and the guest's end of the link that ``lab exec`` uses."""
    return f"198.19.255.{host.number * 2}", f"198.19.255.{host.number * 2 + 1}"


class Wire:
    address = GATEWAY
    address6 = GATEWAY6

    def __init__(self, lab: str) -> None:
        self.namespace = f"larkpool.{lab}"
        self._far_sides: dict[str, str] = {}
        """By a switch's name, the bridge that joins it to the hosts behind it."""

    def host_namespace(self, host: HostSpec) -> Path:
        return NAMESPACES / f"{self.namespace}.{host.name}"

    def router_namespace(self, zone: str = "") -> str:
        """That of a zone's router, or of the wire's."""
        return f"{self.namespace}.@{zone}" if zone else self.namespace

    def enter(self, zone: str = "") -> list[str]:
        return ["nsenter", f"--net={NAMESPACES / self.router_namespace(zone)}"]

    def run(self, command: str | Sequence[str], zone: str = "", **options: Any) -> subprocess.CompletedProcess[str]:
        """Run one of this machine's programs on the wire's router, or on a zone's."""
        return run([*self.enter(zone), *(["sh", "-c", command] if isinstance(command, str) else command)], **options)

    def ip(self, zone: str, commands: Iterable[str]) -> None:
        _ip(self.router_namespace(zone), commands)

    def create_router(self, zone: str, addresses: Iterable[str]) -> None:
        run(["ip", "netns", "add", self.router_namespace(zone)])
        # A link-local address that is still on trial would hold up a new router's first packets.
        settings = {"ipv4/ip_forward": 1, "ipv6/conf/all/forwarding": 1, "ipv6/conf/default/accept_dad": 0}
        self.run("; ".join(f"echo {value} >/proc/sys/net/{name}" for name, value in settings.items()), zone)
        commands = [
            "link set lo up",
            f"link add {BRIDGE} address 02:77:00:00:00:01 type bridge mcast_snooping 0",
            f"link set {BRIDGE} mtu {WIRE_MTU} up",
        ]
        self.ip(zone, commands + [add_address(address, BRIDGE) for address in addresses])

    def link(self, zone: str, port: str, namespace: str, peer: str, bridge: str = BRIDGE) -> None:
        """A cable from a port of a zone's bridge to a new device in ``namespace``."""
        cable = f"link add {port} type veth peer name {peer} netns {namespace}"
        self.ip(zone, [cable, f"link set {port} mtu {WIRE_MTU} master {bridge} up"])
        # Like a real cable, deliver whole frames with checksums: OVS's userspace datapath needs them.
        self.run(["ethtool", "--offload", port, "tx", "off"], zone)

    def create(self, hosts: Iterable[HostSpec]) -> None:
        self.create_router("", [f"{GATEWAY}/24", f"{GATEWAY6}/64"])
        for switch in {host.behind for host in hosts} - {""}:
            name = self._far_sides[switch] = f"far{len(self._far_sides)}"
            _ip(self.namespace, [f"link add {name} type bridge mcast_snooping 0"])
            _ip(self.namespace, [f"link set {name} mtu {WIRE_MTU} arp off addrgenmode none", f"link set {name} up"])

    def _bridge_of(self, host: HostSpec, nic: int) -> str:
        far_side = host.behind or (host.name if nic == host.nics - 1 else "")
        return self._far_sides.get(far_side, BRIDGE)

    def plug(self, host: HostSpec) -> None:
        (self._plug_guest if host.guest else self._plug_container)(host)
        if host.foreign_address and not host.zone:
            via = host.address6 if ":" in host.foreign_address else host.address
            self.ip("", [f"route add {host.foreign_address} via {via}"])

    def _plug_guest(self, host: HostSpec) -> None:
        management = host.port(host.nics)
        commands = [f"tuntap add {host.port(nic)} mode tap vnet_hdr" for nic in range(host.nics + 1)]
        commands += [f"address add {management_addresses(host)[0]}/31 dev {management}", f"link set {management} up"]
        commands += [
            f"link set {host.port(nic)} mtu {WIRE_MTU} master {self._bridge_of(host, nic)} up"
            for nic in range(host.nics)
        ]
        self.ip("", commands)

    def _plug_container(self, host: HostSpec) -> None:
        namespace = self.host_namespace(host).name
        run(["ip", "netns", "add", namespace])
        links = [(host.zone, self._bridge_of(host, nic)) for nic in range(host.nics)]
        links += [(host.second_zone, BRIDGE)] if host.second_zone else []
        for nic, (zone, bridge) in enumerate(links):
            self.link(zone, host.port(nic), namespace, f"eth{nic} address {host.mac(nic)} mtu {host.mtu}", bridge)
        addresses = host.zone_addresses or [f"{host.address}/24", f"{host.address6}/64"]
        commands = ["link set lo up", "link set eth0 up", *(add_address(address, "eth0") for address in addresses)]
        commands += map(default_route, addresses)
        if host.foreign_address and not host.zone:
            commands.append(f"address add {host.foreign_address} dev eth0")
        if host.second_zone:
            commands += [f"link set eth{host.nics} up", add_address(host.second_address, f"eth{host.nics}")]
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
