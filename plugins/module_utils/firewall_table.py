"""What the host firewall opens, and the nftables table that refuses the rest."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_openings import VERSIONS, Opening
from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_rulesets import Mirror, Table

TABLE = "larkpool_firewall"
GATEWAY, JOBS_LOOPBACK = "lark-gw", "lark-lo"
HTCONDOR = "HTCondor"


class Service(TypedDict):
    purpose: str
    protocol: str
    low: int
    high: int
    sources: list[str]
    """Networks. With none, anyone may connect."""


class Settings(TypedDict):
    backend: str
    services: list[Service]
    ssh_ports: list[int]
    ssh_sources: list[str]


def service(purpose: str, protocol: str, low: int, high: int = 0, sources: Iterable[str] = ()) -> Service:
    return Service(purpose=purpose, protocol=protocol, low=low, high=high or low, sources=list(sources))


def label(each: Service) -> str:
    return f"{_opening(each).ports()}/{each['protocol']}"


def _opening(each: Service, **more: Any) -> Opening:
    return Opening("input", protocol=each["protocol"], port=each["low"], last_port=each["high"], **more)


def openings(services: Iterable[Service]) -> list[Opening]:
    found = (_opening(each, network=network or None) for each in services for network in each["sources"] or [""])
    return list(dict.fromkeys(found))


def _rules(settings: Settings, left_to_others: Collection[int]) -> Iterator[str]:
    yield from (f"meta nfproto ipv{version} accept" for version in sorted(left_to_others))
    yield f'iifname {{ "lo", "{JOBS_LOOPBACK}" }} accept'
    # Connection tracking knows nothing of a connection that is older than the first rule to use it.
    yield 'tcp flags & (syn | ack) != syn accept comment "only the start of a connection is judged"'
    yield "ct state related accept"
    yield "meta l4proto != tcp ct state established accept"
    yield "meta l4proto { icmp, ipv6-icmp } accept"
    ssh = [service("SSH", "tcp", port, sources=settings["ssh_sources"]) for port in settings["ssh_ports"]]
    for each in ssh + settings["services"]:
        from_jobs = [_opening(each, source=GATEWAY)] if each["purpose"] == HTCONDOR and each["sources"] else []
        for opening in openings([each]) + from_jobs:
            yield f'{opening.for_nft()} accept comment "{each["purpose"]}"'


def script(settings: Settings, left_to_others: Collection[int], others: Sequence[Table]) -> str:
    """Nothing, where the chains of others already refuse what they don't admit, for both IP versions."""
    if settings["backend"] != "nftables" or {4, 6} <= set(left_to_others):
        return ""
    # The policy is to accept, so that a flush of the chain can't lock anyone out.
    rules = ["type filter hook input priority filter + 20; policy accept;", *_rules(settings, left_to_others)]
    blocks: dict[str, list[str]] = {}
    for table in others:
        versions, mirror = VERSIONS[table.family], Mirror(table)
        only = f"meta nfproto ipv{versions[0]} " if len(versions) == 1 else ""
        if not set(versions) <= set(left_to_others):
            rules += [f"{only}jump {copy}" for copy in map(mirror.copy, table.chains_on("input")) if copy]
            blocks |= mirror.blocks
    return _text({**blocks, "chain input": [*rules, "reject with icmpx admin-prohibited"]})


def _text(blocks: Mapping[str, Sequence[str]]) -> str:
    lines = [f"table inet {TABLE} {{"]
    for heading, body in blocks.items():
        lines += [f"\t{heading} {{", *(f"\t\t{line}" for line in body), "\t}"]
    return "\n".join([*lines, "}", ""])
