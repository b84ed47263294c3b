"""Makes the host carry its jobs' traffic, and no one else's: NAT, forwarding, and a way through its firewalls."""

from __future__ import annotations

import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.host_network import GUEST_BRIDGE

from larkpool.agent import firewalls, sysctls
from larkpool.agent.firewalls import ForwardingError, Opening, run
from larkpool.shared import nftables

__all__ = ["ForwardingError", "ensure", "remove"]

TABLE = "larkpool_forwarding"
_DROP_TABLE = "".join(f"{line}\n" for line in nftables.without(f"inet {TABLE}"))


@dataclass(frozen=True)
class _Setup:
    """All that the rules depend on, but for the rules of others."""

    mode: str
    subnets: tuple[IPv4Network | IPv6Network, ...]
    gateway: str
    loopback: str
    bridge: str | None
    ports: tuple[int, ...]
    jobs_only: tuple[int, ...]  # The IP versions that the host forwards only for the jobs' sake.
    routing_interfaces: tuple[str, ...]
    guest_bridges: tuple[str, ...]
    filtered_bridges: tuple[tuple[str, str], ...]  # The name and MAC of those that br_netfilter shows to IP chains.


@dataclass
class _Memory:
    """What was last found in order, so that an idle agent runs no command."""

    setup: _Setup | None = None
    generation: int | None = None
    script: str = ""
    listing: str = ""
    bridge_passes: bool = False


_last = _Memory()


def ensure(
    mode: str,
    subnets: Sequence[IPv4Network | IPv6Network],
    *,
    gateway: str = "lark-gw",
    loopback: str = "lark-lo",
    bridge: str | None = None,
    max_jobs: int = 250,
    ports: Iterable[int] = (9618,),
) -> None:
    """Set the host up, or mend what has changed since the last call. Jobs always reach their host on `ports`."""
    if mode not in ("nat", "routed", "bridged") or (mode == "bridged" and not bridge):
        raise ForwardingError(f"mode {mode!r} is not nat, routed, or bridged with the name of a bridge")
    versions = set() if mode == "bridged" else {subnet.version for subnet in subnets}
    with _named_errors():
        kernel, guests = sysctls.Forwarding(), _guest_bridges()
        for version in {4, 6} - versions:
            kernel.turn_off(version, unless_on=guests)
        jobs_only = tuple(version for version in sorted(versions) if not kernel.is_router(version))
        routing = kernel.routing_interfaces() if 4 in jobs_only else ()
        setup = _Setup(
            mode,
            tuple(subnets),
            gateway,
            loopback,
            bridge,
            tuple(ports),
            jobs_only,
            routing,
            guests,
            _filtered_bridges(),
        )
        generation = nftables.generation()
        if (setup, generation) != (_last.setup, _last.generation):
            _write_rules(setup)
            _last.setup, _last.generation = setup, generation
        elif _has_legacy_iptables():
            firewalls.open_iptables(_openings(setup))
        # Last, so that the host never forwards without the rules that say for whom.
        for version in versions:
            kernel.turn_on(version, gateway)
        sysctls.make_room(max_jobs, tracked=mode != "bridged" or bool(setup.filtered_bridges))


def remove() -> None:
    """Undo `ensure`, also that of an earlier process. The kernel's tables keep their size."""
    global _last
    _last = _Memory()
    with _named_errors():
        for version in (4, 6):
            sysctls.Forwarding().turn_off(version, unless_on=_guest_bridges())
        chains = firewalls.base_chains()
        firewalls.bind_firewalld({}, running=_has_table(chains, "firewalld"))
        firewalls.open_iptables([])
        firewalls.open_nftables(chains, [])
        run("nft", "-f", "-", stdin=_DROP_TABLE)


def _write_rules(setup: _Setup) -> None:
    chains = firewalls.base_chains()
    firewalld = _has_table(chains, "firewalld")
    script, show = _table(setup, firewalld), ("nft", "list", "table", "inet", TABLE)
    if script != _last.script or not _has_table(chains, TABLE) or run(*show) != _last.listing:
        run("nft", "-f", "-", stdin=_DROP_TABLE + script)
        _last.script, _last.listing = script, run(*show)
    firewalls.open_iptables(_openings(setup))
    firewalls.open_nftables(chains, _openings(setup))
    zones: dict[str, str | None] = {setup.loopback: "trusted"}
    filtered = setup.bridge if setup.mode == "bridged" and setup.filtered_bridges else None
    if setup.mode != "bridged":
        zones[setup.gateway] = "trusted"
    elif filtered:
        zones[filtered] = None
    firewalls.bind_firewalld(zones, running=firewalld)
    if firewalld and filtered and not _last.bridge_passes:
        firewalls.check_firewalld_bridges(filtered)
        _last.bridge_passes = True


def _openings(setup: _Setup) -> list[Opening]:
    openings = [Opening("input", setup.loopback)]
    if setup.mode == "bridged":
        return openings + ([Opening("forward", setup.bridge, setup.bridge)] if setup.filtered_bridges else [])
    return [
        *openings,
        *(Opening("input", setup.gateway, protocol=name, port=port) for port in setup.ports for name in ("tcp", "udp")),
        Opening("input", setup.gateway, protocol="ipv6-icmp"),
        Opening("forward", source=setup.gateway),
        Opening("forward", target=setup.gateway),
    ]


def _table(setup: _Setup, firewalld: bool) -> str:
    """Larkpool's own table. An accept in it only ends its own chain."""
    from_job, to_job = f'iifname "{setup.gateway}"', f'oifname "{setup.gateway}"'
    incoming: list[str] = []
    forward = [f'iifname "{setup.loopback}" drop']
    nat: list[str] = []
    if setup.mode != "bridged":
        if firewalld:  # It forwards for the gateway only from its zone "trusted", which opens the whole host too.
            incoming = [
                f"{from_job} ct state established,related accept",
                f"{from_job} meta l4proto {{ icmp, ipv6-icmp }} accept",
                *(f"{from_job} meta l4proto {{ tcp, udp }} th dport {port} accept" for port in setup.ports),
                f"{from_job} reject with icmpx admin-prohibited",
            ]
        if setup.mode == "nat":
            forward += [
                f"{from_job} ct state invalid,untracked drop",  # It would leave with its private address.
                f"{to_job} ct state established,related accept",
                f'{to_job} iifname != "{setup.gateway}" drop',
            ]
            leaving = f'{from_job} oifname != "{setup.gateway}"'
            # NFS and rsh take a port below 1024 for root's word.
            nat = [f"{leaving} meta l4proto {{ tcp, udp, sctp }} masquerade to :1024-65535", f"{leaving} masquerade"]
        for guest in setup.guest_bridges:
            forward.append(f'{from_job} oifname "{guest}" ct state new ct status & dnat == 0 drop')
        for subnet in setup.subnets:
            family = nftables.FAMILIES[subnet.version]
            forward += [f"{from_job} {family} saddr {subnet} accept", f"{to_job} {family} daddr {subnet} accept"]
        forward += [f"{from_job} drop", f"{to_job} drop"]
    if setup.jobs_only:
        forward += [f'{side} "{guest}" accept' for guest in setup.guest_bridges for side in ("iifname", "oifname")]
        forward += [f'iifname "{name}" ether daddr != {mac} accept' for name, mac in setup.filtered_bridges]
        forward += [f'meta nfproto ipv4 iifname "{name}" accept' for name in setup.routing_interfaces]
        forward += [f"meta nfproto ipv{version} drop" for version in setup.jobs_only]
    lines = [f"table inet {TABLE} {{"]
    for kind, hook, priority, rules in (
        ("filter", "input", "filter - 1", incoming),
        ("filter", "forward", "filter - 1", forward),
        ("nat", "postrouting", "srcnat - 1", nat),
    ):
        if rules:
            lines += [f"chain {hook} {{", f"type {kind} hook {hook} priority {priority}", *rules, "}"]
    return "\n".join([*lines, "}", ""])


def _has_table(chains: Iterable[firewalls.Chain], name: str) -> bool:
    return any(chain["table"] == name for chain in chains)


def _has_legacy_iptables() -> bool:
    """Its rules change with no sign in nftables' generation."""
    names = (Path(f"/proc/net/{family}_tables_names") for family in nftables.FAMILIES.values())
    return any(path.exists() and "filter" in path.read_text() for path in names)


def _guest_bridges() -> tuple[str, ...]:
    return tuple(sorted(name for _, name in socket.if_nameindex() if GUEST_BRIDGE.fullmatch(name)))


def _filtered_bridges() -> tuple[tuple[str, str], ...]:
    found = []
    if "1" in (sysctls.read("bridge/bridge-nf-call-iptables"), sysctls.read("bridge/bridge-nf-call-ip6tables")):
        for path in sorted(Path("/sys/class/net").glob("*/bridge")):
            with suppress(OSError):  # It has just gone.
                found.append((path.parent.name, (path.parent / "address").read_text().strip()))
    return tuple(found)


@contextmanager
def _named_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ForwardingError(f"could not set up forwarding for jobs: {error}") from error
