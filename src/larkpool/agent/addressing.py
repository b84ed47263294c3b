"""Where jobs' addresses and routes come from: a subnet behind the host, or the site's own network."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_interface
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.address_ranges import Address, AddressRange, parse_range
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_macs import interface_id, mac_of

from larkpool.agent import dhcp, links
from larkpool.agent.ports import MAX_PORTS, Port
from larkpool.agent.settings import Layout
from larkpool.shared.system import NetworkError, batch, has_ipv6, run

OnLease = Callable[[str, str], None]
"""Takes a port's MAC and its renewed lease, which is empty when the lease is lost."""

_DHCP_PATIENCE = 8


class Addressing:
    capacity: int
    """The highest index that has an address."""

    def assign(self, ports: Sequence[Port]) -> None:
        """Give the ports their addresses. One that gets no DHCP lease is left without any."""
        raise NotImplementedError

    def routes(self, port: Port) -> list[str]:
        """``ip`` commands for inside a new namespace."""
        raise NotImplementedError

    def adopt(self, port: Port) -> None:
        """Take over the addresses of a job that an earlier agent attached."""

    def release(self, port: Port) -> None:
        """Give up the addresses of a port that is gone."""

    def close(self) -> None:
        """Finish giving addresses up."""

    def has_moved(self) -> bool:
        """Whether the ports that are ready were built on prefixes or routes that have changed since."""
        return False

    def drift(self) -> list[str]:
        return []

    def ensure(self) -> None:
        """Prepare the host's side."""


class Subnets(Addressing):
    """Modes ``nat`` and ``routed``. A job's only neighbour is its host, so traffic between jobs is shaped too.

    Both sides know each other's MAC for good: no first packet waits, and jobs take no room in the kernel's neighbour
    cache, which all namespaces share.
    """

    def __init__(self, layout: Layout) -> None:
        self._node = layout.node
        self._gateways = [ip_interface(gateway) for gateway in links.gateways(layout)]
        self.capacity = min(MAX_PORTS, *(gateway.network.num_addresses - 3 for gateway in self._gateways))
        self._tracked = set(range(1, self.capacity + 1) if layout.mode == "nat" else ())
        """The free indexes that NAT may still remember connections of."""
        self._behind_nat = layout.mode == "nat"

    def assign(self, ports: Sequence[Port]) -> None:
        if any(port.index in self._tracked for port in ports):
            self._forget_connections()
        for port in ports:
            port.addresses = [f"{gateway.ip + port.index}/{gateway.max_prefixlen}" for gateway in self._gateways]

    def adopt(self, port: Port) -> None:
        self._tracked.discard(port.index)

    def release(self, port: Port) -> None:
        if self._behind_nat:
            self._tracked.add(port.index)

    def _forget_connections(self) -> None:
        """Else a new job would get an old one's replies, and its project's source ports. Done for all at once."""
        for gateway in self._gateways:
            conntrack = ("conntrack", "--family", f"ipv{gateway.version}")
            listed = run(*conntrack, "--dump", "--src", str(gateway.network))
            sources = set(re.findall(r"^.*? src=(\S+)", listed, re.M))
            for address in sources & {str(gateway.ip + index) for index in self._tracked}:
                run(*conntrack, "--delete", "--src", address, accept=(0, 1))
        self._tracked.clear()

    def routes(self, port: Port) -> list[str]:
        return [
            line
            for gateway in self._gateways
            for line in (
                f"neighbour add {gateway.ip} lladdr {links.GATEWAY_MAC} dev eth0 nud permanent",
                f"route add default via {gateway.ip} dev eth0 onlink",
            )
        ]

    def drift(self) -> list[str]:
        last = str(self._gateways[0].ip + self.capacity)
        known = "PERMANENT" in run("ip", "neighbour", "show", last, "dev", links.GATEWAY)
        return [] if known else [f"{links.GATEWAY} has lost its neighbours"]

    def ensure(self) -> None:
        lines = [
            f"neighbour replace {gateway.ip + index} lladdr {mac_of(index, self._node)} dev {links.GATEWAY}"
            for gateway in self._gateways
            for index in range(1, self.capacity + 1)
        ]
        batch("ip", lines)


@dataclass(frozen=True)
class _View:
    """The site's network as the host sees it."""

    networks: frozenset[IPv4Network | IPv6Network]
    taken: frozenset[Address]
    routes: dict[int, list[str]]


class SiteNetwork(Addressing):
    """Mode ``bridged``. A job is a neighbour of its host, with the host's prefixes and routes."""

    def __init__(self, layout: Layout, bridge: str, on_lease: OnLease) -> None:
        self._bridge = bridge
        self._view = _View(frozenset(), frozenset(), {})
        self._ranges = {(each := parse_range(text)).version: each for text in layout.addresses}
        self.capacity = min([MAX_PORTS, *(each.size for each in self._ranges.values())])
        self._dhcp = None
        if layout.dhcp:
            self._dhcp = dhcp.Client(
                bridge, lambda lease: on_lease(lease.mac, ""), lambda lease: on_lease(lease.mac, str(lease))
            )

    def assign(self, ports: Sequence[Port]) -> None:
        self._view = self._look()
        homes = [(each, self._home_of(each)) for _, each in sorted(self._ranges.items())]
        if self._dhcp:
            leases = self._dhcp.acquire_many([port.mac for port in ports], _DHCP_PATIENCE)
            for port in ports:
                if lease := leases.get(port.mac):
                    port.lease, port.addresses = str(lease), [str(lease.address)]
            ports = [port for port in ports if port.lease]
        prefixes = [net for net in self._view.networks if isinstance(net, IPv6Network) and net.prefixlen == 64]
        for port in ports:
            port.addresses += [f"{each.first + port.index - 1}/{home.prefixlen}" for each, home in homes]
            if prefixes and 6 not in self._ranges:
                port.addresses.append(f"{min(prefixes)[interface_id(port.mac)]}/64")

    def _home_of(self, each: AddressRange) -> IPv4Network | IPv6Network:
        home = next((net for net in self._view.networks if each.first in net and each.last in net), None)
        if not home:
            raise NetworkError(f"job_network_addresses: {each} is not in a network of {self._bridge}")
        for address in (home.network_address, home.broadcast_address, *self._view.taken):
            if each.holds(address):
                owner = "the network itself, its router or this host"
                raise NetworkError(f"job_network_addresses: {each} holds {address}, which belongs to {owner}")
        return home

    def routes(self, port: Port) -> list[str]:
        lines = [line for address in port.addresses for line in self._view.routes[ip_interface(address).version]]
        if port.lease and (router := dhcp.Lease.parse(port.lease).router):
            lines = [line for line in lines if " default " not in line or ":" in line]
            lines.append(f"route replace default via {router} dev eth0 onlink")
        return lines

    def adopt(self, port: Port) -> None:
        if self._dhcp and port.lease:
            self._dhcp.adopt(dhcp.Lease.parse(port.lease))

    def release(self, port: Port) -> None:
        if self._dhcp and port.lease:
            self._dhcp.release(dhcp.Lease.parse(port.lease))

    def close(self) -> None:
        if self._dhcp:
            self._dhcp.close()
            self._dhcp = None

    def has_moved(self) -> bool:
        now = self._look()
        return (now.networks, now.routes) != (self._view.networks, self._view.routes)

    def _look(self) -> _View:
        own = [
            ip_interface(f"{address['local']}/{address['prefixlen']}")
            for address in self._ip("address", "show", "dev", self._bridge)[0]["addr_info"]
            if address["scope"] == "global"
        ]
        taken, routes = {address.ip for address in own}, {}
        for version in (4, 6) if has_ipv6() else (4,):
            direct, indirect = [], []
            for route in self._ip(f"-{version}", "route", "show"):
                hop = next((hop for hop in route.get("nexthops", [route]) if hop.get("dev") == self._bridge), None)
                if hop is None or route["dst"].startswith("fe80:"):
                    continue
                line = f"route replace {route['dst']} dev eth0 metric {route.get('metric', 0)}"
                if "gateway" in hop:
                    indirect.append(f"{line} via {hop['gateway']} onlink")
                    taken.add(ip_address(hop["gateway"]))
                elif route["dst"] != "default":
                    direct.append(line)
            routes[version] = direct + indirect
        return _View(frozenset(address.network for address in own), frozenset(taken), routes)

    @staticmethod
    def _ip(*arguments: str) -> Any:
        return json.loads(run("ip", "-json", *arguments))


def of(layout: Layout, on_lease: OnLease) -> Addressing:
    return SiteNetwork(layout, layout.bridge, on_lease) if layout.bridge else Subnets(layout)
