"""From claims to the flows that put their traffic in queues. Pure.

The controller only picks queues: on Open vSwitch the keeper's flows forward whatever these don't match.
"""

import functools
import ipaddress
from collections.abc import Iterable, Iterator, Sequence

from ansible_collections.larkpool.htcondor.plugins.module_utils import wan_bridge
from ansible_collections.larkpool.htcondor.plugins.module_utils.network_rules import within
from os_ken.ofproto import ofproto_v1_3 as ofp

from larkpool.controller import openflow
from larkpool.controller.claims import Claim, Traffic
from larkpool.controller.openflow import Key, field
from larkpool.controller.settings import SwitchSettings

Flows = dict[Key, bytes]
"""The instructions of each."""

# A prefix's length is added to the first and third, so that a wide flow and its parts never tie while one replaces
# the others.
_OUTBOUND, _LOCAL, _INBOUND, _CONNECTION = 100, 300, 400, 600
_ETHERTYPES = {4: field(ofp.OFPXMT_OFB_ETH_TYPE, b"\x08\x00"), 16: field(ofp.OFPXMT_OFB_ETH_TYPE, b"\x86\xdd")}
_ADDRESSES = {4: ofp.OFPXMT_OFB_IPV4_SRC, 16: ofp.OFPXMT_OFB_IPV6_SRC}
_TCP = (b"\x06", ofp.OFPXMT_OFB_TCP_SRC)
_UDP = (b"\x11", ofp.OFPXMT_OFB_UDP_SRC)
# Added to the number of a source's field.
_SOURCE, _DESTINATION = 0, 1


def of_claim(claim: Claim, switch: SwitchSettings) -> Flows:
    """For Open vSwitch, which has room for a flow each."""
    flows = {}
    for side, head, instructions in _directions(claim.queue, switch):
        for traffic in claim.traffic:
            for key in _keys(traffic, side, head):
                flows[key] = instructions
    return flows


def of_queue(queue: str, traffic: Iterable[Traffic], switch: SwitchSettings, site_networks: Sequence[str]) -> Flows:
    """For hardware: neighbouring addresses share a flow, which covers no other address."""
    flows: Flows = {}
    addresses: dict[int, list[int]] = {4: [], 16: []}
    for each in traffic:
        if not each.ports:
            addresses[len(each.address)].append(int.from_bytes(each.address))
        elif each.remote and not within(ipaddress.ip_address(each.remote), site_networks):
            flows |= of_claim(Claim("transfer", queue, (each,), {}), switch)
    for size, found in addresses.items():
        for first, spare_bits in _merged(found):
            for side, head, instructions in _directions(queue, switch):
                priority = (_INBOUND if side else _OUTBOUND) + size * 8 - spare_bits
                flows[openflow.key(priority, [*head, *_network(first.to_bytes(size), spare_bits, side)])] = instructions
    return flows


def _merged(addresses: list[int]) -> list[tuple[int, int]]:
    """The fewest prefixes, each as its first address and its spare bits. `ipaddress` is too slow for this."""
    prefixes: list[tuple[int, int]] = []
    for first in sorted(addresses):
        bits = 0
        while prefixes and first >> bits & 1 and prefixes[-1] == (first - (1 << bits), bits):
            first, bits = prefixes.pop()[0], bits + 1
        prefixes.append((first, bits))
    return prefixes


def fixed(switch: SwitchSettings, site_networks: Sequence[str]) -> Flows:
    """Hardware forwards as it would with no controller, and what stays in the site gets no queue."""
    if not switch.hardware:
        return {}
    local = [
        openflow.key(_LOCAL, _network(each.network_address.packed, each.max_prefixlen - each.prefixlen, _DESTINATION))
        for each in map(ipaddress.ip_network, site_networks)
    ]
    return dict.fromkeys([openflow.key(0, []), *local], openflow.instructions(ofp.OFPP_NORMAL))


@functools.lru_cache(maxsize=16384)
def _directions(queue: str, switch: SwitchSettings) -> list[tuple[int, list[bytes], bytes]]:
    """For each that has this queue: which end of a packet is the site's, its port to match, and what to do."""
    found = []
    for side, numbers, ports in (
        (_SOURCE, switch.outbound, (wan_bridge.SITE_PORT, switch.wan_port)),
        (_DESTINATION, switch.inbound, (switch.wan_port, wan_bridge.SITE_PORT)),
    ):
        if queue in numbers:
            head = [] if switch.hardware and side == _SOURCE else [field(ofp.OFPXMT_OFB_IN_PORT, ports[0].to_bytes(4))]
            output = ofp.OFPP_NORMAL if switch.hardware else ports[1]
            found.append((side, head, openflow.instructions(output, numbers[queue], switch.userspace)))
    return found


def _keys(traffic: Traffic, side: int, head: list[bytes]) -> Iterator[Key]:
    size = len(traffic.address)
    fields = [*head, _ETHERTYPES[size], field(_ADDRESSES[size] + side, traffic.address)]
    if not traffic.ports:
        yield openflow.key((_INBOUND if side else _OUTBOUND) + size * 8, fields)
    elif traffic.remote:
        fields += [
            field(ofp.OFPXMT_OFB_IP_PROTO, _TCP[0]),
            field(_ADDRESSES[size] + 1 - side, traffic.remote),
            field(_TCP[1] + side, traffic.port.to_bytes(2)),
            field(_TCP[1] + 1 - side, traffic.remote_port.to_bytes(2)),
        ]
        yield openflow.key(_CONNECTION, fields)
    else:
        for protocol, number in (_TCP, _UDP):
            ports = field(number + side, traffic.port.to_bytes(2), (65536 - traffic.ports).to_bytes(2))
            yield openflow.key(
                _INBOUND if side else _OUTBOUND, [*fields, field(ofp.OFPXMT_OFB_IP_PROTO, protocol), ports]
            )


def _network(address: bytes, spare_bits: int, side: int) -> list[bytes]:
    mask = (1 << len(address) * 8) - (1 << spare_bits)
    match = [field(_ADDRESSES[len(address)] + side, address, mask.to_bytes(len(address)))] if mask else []
    return [_ETHERTYPES[len(address)], *match]
