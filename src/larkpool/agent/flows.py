"""The bridge's flow table. A frame that no flow names is dropped, so nothing floods and no address can be forged."""

from collections.abc import Iterable, Iterator

from larkpool.agent.ports import Port

TRUNK_PORT = 65000
LOOPBACK_PORT = 65001

# Flows are spelt as OpenFlow 1.3 gives them back, or they would never compare equal.
_UNTAGGED = "vlan_tci=0/0x1fff"
_LOOPBACK_TABLE = 1
_MLD_QUERY, _MLD_REPORTS = 130, (131, 143)
_SOLICITATION, _ADVERTISEMENT = 135, 136
_ROUTER_MESSAGES = (134, 137)


def table(ports: Iterable[Port], loopback_ports: Iterable[int], on_site_network: bool) -> Iterator[str]:
    for number in loopback_ports:
        for protocol in ("tcp", "udp"):
            yield f"table={_LOOPBACK_TABLE},{protocol},nw_dst=127.0.0.0/8,tp_dst={number},actions={LOOPBACK_PORT}"
    for kind in _ROUTER_MESSAGES:
        yield f"priority=30,icmp6,icmp_type={kind},actions=drop"
    if on_site_network:
        yield f"priority=30,in_port={TRUNK_PORT},icmp6,icmp_type={_MLD_QUERY},actions=all"
    for port in ports:
        yield from _traffic(port)
        if on_site_network:
            yield from _neighbour_discovery(port)


def _traffic(port: Port) -> Iterator[str]:
    own = f"priority=10,in_port={port.index},dl_src={port.mac},{_UNTAGGED}"
    for ip in port.ips:
        yield f"{own},{'ipv6,ipv6_src' if ':' in ip else 'ip,nw_src'}={ip},actions={TRUNK_PORT}"
    yield f"priority=10,in_port={TRUNK_PORT},dl_dst={port.mac},actions={port.index}"
    yield f"{own},ip,nw_src={port.loopback_ip},actions=resubmit(,{_LOOPBACK_TABLE})"
    deliver = f"set_field:{port.mac}->eth_dst,{port.index}"
    yield f"priority=10,in_port={LOOPBACK_PORT},ip,nw_dst={port.loopback_ip},actions={deliver}"


def _neighbour_discovery(port: Port) -> Iterator[str]:
    own, site = f"in_port={port.index},dl_src={port.mac},{_UNTAGGED}", f"priority=20,in_port={TRUNK_PORT}"
    for ip in port.ips:
        if ":" not in ip:
            yield f"priority=10,{own},arp,arp_spa={ip},arp_sha={port.mac},actions={TRUNK_PORT}"
            yield f"{site},arp,arp_tpa={ip},actions={port.index}"
            continue
        yield f"{site},icmp6,icmp_type={_SOLICITATION},nd_target={ip},actions={port.index}"
        yield f"priority=21,{own},icmp6,icmp_type={_ADVERTISEMENT},nd_target={ip},actions={TRUNK_PORT}"
        yield f"priority=20,{own},icmp6,icmp_type={_ADVERTISEMENT},actions=drop"
        for kind in (_SOLICITATION, *_MLD_REPORTS):
            yield f"priority=10,{own},icmp6,ipv6_src=fe80::/64,icmp_type={kind},actions={TRUNK_PORT}"
