"""An inventory's ``pool_zones`` for real: a router for each, with NAT and a firewall in nftables."""

import dataclasses
import ipaddress
from collections.abc import Mapping, Sequence
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.inventory import read_site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import ACCESS_POINTS
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import Place, place, zones_of
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.ports import ALL, Ports
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.zones import OUTSIDE, ZONES, Network, Zone

from larkpool.lab.spec import NETWORK, NETWORK6, HostSpec
from larkpool.lab.system import LabError
from larkpool.lab.wire import BRIDGE, Wire, add_address, default_route

MAX_ZONES = 20
UPLINK = "uplink"
RULES = """
table inet zone {{
    chain forward {{
        type filter hook forward priority filter
        ct state established,related accept
        ct status dnat accept
        iifname {uplink} jump inbound
        oifname {uplink} jump outbound
    }}
    chain inbound {{
        {inbound}
    }}
    chain outbound {{
        {outbound}
    }}
    chain prerouting {{
        type nat hook prerouting priority dstnat
        {forwards}
    }}
    chain postrouting {{
        type nat hook postrouting priority srcnat
        {masquerade}
    }}
}}
"""


class Routers:
    """The zones that state their networks. The hosts of any other stay on the wire."""

    def __init__(self, hostvars: Mapping[str, Mapping[str, Any]]) -> None:
        # As access points, the hosts have every port that a router may have to forward.
        site, problems = read_site({ACCESS_POINTS: list(hostvars)}, hostvars.__getitem__)
        self._places = {name: place(host, site) for name, host in site.hosts.items()}
        problems = [each for each in problems if each.variable.startswith(ZONES)] + zones_of(site).problems
        if len(zones_of(site).by_name) > 1:
            problems += [each for found in self._places.values() for each in found.problems]
        if problems:
            raise LabError(str(problems[0]))
        self._zones = [zone for zone in zones_of(site).by_name.values() if _is_built(zone)]
        if len(self._zones) > MAX_ZONES:
            raise LabError(f"the inventory has {len(self._zones)} zones, and a lab holds {MAX_ZONES}")

    def settle(self, spec: HostSpec) -> HostSpec:
        """The host, with its links to zones."""
        at = self._places[spec.name]
        if _is_built(at.zone):
            if spec.guest or spec.behind or spec.nics > 1 or not at.addresses:
                raise LabError(f"{spec.name}: in a zone, the lab needs a container with one link and a pool_address")
            addresses = [_with_prefix(spec, address, at.zone) for address in at.addresses]
            spec = dataclasses.replace(spec, zone=at.zone.name, zone_addresses=addresses)
        if at.private_zone and _is_built(at.private_zone):
            second = _with_prefix(spec, at.private, at.private_zone)
            spec = dataclasses.replace(spec, second_zone=at.private_zone.name, second_address=second)
        return spec

    def create(self, wire: Wire) -> None:
        for index, zone in enumerate(self._zones):
            assert zone.parent
            outer = "" if zone.parent is OUTSIDE else zone.parent.name
            wire.create_router(zone.name, [f"{network[1]}/{network.prefixlen}" for network in zone.networks])
            # Neighbours' frames would otherwise meet the router's rules, where this machine has br_netfilter.
            wire.run("for f in /proc/sys/net/bridge/bridge-nf-call-*; do [ ! -e $f ] || echo 0 >$f; done", zone.name)
            wire.link(outer, f"z{index}", wire.router_namespace(zone.name), UPLINK)
            commands = [f"link set {UPLINK} up"]
            for around in _networks(zone.parent):
                address = f"{self._uplink(zone, around)}/{around.prefixlen}"
                commands += [add_address(address, UPLINK), default_route(address)]
            wire.ip(zone.name, commands)
            for network in zone.networks:
                self._announce(wire, network, zone, hidden=zone.nat)
            forwarded = [at for at in self._places.values() if at.forwarded and at.zone.nats[-1] is zone]
            for address in {at.forwarded for at in forwarded}:
                self._announce(wire, ipaddress.ip_network(address), zone, hidden=False)
            wire.run(["nft", "--file", "-"], zone=zone.name, input=_rules(zone, forwarded))

    def _uplink(self, zone: Zone, around: Network) -> str:
        """Routers count down from the top of the network around them."""
        return str(around[min(around.num_addresses - 2, 254) - self._zones.index(zone)])

    def _announce(self, wire: Wire, network: Network, zone: Zone, hidden: bool) -> None:
        """Give each router around the zone a route to this network, up to a NAT that hides it."""
        while zone.parent and not (hidden and network.version == 4):
            outer = "" if zone.parent is OUTSIDE else zone.parent.name
            for around in [each for each in _networks(zone.parent) if each.version == network.version][:1]:
                if network.overlaps(around):
                    raise LabError(f"{network} is in {around}, and the lab must route it to zone {zone.name}")
                wire.ip(outer, [f"route replace {network} via {self._uplink(zone, around)}"])
            zone = zone.parent
            hidden = zone.nat


def _is_built(zone: Zone) -> bool:
    return zone is not OUTSIDE and all(each.networks for each in zone.borders)


def _networks(zone: Zone) -> Sequence[Network]:
    return (NETWORK, NETWORK6) if zone is OUTSIDE else zone.networks


def _with_prefix(spec: HostSpec, text: str, zone: Zone) -> str:
    address = ipaddress.ip_address(text)
    network = next(network for network in zone.networks if address in network)
    if address == network[1]:
        raise LabError(f"{spec.name}: in the lab, {address} is the router of zone {zone.name}")
    return f"{address}/{network.prefixlen}"


def _only(ports: Ports) -> str:
    return "accept" if ports == ALL else f"tcp dport {{ {ports} }} accept; drop" if ports else "drop"


def _rules(zone: Zone, forwarded: Sequence[Place]) -> str:
    forwards = []
    for at in forwarded:
        if len(at.zone.nats) > 1:
            raise LabError(f"the lab forwards {at.forwarded} through one NAT, not {len(at.zone.nats)}")
        family = "ip6" if ":" in at.forwarded else "ip"
        behind = next(address for address in at.addresses if (":" in address) == (family == "ip6"))
        ports = Ports.of([*([(at.port, at.port)] if at.port else []), *([at.port_range] if at.port_range else [])])
        scope = "" if zone.hairpin else f"iifname {UPLINK} "
        forwards.append(f"{scope}{family} daddr {at.forwarded} tcp dport {{ {ports} }} dnat {family} to {behind}")
    masquerade = [f"meta nfproto ipv4 oifname {UPLINK} masquerade", f"iifname {BRIDGE} ct status dnat masquerade"]
    return RULES.format(
        uplink=UPLINK,
        inbound=_only(zone.inbound),
        outbound=_only(zone.outbound),
        forwards="; ".join(forwards),
        masquerade="; ".join(masquerade) if zone.nat else "",
    )
