"""Making and unmaking jobs' network namespaces."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from larkpool.agent import links
from larkpool.agent.ports import NAMESPACES, PREFIX, Port
from larkpool.agent.settings import Settings
from larkpool.shared import datapath
from larkpool.shared.system import batch, byte_counts, has_link, inside, quiet, set_sysctls

DNS_PORT = 53
_PORT_GROUP, _DOOMED_GROUP = 7601, 7602
_LOOPBACK_HOP = "169.254.76.1"
_LOOPBACK_TABLE = 76
# A new namespace starts from the kernel's defaults, not from what the site has tuned.
_INHERITED = (
    "core/somaxconn",
    "ipv4/ip_local_port_range",
    "ipv4/ping_group_range",
    "ipv4/tcp_keepalive_intvl",
    "ipv4/tcp_keepalive_probes",
    "ipv4/tcp_keepalive_time",
    "ipv4/tcp_mtu_probing",
    "ipv4/tcp_rmem",
    "ipv4/tcp_slow_start_after_idle",
    "ipv4/tcp_wmem",
)
_OWN = {
    "ipv4/conf/all/accept_redirects": 0,
    "ipv4/conf/all/rp_filter": 0,
    "ipv4/conf/eth0/accept_local": 1,
    "ipv4/conf/eth0/accept_redirects": 0,
    "ipv4/conf/eth0/route_localnet": 1,
    "ipv4/conf/eth0/rp_filter": 0,
    "ipv4/ip_unprivileged_port_start": 1024,
    "ipv6/conf/eth0/accept_dad": 0,
    "ipv6/conf/eth0/accept_ra": 0,
    "ipv6/conf/eth0/disable_ipv6": 0,
}


def loopback_ports(settings: Settings) -> list[int]:
    """The ports of 127.0.0.0/8 that lead to the host's loopback. The rest of it is the job's own."""
    return sorted({DNS_PORT, *settings.loopback_ports})


def create(ports: Sequence[Port], settings: Settings, routes: Callable[[Port], list[str]]) -> None:
    """``routes`` gives ``ip`` commands for inside each namespace."""
    mtu = settings.layout.mtu
    lines = []
    for port in ports:
        lines += [
            f"netns add {port.name}",
            f"link add {port.name} group {_PORT_GROUP} mtu {mtu} numtxqueues 1 numrxqueues 1 type veth "
            f"peer name eth0 address {port.mac} mtu {mtu} numtxqueues 1 numrxqueues 1 netns {port.name}",
            quiet(port.name),
            f"link set {port.name} up",
        ]
    batch("ip", lines)
    sysctls = {**{key: Path("/proc/sys/net", key).read_text() for key in _INHERITED}, **_OWN}
    for port in ports:
        with inside(port.namespace):
            set_sysctls(sysctls)
            datapath.of(settings.layout.datapath).prepare("eth0")
            batch("ip", [*_interface(port), *routes(port), *_host_loopback(port, loopback_ports(settings))])


def _interface(port: Port) -> list[str]:
    addresses = [f"address add {address} dev eth0{' nodad' if ':' in address else ''}" for address in port.addresses]
    return ["link set lo up", *addresses, "link set eth0 up"]


def _host_loopback(port: Port, numbers: Iterable[int]) -> list[str]:
    """Route those ports out of the namespace, ahead of the rule that would deliver them inside it."""
    return [
        f"neighbour add {_LOOPBACK_HOP} lladdr {links.LOOPBACK_MAC} dev eth0 nud permanent",
        f"route add default via {_LOOPBACK_HOP} dev eth0 onlink src {port.loopback_ip} table {_LOOPBACK_TABLE}",
        "rule add pref 2 lookup local",
        *(f"rule add pref 1 iif lo to 127.0.0.0/8 dport {number} lookup {_LOOPBACK_TABLE}" for number in numbers),
        "rule delete pref 0",
    ]


def destroy(names: Iterable[str]) -> None:
    """A process that outlived its job keeps the namespace, but without a way out of it."""
    names = list(names)
    lines = [f"link set {name} group {_DOOMED_GROUP}" for name in names if has_link(name)]
    if lines:
        # As a group they cost the kernel one grace period, not one each.
        lines.append(f"link delete group {_DOOMED_GROUP}")
    lines += [f"netns delete {name}" for name in names if (NAMESPACES / name).exists()]
    if lines:
        batch("ip", lines)


def existing() -> set[str]:
    names = set(counters())
    with contextlib.suppress(FileNotFoundError):
        names.update(name for name in os.listdir(NAMESPACES) if name.startswith(PREFIX))
    return names


def counters() -> dict[str, tuple[int, int]]:
    """Bytes into and out of each namespace."""
    return {name: counts[::-1] for name, counts in byte_counts(os.getpid()).items() if name.startswith(PREFIX)}
